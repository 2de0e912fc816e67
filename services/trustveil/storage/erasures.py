"""The erasure journal, from which a restored service learns who was erased after its backup.

The services of one folder share a file, with a line for each erasure. Each also keeps its own lines
in its database, and so can tell which lines a backup has seen, and write a lost file again. A
service's first line erases nobody: it shows that a journal is this service's.
"""

import json
import os
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from trustveil.errors import InvalidInput, StorageFault
from trustveil.storage.atomic import sync
from trustveil.storage.checksums import CHECKSUM_BYTES, with_checksum
from trustveil.storage.database import Database
from trustveil.storage.faults import naming_faults

JOURNAL_FILE = "erasures.journal"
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
        try:
            entry = _parsed(line.decode())
        except (ValueError, TypeError):
            entry = None
        if entry is None or entry.line().encode() != line + b"\n":
            raise StorageFault(
                f"line {number} of the erasure journal {source} is damaged; if its services still "
                "have their data, move the file aside and restart them, and they write it again"
            )
        entries.append(entry)
    return entries


def _parsed(line: str) -> JournalEntry:
    return JournalEntry(**json.loads(line.partition(" ")[2]))


class ErasureJournal:
    def __init__(self, database: Database, folder: Path, service: str) -> None:
        self.path = journal_path(folder)
        self._database = database
        self._service = service
        database.migrate("erasure_journal", [_SCHEMA])

    def record(self, scope: str, hashes: Sequence[bytes]) -> None:
        """Call inside the transaction that erases, with keyed hashes and never with ids."""
        entry = JournalEntry(self._service, secrets.token_hex(8), scope, [h.hex() for h in hashes])
        with self._database.transaction():
            self._remember(entry)
            self._append([entry.line()])

    def complete(self) -> None:
        """Add to the file whatever it lacks, so that a lost or shortened one heals."""
        with self._database.transaction():
            if all(_parsed(line).hashes for line in self._lines()):
                self.record("", [])
            written = self.path.read_bytes() if self.path.exists() else b""
            held = set(written.decode(errors="replace").splitlines(keepends=True))
            self._append([line for line in self._lines() if line not in held])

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
                count += len(entry.hashes)
        return count

    def _remember(self, entry: JournalEntry) -> None:
        with self._database.transaction() as sql:
            sql.execute("INSERT OR IGNORE INTO erasure_journal (line) VALUES (?)", [entry.line()])

    def _lines(self) -> list[str]:
        found = self._database.query("SELECT line FROM erasure_journal ORDER BY number")
        return [line for (line,) in found]

    def _append(self, lines: Sequence[str]) -> None:
        if not lines:
            return
        import fcntl  # Only services write, and the client must import where there is none.

        with naming_faults(self.path):
            self.path.touch(mode=0o600)
            with self.path.open("ab", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                end, content = file.seek(0, os.SEEK_END), memoryview("".join(lines).encode())
                try:
                    while content:
                        content = content[file.write(content) :]
                except OSError:
                    file.truncate(end)
                    raise
            sync(self.path)
            sync(self.path.resolve().parent)
