"""Failures of stored state, as errors that name the file and that `status` can show."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trustveil.errors import StorageFault

_DISK_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EROFS}
_SQLITE_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_SQLITE_DISK = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN}
_open_faults: dict[Path, StorageFault] = {}


def open_faults() -> list[StorageFault]:
    """The faults that this process has met and that have not gone away since."""
    return list(_open_faults.copy().values())


def clear_fault(path: Path) -> None:
    _open_faults.pop(path, None)


def damaged(path: Path, symptom: str) -> StorageFault:
    message = f"{path} is damaged ({symptom}); put back a good copy from a backup"
    return _record(path, StorageFault(message, "restore"))


def missing(path: Path) -> StorageFault:
    message = f"{path} is missing; put it back, or take it from a backup"
    return _record(path, StorageFault(message, "restore"))


@contextmanager
def naming_faults(path: Path) -> Iterator[None]:
    """Turn what the disk or SQLite says about `path` into a `StorageFault`."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _SQLITE_DAMAGE or "Could not decode" in str(error):
            raise damaged(path, "SQLite cannot read one of its pages") from None
        if code in _SQLITE_DISK:
            raise _disk_fault(path, str(error)) from None
        raise
    except OSError as error:
        if error.errno in _DISK_ERRORS:
            raise _disk_fault(path, str(error.strerror).lower()) from None
        raise


def _disk_fault(path: Path, cause: str) -> StorageFault:
    message = f"the disk failed at {path} ({cause}); free some space on it, or repair it"
    # Kept under the folder, so that the next write there that succeeds clears it.
    return _record(path.parent, StorageFault(message))


def _record(path: Path, fault: StorageFault) -> StorageFault:
    _open_faults[path] = fault
    return fault
