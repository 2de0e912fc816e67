"""`up` and `down`: one process for each service of a folder."""

import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

import psutil

from trustveil.client.administration import Administration
from trustveil.client.operations import Operations
from trustveil.client.session import Session
from trustveil.cluster.environment import service_environment
from trustveil.cluster.ports import free_address, is_free
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import NotFound, TrustveilError, Unavailable
from trustveil.network.config import CONFIG_FILE, read_config
from trustveil.network.directory import Directory
from trustveil.network.membership import Membership
from trustveil.network.process_files import ProcessFiles
from trustveil.storage.folder_lock import LOCK_FILE, lock_holder
from trustveil.storage.records import add_checksums

_START_SECONDS = 120
_STOP_SECONDS = 15


def up(root: Path, names: Sequence[str] = (), progress: Progress = no_progress) -> list[str]:
    """Start what is not running, wait until all of it is healthy, and say what was started."""
    folder = Membership(root.resolve())
    in_use = {service.name for service in folder.credential().services}
    chosen = [name for name in _chosen(folder, names) if name in in_use]
    stopped = [name for name in chosen if not lock_holder(folder.service_folder(name))]
    for pattern in ("authority", "authority/requests", "operator", "recipients/*"):
        for records in folder.root.glob(pattern):
            add_checksums(records)
    if folder.holds_authority():
        _prepare(folder, stopped)
    with closing(Session.open(folder.root)) as session:
        supervisor = _supervise(folder, {name: session.services[name].role for name in stopped})
        deadline, operations = time.monotonic() + _START_SECONDS, Operations(session)
        failures = []
        for done, name in enumerate(chosen):
            progress("Starting services", done, len(chosen))
            files = ProcessFiles(folder.root, name)
            while not (lock_holder(files.folder) and operations.is_healthy(name)):
                if supervisor and name in stopped and _gave_up(supervisor, files):
                    cause = files.failure() or TrustveilError("it gave no reason")
                    failures.append(Unavailable(f"{name} did not start: {cause}", cause.remedy))
                    break
                if time.monotonic() > deadline:
                    raise Unavailable(
                        f"{name} does not answer at {session.services[name].address}; check that "
                        f"address, that its certificate has not expired, and {files.log}"
                    )
                time.sleep(0.02)
    if failures:
        raise Unavailable("\n".join(map(str, failures)), failures[-1].remedy)
    return stopped


def down(root: Path, names: Sequence[str] = ()) -> list[str]:
    """Stop what is running, and say what that was."""
    folder = Membership(root)
    folder.credential()
    running = {}
    for name in _chosen(folder, names):
        files = ProcessFiles(root, name)
        files.release()
        with suppress(psutil.NoSuchProcess):
            if process := serving_process(files.folder):
                running[name] = process
                process.terminate()
                process.send_signal(signal.SIGCONT)
    deadline = time.monotonic() + _STOP_SECONDS
    for name, process in running.items():
        with suppress(psutil.NoSuchProcess):
            # A process counts as a zombie while its other threads still hold the lock.
            while (
                lock_holder(folder.service_folder(name)) or process.status() != psutil.STATUS_ZOMBIE
            ):
                if time.monotonic() > deadline:
                    process.kill()
                time.sleep(0.02)
    return list(running)


def serving_process(folder: Path) -> psutil.Process | None:
    """A service in a container writes an id that means another process out here."""
    with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
        if pid := lock_holder(folder):
            process, lock = psutil.Process(pid), str((folder / LOCK_FILE).resolve())
            return process if any(file.path == lock for file in process.open_files()) else None
    return None


def _chosen(folder: Membership, names: Sequence[str]) -> list[str]:
    held = folder.service_names()
    if unknown := set(names) - set(held):
        raise NotFound(f"{folder.root} has no service {min(unknown)}, only {', '.join(held)}")
    return list(names) or held


def _prepare(folder: Membership, stopped: list[str]) -> None:
    """Move services whose loopback port has been taken, and start each from the newest roster."""
    for name in stopped:
        config, _ = read_config(folder.service_folder(name) / CONFIG_FILE)
        if config.listen.startswith("127.0.0.1:") and not is_free(config.listen):
            taken = {member.address for member in folder.directory().roster.entries}
            Administration(folder).change(name, address=free_address(taken))
    newest = folder.directory()
    for name in stopped:
        Directory(folder.service_folder(name), newest.network_ca).copy_from(newest)


def _supervise(folder: Membership, roles: Mapping[str, str]) -> subprocess.Popen[bytes] | None:
    if not roles:
        return None
    supervisor = secrets.token_hex(8)
    for name in roles:
        ProcessFiles(folder.root, name).claim(supervisor)
    command = [sys.executable, "-P", "-m", "trustveil.cluster.supervision", str(folder.root)]
    # Until a service has a process of its own, a failure of the supervisor is its failure too.
    with ProcessFiles(folder.root, next(iter(roles))).output.open("a") as output:
        process = subprocess.Popen(
            [*command, supervisor, *(f"{name}={role}" for name, role in roles.items())],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=service_environment(),
            start_new_session=True,
        )
    # Reaps the child if it ends while this process lives on.
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def _gave_up(supervisor: subprocess.Popen[bytes], files: ProcessFiles) -> bool:
    return files.claimant() is None or supervisor.returncode not in (None, 0)
