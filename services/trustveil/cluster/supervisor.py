"""`up` and `down`: one process for each service of a folder."""

import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

import psutil

from trustveil.client.credentials import Credentials
from trustveil.client.operations import Operations
from trustveil.client.session import Session
from trustveil.cluster.environment import service_environment
from trustveil.cluster.preparation import prepare
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import NotFound, TrustveilError, Unavailable
from trustveil.network.config import CONFIG_FILE
from trustveil.network.member_folder import HTTP, PENDING_FILE, RENEWAL, MemberFolder
from trustveil.network.membership import Membership
from trustveil.network.process_files import ProcessFiles
from trustveil.network.roster import Role
from trustveil.storage.folder_lock import LOCK_FILE, lock_holder

_START_SECONDS = 120
_STOP_SECONDS = 15
_HOPELESS = ("renew-member", "renew-own")
"""Remedies of failures that waiting will not cure."""


def up(
    root: Path,
    names: Sequence[str] = (),
    progress: Progress = no_progress,
    tell: Callable[[str], object] = lambda note: None,
) -> list[str]:
    """Start what is not running, wait until all of it is healthy, and say what was started."""
    folder = Membership(root.resolve())
    roles = _roles(folder)
    chosen = [name for name in _chosen(folder, names) if name in roles]
    stopped = [name for name in chosen if not lock_holder(folder.process_folder(name))]
    prepare(folder, stopped, tell)
    supervisor = _supervise(folder, {name: roles[name] for name in stopped})
    deadline, failures = time.monotonic() + _START_SECONDS, list[TrustveilError]()
    with closing(Session.open(folder.root)) as session:
        for done, name in enumerate(chosen):
            progress("Starting services", done, len(chosen))
            files = ProcessFiles(folder.root, name)
            ours = supervisor if name in stopped else None
            failures += filter(None, [_await_health(files, session, ours, deadline)])
        if stopped:
            Credentials(session).repeat_revocations()
        if failures:
            raise Unavailable("\n".join(map(str, failures)), failures[-1].remedy)
    return stopped


def _await_health(
    files: ProcessFiles,
    session: Session,
    supervisor: subprocess.Popen[bytes] | None,
    deadline: float,
) -> TrustveilError | None:
    while True:
        if not lock_holder(files.folder):
            failure: TrustveilError | None = Unavailable(f"{files.name} is not running")
        elif files.name in (HTTP, RENEWAL):
            return None  # These take their lock only once they are ready.
        else:
            failure = Operations(session).failure_of(files.name)
        if failure is None or failure.remedy.startswith(_HOPELESS):
            return failure
        if supervisor and (files.claimant() is None or supervisor.returncode not in (None, 0)):
            return files.failure() or failure
        if time.monotonic() > deadline:
            return Unavailable(f"{files.failure() or failure}; see {files.log}", failure.remedy)
        time.sleep(0.02)


def down(root: Path, names: Sequence[str] = ()) -> list[str]:
    """Stop what is running, and say what that was."""
    folder = MemberFolder(root)
    if not folder.operator_folder.is_dir():
        folder.credential()
    running = {}
    for name in _chosen(folder, names):
        files = ProcessFiles(root, name)
        files.release()
        with suppress(psutil.NoSuchProcess):
            if process := _serving_process(files.folder):
                running[name] = process
                process.terminate()
                process.send_signal(signal.SIGCONT)
    deadline = time.monotonic() + _STOP_SECONDS
    for name, process in running.items():
        with suppress(psutil.NoSuchProcess):
            # A process counts as a zombie while its other threads still hold the lock.
            while (
                lock_holder(folder.process_folder(name)) or process.status() != psutil.STATUS_ZOMBIE
            ):
                if time.monotonic() > deadline:
                    process.kill()
                time.sleep(0.02)
    return list(running)


def _serving_process(folder: Path) -> psutil.Process | None:
    """A service in a container writes an id that means another process out here."""
    with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
        if pid := lock_holder(folder):
            process, lock = psutil.Process(pid), str((folder / LOCK_FILE).resolve())
            return process if any(file.path == lock for file in process.open_files()) else None
    return None


def _roles(folder: MemberFolder) -> dict[str, str]:
    """What `up` starts: the services that have not been revoked, and the folder's own processes."""
    roles: dict[str, str] = {s.name: s.role for s in folder.credential().services}
    return roles | ({HTTP: HTTP} if Role.PEER in roles.values() else {}) | {RENEWAL: RENEWAL}


def _chosen(folder: MemberFolder, names: Sequence[str]) -> list[str]:
    # By their configs too, so that a service whose identity is lost says so instead of vanishing.
    configured = [path.parent for path in folder.root.glob(f"services/*/{CONFIG_FILE}")]
    joined = {home.name for home in configured if not (home / PENDING_FILE).exists()}
    held = [*sorted({*folder.service_names(), *joined}), HTTP, RENEWAL]
    if unknown := set(names) - set(held):
        raise NotFound(f"{folder.root} has no service {min(unknown)}, only {', '.join(held)}")
    return list(names) or held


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
