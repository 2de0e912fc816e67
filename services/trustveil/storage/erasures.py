"""The erasure journal, from which a restored service learns who was erased after its backup.

The services of one folder share a file, with a line for each erasure. Each also keeps its own lines
in its database, and so can tell which lines a backup has seen, and write a lost file again. A
service's first line erases nobody: it shows that a journal is this service's.
"""

import json
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from typing import TypeAlias

from trustveil.errors import InvalidInput, StorageFault
from trustveil.storage.atomic import sync
from trustveil.storage.checksums import CHECKSUM_BYTES, with_checksum
from trustveil.storage.database import Database
from trustveil.storage.faults import naming_faults

JOURNAL_FILE = "erasures.journal"
SUCCESSORS_SUFFIX = ".successors"
Reapply: TypeAlias = Callable[[str, list[bytes]], object]
_SCHEMA = "CREATE TABLE erasure_journal (number INTEGER PRIMARY KEY, line TEXT NOT NULL UNIQUE)"


@dataclass(frozen=True)
class JournalEntry:
    service: str
    nonce: str
    """Tells two erasures of one person apart."""
    scope: str
    hashes: list[str]

    def line(self) -> str:
        text = json.dumps(vars(self))
        return f"{with_checksum(text.encode())[-CHECKSUM_BYTES:].hex()} {text}\n"


def journal_path(folder: Path) -> Path:
    """The file at the root of a member's folder or, for a service that stands alone, in its own."""
    folder = folder.absolute()
    return (folder.parents[1] if folder.parent.name == "services" else folder) / JOURNAL_FILE


def parse_journal(content: bytes, source: object) -> list[JournalEntry]:
    entries = []
    for number, line in enumerate(content.splitlines(), 1):
        if (entry := _checked(line + b"\n")) is None:
            raise StorageFault(
                f"line {number} of the erasure journal {source} is damaged; running services mend "
                "it within a minute, and otherwise it takes another copy"
            )
        entries.append(entry)
    return entries


def successors(journal: Path) -> list[Path]:
    """The journals of folders that were restored from this one's backups, and of theirs in turn."""
    found = [journal]
    for path in found:
        if (listing := path.with_name(path.name + SUCCESSORS_SUFFIX)).is_file():
            found += sorted(set(map(Path, listing.read_text().splitlines())) - set(found))
    return found[1:]


def note_successor(journal: Path, successor: Path) -> None:
    """Tell a later restore that the erasures go on elsewhere. The old folder may be gone."""
    if successor.resolve() not in (journal, *successors(journal)):
        listing = journal.with_name(journal.name + SUCCESSORS_SUFFIX)
        with suppress(OSError), listing.open("a") as file:
            file.write(f"{successor.resolve()}\n")


def _checked(line: bytes) -> JournalEntry | None:
    try:
        entry = _parsed(line.decode())
    except (ValueError, TypeError):
        return None
    return entry if entry.line().encode() == line else None


def _parsed(line: str) -> JournalEntry:
    return JournalEntry(**json.loads(line.partition(" ")[2]))


class ErasureJournal:
    def __init__(self, database: Database, folder: Path, service: str) -> None:
        self.path = journal_path(folder)
        self._database = database
        self._service = service
        self._completed_state: object = None
        database.migrate("erasure_journal", [_SCHEMA])

    def record(self, scope: str, hashes: Sequence[bytes]) -> None:
        """Call inside the transaction that erases, with keyed hashes and never with ids."""
        entry = JournalEntry(self._service, secrets.token_hex(8), scope, [h.hex() for h in hashes])
        with self._database.transaction():
            self._remember(entry)
            with self._locked() as file:
                _append(file, entry.line().encode())

    def complete(self) -> None:
        """Drop damaged lines and add those that the file lacks, as each of its services does."""
        if self._state() == self._completed_state:
            return
        with self._database.transaction():
            if all(_parsed(line).hashes for line in self._lines()):
                self.record("", [])
            with self._locked() as file:
                lines = file.readall().splitlines(keepends=True)
                sound = [line for line in lines if _checked(line)]
                if sound != lines:
                    file.truncate(0)
                    _append(file, b"".join(sound))
                held = set(sound)
                _append(file, b"".join(x for x in map(str.encode, self._lines()) if x not in held))
                self._completed_state = self._state()

    def covers(self, entries: Sequence[JournalEntry]) -> bool:
        """Whether these are of a journal that this service kept until its backup, at least."""
        opening = [e.line() for e in entries if e.service == self._service and not e.hashes]
        own = [line for line in self._lines() if not _parsed(line).hashes]
        # A backup from 0.1.0 has no first line to compare.
        return bool(opening) and set(own[:1]) <= set(opening)

    def replay(self, entries: Sequence[JournalEntry], reapply: Reapply) -> int:
        """Apply this service's entries that its database has not seen, and count the hashes."""
        if not self.covers(entries):
            raise InvalidInput(f"that is not the erasure journal that {self._service} kept")
        seen, count = set(self._lines()), 0
        for entry in entries:
            if entry.service == self._service and entry.line() not in seen:
                if entry.hashes:
                    reapply(entry.scope, list(map(bytes.fromhex, entry.hashes)))
                self._remember(entry)
                seen.add(entry.line())
                count += len(entry.hashes)
        return count

    def _state(self) -> tuple[int, ...]:
        found = self.path.stat() if self.path.exists() else None
        return (found.st_size, found.st_mtime_ns) if found else ()

    def _remember(self, entry: JournalEntry) -> None:
        with self._database.transaction() as sql:
            sql.execute("INSERT OR IGNORE INTO erasure_journal (line) VALUES (?)", [entry.line()])

    def _lines(self) -> list[str]:
        found = self._database.query("SELECT line FROM erasure_journal ORDER BY number")
        return [line for (line,) in found]

    @contextmanager
    def _locked(self) -> Iterator[FileIO]:
        import fcntl  # Only services write, and the client must import where there is none.

        with naming_faults(self.path):
            if not self.path.exists():
                self.path.resolve().touch(mode=0o600)
                sync(self.path.resolve().parent)
            with FileIO(self.path, "r+") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                yield file


def _append(file: FileIO, content: bytes) -> None:
    """Whole and synced, or not at all."""
    end, left = file.seek(0, os.SEEK_END), memoryview(content)
    try:
        while left:
            left = left[file.write(left) :]
    except OSError:
        file.truncate(end)
        raise
    if content:
        sync(Path(str(file.name)))
