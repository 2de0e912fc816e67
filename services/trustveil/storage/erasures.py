"""The erasure journal, from which a restored service learns what it did after its backup.

The services of one folder share a file, with a line for each act. Each also keeps its own lines in
its database, and so can tell which lines a backup has seen, and write a lost file again. A
service's first line erases nobody: it shows that a journal is this service's.
"""

import json
import os
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from io import FileIO
from pathlib import Path
from typing import Any, TypeAlias

from trustveil.errors import Conflict, InvalidInput, StorageFault
from trustveil.storage.atomic import sync
from trustveil.storage.checksums import CHECKSUM_BYTES, with_checksum
from trustveil.storage.database import Database
from trustveil.storage.faults import naming_faults

JOURNAL_FILE = "erasures.journal"
SUCCESSORS_SUFFIX = ".successors"
_SCHEMA = "CREATE TABLE erasure_journal (number INTEGER PRIMARY KEY, line TEXT NOT NULL UNIQUE)"
_ACTS = """
ALTER TABLE erasure_journal ADD COLUMN nonce TEXT;
CREATE INDEX erasure_journal_by_nonce ON erasure_journal (nonce);
CREATE TABLE journal_tallies (act TEXT PRIMARY KEY, count INTEGER NOT NULL)
"""


class Act(StrEnum):
    """What a restore must not forget. The values are stored."""

    ERASE = "erase"
    CHOOSE = "choose"
    UNRATE = "unrate"
    MAKE_PRIVATE = "make-private"
    LOWER_ROWS = "lower-rows"
    REVOKE_PAIRS = "revoke-pairs"
    HOME_OFF = "home-off"
    TRAIN_LESS = "train-less"
    ROUND = "round"
    LOWER_GRANT = "lower-grant"
    REMOVE_TABLE = "remove-table"
    RELEASE = "release"
    REVOKE_CREDENTIAL = "revoke-credential"
    REVOKE_MEMBER = "revoke-member"
    PUBLISH = "publish"
    SPEND_EVENTS = "spend-events"


_TALLIED: dict[str, str] = {
    Act.PUBLISH: "published disguised rows",
    Act.SPEND_EVENTS: "spent events on pair counts",
}
"""Acts that cannot be applied again and may be frequent. Each has one line, with a count."""


@dataclass(frozen=True)
class JournalEntry:
    service: str
    nonce: str
    """Tells two like acts apart. In a tally it is the count, at a fixed width."""
    scope: str
    hashes: list[str]
    act: str = Act.ERASE
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def digests(self) -> list[bytes]:
        return list(map(bytes.fromhex, self.hashes))

    @property
    def is_opening(self) -> bool:
        return self.act == Act.ERASE and not self.hashes

    def line(self) -> str:
        fields = dict(vars(self))
        if self.act == Act.ERASE:
            del fields["act"], fields["details"]
        text = json.dumps(fields)
        return f"{_checksum(text.encode()).decode()} {text}\n"


Reapply: TypeAlias = Callable[[JournalEntry], object]
Objection: TypeAlias = Callable[[JournalEntry], str | None]
"""Says what happened, if applying the entry again would not prevent a second draw."""


def journal_path(folder: Path) -> Path:
    """The file at the root of a member's folder or, for a service that stands alone, in its own."""
    folder = folder.absolute()
    return (folder.parents[1] if folder.parent.name == "services" else folder) / JOURNAL_FILE


def parse_journal(content: bytes, source: object) -> list[JournalEntry]:
    entries = []
    for number, line in enumerate(content.splitlines(), 1):
        if not _is_sound(line + b"\n"):
            raise StorageFault(
                f"line {number} of the erasure journal {source} is damaged; running services mend "
                "it within a minute, and otherwise it takes another copy"
            )
        entries.append(_parsed(line))
    return entries


def second_draw_refusal(objections: Sequence[str]) -> Conflict:
    return Conflict(
        f"nothing was confirmed, because after the backup {'; '.join(objections)}. The backup "
        "lacks that noise, and whoever gets a second draw can average the two",
        "allow-second-draw",
    )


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


def _checksum(text: bytes) -> bytes:
    return with_checksum(text)[-CHECKSUM_BYTES:].hex().encode()


def _is_sound(line: bytes) -> bool:
    checksum, _, text = line.partition(b" ")
    return text.endswith(b"\n") and checksum == _checksum(text[:-1])


def _parsed(line: bytes) -> JournalEntry:
    return JournalEntry(**json.loads(line.partition(b" ")[2]))


class Journal:
    """What a service's parts see of the journal. This one, for data in no service, keeps none."""

    def __init__(self) -> None:
        self._handlers: dict[str, tuple[Reapply, Objection | None]] = {}

    def on(self, act: Act, reapply: Reapply, objection: Objection | None = None) -> None:
        """`reapply` must bear being called twice, and never widens. It records nothing anew."""
        self._handlers[act] = reapply, objection

    def record(
        self,
        act: Act,
        scope: str = "",
        hashes: Sequence[bytes] = (),
        nonce: str = "",
        **details: object,
    ) -> None:
        """Call inside the act's transaction, with keyed hashes and never with ids or cells.

        An act whose `nonce` is given is recorded only once.
        """

    def tally(self, act: Act) -> None:
        """Count an act, inside its transaction. The file is synced within a minute."""

    def find(self, nonce: str) -> JournalEntry | None:
        return None


class ErasureJournal(Journal):
    def __init__(self, database: Database, folder: Path, service: str) -> None:
        super().__init__()
        self.path = journal_path(folder)
        self._database = database
        self._service = service
        self._completed_state: object = None
        self._tally_offsets: dict[str, int] = {}
        self._replaying_thread: int | None = None
        database.migrate("erasure_journal", [_SCHEMA, _ACTS])

    def record(
        self,
        act: Act,
        scope: str = "",
        hashes: Sequence[bytes] = (),
        nonce: str = "",
        **details: object,
    ) -> None:
        if self._replaying_thread == threading.get_ident() or (nonce and self.find(nonce)):
            return
        nonce, hexadecimal = nonce or secrets.token_hex(8), [h.hex() for h in hashes]
        entry = JournalEntry(self._service, nonce, scope, hexadecimal, act, details)
        with self._database.transaction():
            self._remember(entry)
            with self._locked() as file:
                _append(file, entry.line().encode())
            sync(self.path)

    def tally(self, act: Act) -> None:
        with self._database.transaction(), self._locked() as file:
            self._write_tally(file, act, self._tallies().get(act, 0) + 1)

    def find(self, nonce: str) -> JournalEntry | None:
        found = self._database.query("SELECT line FROM erasure_journal WHERE nonce = ?", [nonce])
        return _parsed(found[0][0].encode()) if found else None

    def complete(self) -> None:
        """Drop damaged lines and add those that the file lacks, as each of its services does."""
        if (state := self._state()) == self._completed_state:
            return
        if not self._opening():
            self.record(Act.ERASE)
        # The first look takes no lock, since the file may be long and is nearly always whole.
        with naming_faults(self.path):
            content = self.path.read_bytes() if state else b""
        if self._mended(content) != content:
            with self._database.transaction(), self._locked() as file:
                content = file.readall()
                if not (mended := self._mended(content)).startswith(content):
                    file.truncate(0)
                    content = b""
                _append(file, mended[len(content) :])
        for act in self._tallies():
            with self._database.transaction(), self._locked() as file:
                self._write_tally(file, act, self._tallies()[act])
        sync(self.path)
        self._completed_state = state or None

    def covers(self, entries: Sequence[JournalEntry]) -> bool:
        """Whether these are of a journal that this service kept until its backup, at least."""
        opening = [e for e in entries if e.service == self._service and e.is_opening]
        # A backup from 0.1.0 has no first line to compare.
        return bool(opening) and self._opening() in (None, *opening)

    def objections(self, entries: Sequence[JournalEntry]) -> list[str]:
        """What happened after the backup that a replay cannot keep from being done twice."""
        found = []
        for entry in self._unseen(entries):
            if entry.act in _TALLIED:
                found.append(_TALLIED[entry.act])
            elif objection := self._handlers[entry.act][1]:
                found += filter(None, [objection(entry)])
        return list(dict.fromkeys(found))

    def replay(self, entries: Sequence[JournalEntry]) -> Counter[str]:
        """Apply in order this service's entries that its database has not seen, and count them."""
        counts: Counter[str] = Counter()
        self._replaying_thread = threading.get_ident()
        try:
            for entry in self._unseen(entries):
                if not (entry.is_opening or entry.act in _TALLIED):
                    self._handlers[entry.act][0](entry)
                    counts[entry.act] += 1 if entry.details else len(entry.hashes) or 1
                self._remember(entry)
        finally:
            self._replaying_thread = None
        return counts

    def _unseen(self, entries: Sequence[JournalEntry]) -> list[JournalEntry]:
        if not self.covers(entries):
            raise InvalidInput(f"that is not the erasure journal that {self._service} kept")
        own = {e.line().encode(): e for e in entries if e.service == self._service}
        if {e.act for e in own.values()} - {Act.ERASE, *self._handlers, *_TALLIED}:
            raise Conflict("a later Trustveil wrote the erasure journal; upgrade Trustveil")
        seen, tallies = set(self._lines()), self._tallies()
        return [
            entry
            for line, entry in own.items()
            if line not in seen
            and (entry.act not in _TALLIED or int(entry.nonce) > tallies.get(entry.act, 0))
        ]

    def _mended(self, content: bytes) -> bytes:
        sound = [line for line in content.splitlines(keepends=True) if _is_sound(line)]
        held = set(sound)
        return b"".join([*sound, *(line for line in self._lines() if line not in held)])

    def _write_tally(self, file: FileIO, act: str, count: int) -> None:
        """Overwrite the act's line where it stands, so that the file does not grow."""

        def entry(count: int) -> JournalEntry:
            return JournalEntry(self._service, f"{count:016}", "", [], act)

        def count_in(line: bytes) -> int | None:
            found = _parsed(line) if len(line) == size and _is_sound(line) else None
            is_ours = found and (found.service, found.act) == (self._service, act)
            return int(found.nonce) if found and is_ours else None

        size, offset = len(entry(0).line()), self._tally_offsets.get(act, 0)
        if (held := count_in(os.pread(file.fileno(), size, offset))) is None:
            offset = 0
            for line in file.readall().splitlines(keepends=True):
                if (held := count_in(line)) is not None:
                    break
                offset += len(line)
        self._tally_offsets[act] = offset
        # The file leads after a transaction that failed, and an older backup must still see that.
        latest = entry(max(count, held or 0))
        self._remember(latest)
        if held is None:
            _append(file, latest.line().encode())
        elif held < count:
            os.pwrite(file.fileno(), latest.line().encode(), offset)

    def _state(self) -> tuple[int, ...]:
        found = self.path.stat() if self.path.exists() else None
        return (found.st_size, found.st_mtime_ns) if found else ()

    def _remember(self, entry: JournalEntry) -> None:
        with self._database.transaction() as sql:
            if entry.act in _TALLIED:
                sql.execute(
                    "INSERT INTO journal_tallies VALUES (?1, ?2)"
                    " ON CONFLICT DO UPDATE SET count = ?2 WHERE count < ?2",
                    (entry.act, int(entry.nonce)),
                )
            else:
                row = entry.line(), entry.nonce
                sql.execute("INSERT OR IGNORE INTO erasure_journal VALUES (NULL, ?, ?)", row)

    def _opening(self) -> JournalEntry | None:
        return next((e for e in map(_parsed, self._lines()) if e.is_opening), None)

    def _lines(self) -> list[bytes]:
        found = self._database.query("SELECT line FROM erasure_journal ORDER BY number")
        return [line.encode() for (line,) in found]

    def _tallies(self) -> dict[str, int]:
        return dict(self._database.query("SELECT act, count FROM journal_tallies"))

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
    """Whole, or not at all."""
    end, left = file.seek(0, os.SEEK_END), memoryview(content)
    try:
        while left:
            left = left[file.write(left) :]
    except OSError:
        file.truncate(end)
        raise
