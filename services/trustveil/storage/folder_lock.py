"""Which process is serving a folder. The kernel drops the lock however that process ends."""

import fcntl
import os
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
        # `occupant` holds the lock for an instant, so one refusal proves nothing.
        for _ in range(_ATTEMPTS):
            if _try_lock(file, fcntl.LOCK_EX):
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
        return None if _try_lock(file, fcntl.LOCK_SH) else int(file.read() or 0) or None


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
