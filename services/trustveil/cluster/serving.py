"""One process's life, from its config file to SIGTERM."""

import ctypes
import os
import platform
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Protocol

from trustveil.errors import InvalidInput
from trustveil.network.member_folder import HTTP, RENEWAL
from trustveil.network.rehearsal import REHEARSAL_FILE
from trustveil.runtime import restore
from trustveil.runtime.gate import Gate
from trustveil.runtime.metrics import serve_metrics
from trustveil.runtime.node import Node
from trustveil.runtime.node_servicer import NodeServicer
from trustveil.runtime.server import Server
from trustveil.runtime.telemetry import Telemetry, log, start_logging
from trustveil.storage.folder_lock import lock_folder
from trustveil.storage.records import add_checksums
from trustveil.storage.service_state import create_first_state
from trustveil.transport.concurrency import in_background
from trustveil.wire.v1 import node_pb2

START_AGAIN = 75
"""The exit code of a service whose rehearsal is over, and that must move to its real address."""
_GRACE_SECONDS = 5
_GOSSIP_SECONDS = 2
_SWITCH_SECONDS = 0.0005
"""A read gives up the interpreter many times, and by default waits 5 ms each time for a writer."""
_DAY = 86_400
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# Named rather than imported, so that a process loads only its own libraries.
_LOCAL_PROCESSES = {
    HTTP: "trustveil.api.service:HttpService",
    RENEWAL: "trustveil.cluster.renewal:RenewalProcess",
}


class Process(Protocol):
    name: str
    folder: Path
    stopping: threading.Event

    def run(self) -> None:
        """Work until `stopping` is set. The folder is locked by now."""


@dataclass(frozen=True)
class Launch:
    """What a supervisor tells the process that it starts."""

    log_file: Path | None = None
    is_wanted: Callable[[], bool] = lambda: True
    restarted: bool = False


def serve(role: str, config_file: Path, launch: Launch) -> None:
    os.umask(0o077)
    _share_one_heap()
    sys.setswitchinterval(_SWITCH_SECONDS)
    local = _LOCAL_PROCESSES.get(role)
    process: Process = resolve_name(local)(config_file) if local else _Service(role, config_file)
    start_logging(process.name, launch.log_file)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: process.stopping.set())
    with lock_folder(process.folder):
        # `down` withdraws the claim and then looks at the lock, so one of us sees the other.
        if not launch.is_wanted():
            return
        if launch.restarted:
            log.warning("restarted after a crash")
        rehearsal_ended = _watch_rehearsal(process)
        process.run()
        log.info("stopped")
        # All that was acknowledged is on disk. Work still running must not outlive the lock.
        os._exit(START_AGAIN if rehearsal_ended.is_set() else 0)


class _Service:
    """A member of the roster."""

    def __init__(self, role: str, config_file: Path) -> None:
        node = self._node = Node(config_file)
        if node.role != role:
            raise InvalidInput(f"{node.name} is certified as {node.role}, not as {role}")
        self.name, self.folder, self.stopping = node.name, node.folder, node.stopping
        create_first_state(node.folder, role)

    def run(self) -> None:
        node = self._node
        add_checksums(node.folder)
        gate, telemetry = Gate(node.config, node.identity, node.directory), Telemetry()
        server = Server(node.name, gate, telemetry)
        service = node_pb2.DESCRIPTOR.services_by_name["NodeService"]
        server.add(service, NodeServicer(node, gate, telemetry))
        import_module(f"trustveil.{node.role}.service").mount(node, server)
        restore.mount(node, server, gate)
        node.every(1, node.notice_renewal)
        node.every(_DAY, node.log_expiry)
        node.every(_GOSSIP_SECONDS, node.sync_with_one)
        if node.config.metrics:
            url = serve_metrics(node.config.metrics, self._certificates, node.faults)
            node.report("metrics", lambda: url)
        server.start(node.config.listen, lambda: node.identity)
        in_background(node.sync_with_all)
        node.start_chores()
        log.info("serving", extra={"fields": {"role": node.role, "listen": node.config.listen}})
        # Any thread may get the signal, and Python handles it only when this one wakes.
        while not node.stopping.wait(0.2):
            pass
        server.stop(_GRACE_SECONDS)

    def _certificates(self) -> dict[str, str]:
        identity = self._node.identity
        return {
            "own": identity.certificate,
            "network_ca": identity.network_ca,
            "member_ca": identity.member_ca,
        }


def _watch_rehearsal(process: Process) -> threading.Event:
    ended, mark = threading.Event(), process.folder / REHEARSAL_FILE

    def watch() -> None:
        while not process.stopping.wait(0.2):
            if not mark.exists():
                ended.set()
                process.stopping.set()

    if mark.exists():
        in_background(watch)
    return ended


def _share_one_heap() -> None:
    """glibc gives each thread a heap that keeps its largest arrays; one heap saves a third."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 32 << 20)
