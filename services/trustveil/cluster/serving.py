"""One service's life, from its config file to SIGTERM."""

import ctypes
import os
import platform
import signal
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from prometheus_client import start_http_server

from trustveil.errors import InvalidInput, Unavailable
from trustveil.network.roster import split_address
from trustveil.runtime import restore
from trustveil.runtime.gate import Gate
from trustveil.runtime.node import Node
from trustveil.runtime.node_servicer import NodeServicer
from trustveil.runtime.server import Server
from trustveil.runtime.telemetry import Telemetry, log, start_logging
from trustveil.storage.folder_lock import lock_folder
from trustveil.storage.records import add_checksums
from trustveil.storage.service_state import create_first_state
from trustveil.transport.concurrency import in_background
from trustveil.wire.v1 import node_pb2

_GRACE_SECONDS = 5
_GOSSIP_SECONDS = 2
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


@dataclass(frozen=True)
class Launch:
    """What a supervisor tells the service that it starts."""

    log_file: Path | None = None
    is_wanted: Callable[[], bool] = lambda: True
    restarted: bool = False


def serve(role: str, config_file: Path, launch: Launch) -> None:
    os.umask(0o077)
    _share_one_heap()
    node = Node(config_file)
    if node.role != role:
        raise InvalidInput(f"{node.name} is certified as {node.role}, not as {role}")
    start_logging(node.name, launch.log_file)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: node.stopping.set())
    create_first_state(node.folder, role)
    with lock_folder(node.folder):
        # `down` withdraws the claim and then looks at the lock, so one of us sees the other.
        if not launch.is_wanted():
            return
        if launch.restarted:
            log.warning("restarted after a crash")
        add_checksums(node.folder)
        gate, telemetry = Gate(node.config, node.identity, node.directory), Telemetry()
        server = Server(node.name, gate, telemetry)
        service = node_pb2.DESCRIPTOR.services_by_name["NodeService"]
        server.add(service, NodeServicer(node, gate, telemetry))
        restore.mount(node, server)
        # Imported by name, so that a service loads only its own role's libraries.
        import_module(f"trustveil.{role}.service").mount(node, server)
        node.every(1, node.notice_renewal)
        node.every(_GOSSIP_SECONDS, node.sync_with_one)
        server.start(node.config.listen, lambda: node.identity)
        if node.config.metrics:
            _serve_metrics(node)
        in_background(node.sync_with_all)
        node.start_chores()
        log.info("serving", extra={"fields": {"role": role, "listen": node.config.listen}})
        # Any thread may get the signal, and Python handles it only when this one wakes.
        while not node.stopping.wait(0.2):
            pass
        server.stop(_GRACE_SECONDS)
        log.info("stopped")
        # All that was acknowledged is on disk. Work still running must not outlive the lock.
        os._exit(0)


def _share_one_heap() -> None:
    """glibc gives each thread a heap that keeps its largest arrays; one heap saves a third."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 32 << 20)


def _serve_metrics(node: Node) -> None:
    host, port = split_address(node.config.metrics)
    try:
        server, _ = start_http_server(port, host)
    except OSError as error:
        raise Unavailable(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
    node.report("metrics", lambda: f"http://{host}:{server.server_port}/metrics")
