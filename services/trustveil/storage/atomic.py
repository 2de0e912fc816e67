"""Files that are whole and on disk before anyone is told so, readable by their owner only."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from trustveil.storage.faults import clear_fault, naming_faults

DRAFT_SUFFIX = ".draft"


def make_private_folder(folder: Path) -> Path:
    """Create `folder` and any missing parents, closed to other users."""
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync(folder.parent)
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to fill, which takes the place of `path` once it is complete and synced."""
    with naming_faults(path):
        descriptor, name = tempfile.mkstemp(DRAFT_SUFFIX, f".{path.name}.", path.parent)
        os.close(descriptor)
        draft = Path(name)
        try:
            yield draft
            sync(draft)
            draft.replace(path)
            sync(path.parent)
        finally:
            draft.unlink(missing_ok=True)
    clear_fault(path.parent)


@contextmanager
def replacing_stream(path: Path) -> Iterator[BinaryIO]:
    """As `replacing`, but on Linux the draft has no name, so a kill leaves none of it behind."""
    try:
        descriptor = os.open(path.parent, os.O_TMPFILE | os.O_RDWR, 0o600)
    except (AttributeError, OSError):
        with replacing(path) as draft, draft.open("wb") as named:
            yield named
        return
    with naming_faults(path), os.fdopen(descriptor, "wb") as unnamed:
        yield unnamed
        unnamed.flush()
        os.fsync(descriptor)
        with replacing(path) as draft:
            draft.unlink()
            # With a folder's descriptor, Python calls linkat, which can follow the link in /proc.
            os.link(f"/proc/self/fd/{descriptor}", draft, src_dir_fd=descriptor)


def write_atomic(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def sync(path: Path) -> None:
    if sys.platform == "win32" and path.is_dir():
        return  # Windows cannot open a folder.
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        if sys.platform == "darwin":
            import fcntl

            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # Its fsync stops at the drive's cache.
        else:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
