"""Which process is serving a folder. The kernel drops the lock however that process ends."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from trustveil.errors import Conflict

LOCK_FILE = "lock"
_ATTEMPTS = 20


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Keep other processes from serving `folder`: two would each draw their own noise."""
    path = folder / LOCK_FILE
    path.touch(mode=0o600)
    with path.open("r+") as file:
        # `lock_holder` holds the lock for an instant, so one refusal proves nothing.
        for _ in range(_ATTEMPTS):
            if _try_lock(file, exclusive=True):
                break
            time.sleep(0.02)
        else:
            raise Conflict(f"{folder} is in use by process {file.read().strip()}; stop it first")
        file.write(f"{os.getpid():<10}")
        file.flush()
        try:
            yield
        finally:
            file.truncate(0)


def lock_holder(folder: Path) -> int | None:
    """The id of the process that is serving `folder`, if one is."""
    path = folder / LOCK_FILE
    if not path.exists():
        return None
    with path.open() as file:
        return None if _try_lock(file, exclusive=False) else _pid_in(file.read()) or None


def is_copied_lock(folder: Path) -> bool:
    """Whether the lock names a process that is alive and yet does not hold it."""
    path = folder / LOCK_FILE
    pid = _pid_in(path.read_text(errors="replace")) if path.exists() else 0
    if not pid or sys.platform == "win32" or lock_holder(folder):
        return False
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _pid_in(text: str) -> int:
    return int(text) if text.strip().isdecimal() else 0


def _try_lock(file: IO[str], exclusive: bool) -> bool:
    try:
        import fcntl
    except ImportError:  # On Windows, where clients run and services do not.
        return not exclusive
    try:
        fcntl.flock(file, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
