"""`up` and `down`: one process for each service of a folder."""

import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import psutil

from trustveil.client.administration import Administration
from trustveil.client.operations import Operations
from trustveil.client.session import Session
from trustveil.cluster.ports import free_address, is_free
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import NotFound, Unavailable
from trustveil.network.config import CONFIG_FILE, read_config
from trustveil.network.directory import Directory
from trustveil.network.membership import Membership
from trustveil.storage.atomic import make_private_folder
from trustveil.storage.folder_lock import lock_holder

_START_SECONDS = 120
_STOP_SECONDS = 15


def up(root: Path, names: Sequence[str] = (), progress: Progress = no_progress) -> list[str]:
    """Start what is not running, wait until all of it is healthy, and say what was started."""
    folder = Membership(root.resolve())
    in_use = {service.name for service in folder.credential().services}
    chosen = [name for name in _chosen(folder, names) if name in in_use]
    stopped = [name for name in chosen if not lock_holder(folder.service_folder(name))]
    if folder.holds_authority():
        _prepare(folder, stopped)
    with closing(Session.open(folder.root)) as session:
        processes = {name: _spawn(folder, name, session.services[name].role) for name in stopped}
        deadline, operations = time.monotonic() + _START_SECONDS, Operations(session)
        for done, name in enumerate(chosen):
            progress("Starting services", done, len(chosen))
            while not operations.is_healthy(name):
                if name in processes and processes[name].poll() is not None:
                    output = _log_file(folder, name, ".out").read_text().strip()[-2000:]
                    raise Unavailable(f"{name} did not start: {output.removeprefix('Error: ')}")
                if time.monotonic() > deadline:
                    raise Unavailable(
                        f"{name} does not answer at {session.services[name].address}; check that "
                        "address, that its certificate has not expired, and "
                        f"{_log_file(folder, name, '.log')}"
                    )
                time.sleep(0.05)
    return stopped


def down(root: Path, names: Sequence[str] = ()) -> list[str]:
    """Stop what is running, and say what that was."""
    folder = Membership(root)
    folder.credential()
    running = {}
    for name in _chosen(folder, names):
        with suppress(psutil.NoSuchProcess):
            pid = lock_holder(folder.service_folder(name))
            # A service in a container writes an id that means another process out here.
            if pid and "serve" in (process := psutil.Process(pid)).cmdline():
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


def _spawn(folder: Membership, name: str, role: str) -> subprocess.Popen[bytes]:
    config, log = folder.service_folder(name) / CONFIG_FILE, _log_file(folder, name, ".log")
    command = [sys.executable, "-P", "-m", "trustveil", "serve", role]
    with _log_file(folder, name, ".out").open("w") as output:
        process = subprocess.Popen(
            [*command, "--config", str(config), "--log", str(log)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    # Reaps the child if it ends while this process lives on.
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def _log_file(folder: Membership, name: str, suffix: str) -> Path:
    path = make_private_folder(folder.root / "logs") / f"{name}{suffix}"
    path.touch(mode=0o600)
    return path
