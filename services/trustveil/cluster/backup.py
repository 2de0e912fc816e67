"""Backups of a member's folder, or of one service's, taken while it runs.

An archive is a gzipped tar file of the folder. Its pax header gives its format and where it was
taken. Every format restores alike, because what is inside migrates when its service starts.
"""

import gzip
import shutil
import sqlite3
import stat
import tarfile
import tempfile
import zlib
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

from trustveil.cluster.integrity import (
    find_faults,
    named_blobs,
    service_folders,
    verify_stored_blob,
)
from trustveil.errors import Conflict, InvalidInput, StorageFault
from trustveil.network.rehearsal import REHEARSAL_FILE
from trustveil.storage import database
from trustveil.storage.atomic import (
    DRAFT_SUFFIX,
    make_private_folder,
    replacing,
    replacing_stream,
    sync,
)
from trustveil.storage.erasures import JOURNAL_FILE, journal_path
from trustveil.storage.faults import naming_faults
from trustveil.storage.folder_lock import LOCK_FILE
from trustveil.storage.restore_mark import RESTORED_FILE, RestoreMark
from trustveil.storage.service_state import BLOB_FOLDER

_FORMAT = 2
_FORMAT_KEY, _ORIGIN_KEY, _JOURNAL_KEY = "trustveil.backup", "trustveil.origin", "trustveil.journal"
_NOT_COPIED = (
    *("*.db", "*.db-wal", "*.db-shm", f"*{database.COUNTER_SUFFIX}", f"*{DRAFT_SUFFIX}"),
    *("logs/*", LOCK_FILE, f"*.{LOCK_FILE}", f"{JOURNAL_FILE}*", REHEARSAL_FILE),
)
_STAGING = ".restoring"
_ATTEMPTS = 5


class _BlobRemoved(Exception):
    """A table was replaced or removed after its database was copied."""


def back_up(folder: Path, archive: Path) -> None:
    """Write a whole and verified archive, or none."""
    _refuse(find_faults(folder, blobs_and_journal=False), "nothing was backed up")
    for _ in range(_ATTEMPTS):
        with suppress(_BlobRemoved), replacing_stream(archive) as stream:
            return _write(folder, archive, stream)
    raise Conflict("tables kept being replaced during the backup, so none was made; try again")


def restore(archive: Path, folder: Path) -> None:
    """Unpack and verify a backup in a new or empty folder, and mark it as restored."""
    staging = folder / _STAGING
    if staging.exists() and not any(folder.rglob(LOCK_FILE)):
        _empty(folder)  # An earlier restore was interrupted, and nothing of it has run.
    if folder.exists() and any(folder.iterdir()):
        raise Conflict(f"{folder} is not empty; move it aside or name a new folder")
    try:
        _refuse(_unpack(archive, make_private_folder(staging)), "nothing was restored")
        # The mark moves first, so that an interrupted restore cannot start unmarked.
        for child in sorted(staging.iterdir(), key=lambda child: child.name != RESTORED_FILE):
            child.rename(folder / child.name)
    except BaseException:
        _empty(folder)
        raise
    staging.rmdir()
    sync(folder)


def check_archive(archive: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        return _unpack(archive, Path(scratch))


def _write(folder: Path, archive: Path, stream: BinaryIO) -> None:
    header = {
        _FORMAT_KEY: str(_FORMAT),
        _ORIGIN_KEY: str(folder.resolve()),
        _JOURNAL_KEY: str(journal_path(folder).resolve()),
    }
    services = service_folders(folder)
    blob_folders = {service / BLOB_FOLDER for service in services}
    with tarfile.open(
        fileobj=stream, mode="w:gz", compresslevel=1, dereference=True, pax_headers=header
    ) as tar:
        # Databases go first: every other file is written before a database refers to it.
        for path in (path for service in services for path in service.glob("*.db")):
            for name in _add_snapshot(tar, path, folder, archive.parent):
                _add_blob(tar, path, name, folder)
        # Linked folders are listed by name, since a walk does not follow links.
        for path in sorted({path for top in (folder, *services) for path in top.rglob("*")}):
            is_left_out = any(map(path.match, _NOT_COPIED)) or path.parent in blob_folders
            if path.is_file() and not is_left_out and path.resolve() != archive.resolve():
                tar.add(path, path.relative_to(folder))


def _add_snapshot(tar: tarfile.TarFile, path: Path, root: Path, scratch: Path) -> list[str]:
    """Add a database as it is at one moment, and give the blobs that it then names."""
    with (
        tempfile.NamedTemporaryFile(dir=scratch, suffix=DRAFT_SUFFIX, delete=False) as file,
        closing(sqlite3.connect(file.name)) as copy,
    ):
        copy.execute("PRAGMA journal_mode = OFF")
        copy.execute("PRAGMA locking_mode = EXCLUSIVE")
        # Before any data goes in, so that a kill leaves none behind.
        Path(file.name).unlink()
        with naming_faults(path), closing(database.connect(path, "ro")) as live:
            live.execute("BEGIN")
            names = named_blobs(live)
            with naming_faults(scratch / path.name):
                live.backup(copy)
        member = tar.gettarinfo(arcname=str(path.relative_to(root)), fileobj=file)
        tar.addfile(member, file)
    return names


def _add_blob(tar: tarfile.TarFile, owner_database: Path, name: str, root: Path) -> None:
    try:
        path = verify_stored_blob(owner_database.parent / BLOB_FOLDER, name)
        tar.add(path, path.relative_to(root))
    except (StorageFault, FileNotFoundError):
        with closing(database.connect(owner_database, "ro")) as live:
            if name not in named_blobs(live):
                raise _BlobRemoved from None
        raise


def _unpack(archive: Path, folder: Path) -> list[str]:
    """Fill and mark `folder`, and give the faults of what the archive holds."""
    try:
        with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
            header = tar.pax_headers
            if int(header[_FORMAT_KEY]) > _FORMAT:
                raise Conflict(f"{archive} was written by a later Trustveil; upgrade Trustveil")
            for member in tar:
                _extract(tar, member, folder)
            stream.read()  # gzip checks its sum at the very end, which tarfile does not reach.
    except (tarfile.TarError, KeyError, ValueError, EOFError, zlib.error, gzip.BadGzipFile):
        raise InvalidInput(f"{archive} is damaged, or is not a Trustveil backup") from None
    faults = [fault.replace(f"{folder}/", f"in {archive}, ") for fault in find_faults(folder)]
    origin = Path(header[_ORIGIN_KEY]) if _ORIGIN_KEY in header else None
    journal = Path(header[_JOURNAL_KEY]) if _JOURNAL_KEY in header else None
    for marked in {folder, *service_folders(folder)}:
        place = origin and origin / marked.relative_to(folder)
        # A backup of a folder that was itself unconfirmed still has its first journal to see.
        if RestoreMark.find(marked) is None:
            RestoreMark(origin=place, journal=journal).save(marked / RESTORED_FILE)
    return faults


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    path = (folder / member.name).resolve()
    content = tar.extractfile(member)
    if content is None or folder.resolve() not in path.parents:
        raise tarfile.ReadError
    make_private_folder(path.parent)
    with replacing(path) as draft, draft.open("wb") as file:
        shutil.copyfileobj(content, file)


def _refuse(faults: list[str], outcome: str) -> None:
    if faults:
        raise StorageFault("\n".join([f"{outcome}, because:", *faults]))


def _empty(folder: Path) -> None:
    """The staging folder goes last, since it is the sign that the rest may go."""
    for child in sorted(folder.iterdir(), key=lambda child: child.name == _STAGING):
        if stat.S_ISDIR(child.lstat().st_mode):
            shutil.rmtree(child)
        else:
            child.unlink()
