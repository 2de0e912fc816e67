"""The owner's tables on disk: a database that says what exists, and blobs that hold the rows."""

import hmac
import json
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from trustveil.errors import NotFound, StorageFault, listed
from trustveil.owner import schema
from trustveil.owner.parts import Files, PartName, Parts, PartStore, PartsView
from trustveil.storage.blobs import BlobStore, Content
from trustveil.storage.database import Database
from trustveil.tables.batch import Batch
from trustveil.tables.editions import KeyedRows, RowKeys
from trustveil.tables.hashing import Hashes
from trustveil.tables.levels import Level
from trustveil.tables.overlap import Fingerprints, TableFingerprints
from trustveil.tables.policy import Policy

WHOLE_TABLE = 0
"""In place of a batch, for the parts that belong to none."""
FINGERPRINTS = "fingerprints"
WAITING_ROWS, WAITING_KEYS = ("waiting rows", 0.0), ("waiting keys", 0.0)
EDITION_PREFIX = "edition "
"""Marks the parts of a batch that are the service's own, and that no mechanism sees."""
ROW_KEYS = (EDITION_PREFIX + "keys", 0.0)


@dataclass(frozen=True)
class StoredTable:
    id: int
    name: str
    policy: Policy
    notes: tuple[str, ...]
    released: bool
    edition: int
    waiting: int
    has_corrections: bool
    """Whether the last extract had cells that differ from the ones that are released."""
    has_keys: bool
    """False for a table from 0.1.0, which did not record whose each row is."""


@dataclass(frozen=True, eq=False)
class StoredBatch:
    id: int
    size: int
    absent: int
    released: bool
    """Until a copy of it is fetched, a batch can be taken apart at no cost."""
    parts: Parts

    @cached_property
    def batch(self) -> Batch:
        def is_mechanisms(kind: str) -> bool:
            return not kind.startswith(EDITION_PREFIX)

        return Batch(
            PartsView[str](
                self.parts,
                lambda kind: (kind, 0),
                lambda kind, level: kind if is_mechanisms(kind) and not level else None,
            ),
            PartsView[PartName](
                self.parts, lambda name: name, lambda kind, level: (kind, level) if level else None
            ),
        )

    @cached_property
    def keys(self) -> RowKeys:
        if ROW_KEYS in self.parts:
            return RowKeys.from_table(self.parts[ROW_KEYS])
        people = np.arange(self.size) if self.batch.people is None else self.batch.people
        return RowKeys.unknown(people.astype(np.uint64) + np.uint64(self.id << 32))


@dataclass(frozen=True, eq=False)
class TableContents:
    """A table as it was at one moment. Its blobs are read, and checked, when they are used."""

    table: StoredTable
    batches: tuple[StoredBatch, ...]
    parts: Parts

    @cached_property
    def waiting(self) -> KeyedRows | None:
        if WAITING_ROWS not in self.parts:
            return None
        return KeyedRows(self.parts[WAITING_ROWS], RowKeys.from_table(self.parts[WAITING_KEYS]))

    @cached_property
    def keys(self) -> RowKeys:
        """Of every row: each batch's in turn, and then those that wait."""
        return RowKeys.joined([each.keys for each in (*self.batches, self.waiting) if each])

    def stored_rows(self) -> Iterator[KeyedRows]:
        """The rows that go with `keys`."""
        for stored in self.batches:
            yield KeyedRows.of_batch(stored.batch.truth, stored.keys, self.table.policy)
        if self.waiting:
            yield self.waiting

    @cached_property
    def fingerprint_runs(self) -> dict[float, Fingerprints]:
        """By their numbers, the oldest first."""
        names = sorted(name for name in self.parts if name[0] == FINGERPRINTS)
        return {name[1]: schema.unpack_fingerprints(self.parts[name]) for name in names}

    @property
    def fingerprints(self) -> TableFingerprints:
        return TableFingerprints(list(self.fingerprint_runs.values()))


@dataclass(frozen=True)
class GuardedTable:
    """A table whose cells must not get a second draw. It may have been removed."""

    id: int
    name: str
    released: bool
    removed: bool


class TableStore:
    def __init__(self, folder: Path) -> None:
        self.database = Database(folder / "owner.db")
        self.parts = PartStore(self.database, BlobStore(folder / "tables"))
        self.database.migrate("tables", schema.migrations(self.parts.blobs))
        self.parts.blobs.sweep(self._files())
        self.secret: bytes = self.database.query("SELECT key FROM guard_key")[0][0]
        self._locks: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._locks_lock = threading.Lock()

    def lock(self, name: str) -> threading.RLock:
        """Held to change a table or to draw for it, and never just to read it."""
        with self._locks_lock:
            return self._locks.setdefault(name, threading.RLock())

    def check_files(self) -> None:
        """Read every blob, so that `status` names a damaged one before anyone needs it."""
        for file in self._files():
            try:
                self.parts.blobs.verify(file)
            except StorageFault:
                with suppress(StorageFault):
                    if not self.parts.is_listed(file):
                        self.parts.blobs.discard([file])

    def names(self) -> list[str]:
        rows = self.database.query("SELECT name FROM tables WHERE policy IS NOT NULL ORDER BY name")
        return [name for (name,) in rows]

    def find(self, name: str) -> StoredTable | None:
        for id_, policy, notes, released, edition, waiting, *flags in self.database.query(
            "SELECT id, policy, notes, released, edition, waiting, has_corrections, has_keys "
            "FROM tables WHERE name = ? AND policy IS NOT NULL",
            [name],
        ):
            described = Policy.model_validate_json(policy), tuple(json.loads(notes))
            state = bool(released), edition, waiting
            return StoredTable(id_, name, *described, *state, *map(bool, flags))
        return None

    def get(self, name: str) -> StoredTable:
        """For the operator, whom the error may tell which tables there are."""
        if (table := self.find(name)) is None:
            if others := self.names():
                raise NotFound(f"there is no table {name!r}, only {listed(others, 20)}")
            raise NotFound(f"there is no table {name!r}", "add-table")
        return table

    def count_rows(self, table: StoredTable) -> tuple[int, int]:
        """The rows that are present, and the batches."""
        statement = "SELECT sum(size - absent), count(*) FROM batches WHERE table_id = ?"
        [(rows, batches)] = self.database.query(statement, [table.id])
        return rows, batches

    def open(self, name: str, first_batch_only: bool = False) -> TableContents:
        """An append needs only the first batch, and so costs the same however many follow."""
        files: dict[int, Files] = defaultdict(dict)
        with self.database.snapshot() as sql:
            table = self.get(name)
            batches = sql.execute(
                "SELECT id, size, absent, released FROM batches WHERE table_id = ? "
                "ORDER BY id LIMIT ?",
                (table.id, 1 if first_batch_only else -1),
            ).fetchall()
            for batch, kind, level, file in sql.execute(
                "SELECT batch, kind, level, file FROM parts WHERE table_id = ? AND batch <= ?",
                (table.id, batches[-1][0]),
            ):
                files[batch][kind, level] = file

        def parts(batch: int) -> Parts:
            return Parts(self.parts, table.id, batch, files[batch])

        stored = [
            StoredBatch(id_, n, absent, bool(out), parts(id_)) for id_, n, absent, out in batches
        ]
        return TableContents(table, tuple(stored), parts(WHOLE_TABLE))

    def guarded_tables(self) -> list[GuardedTable]:
        rows = self.database.query("SELECT id, name, released, policy IS NULL FROM tables")
        return [GuardedTable(id_, name, *map(bool, flags)) for id_, name, *flags in rows]

    def fingerprints(self, table: GuardedTable) -> TableFingerprints:
        files = self.database.query(
            "SELECT file FROM parts WHERE table_id = ? AND batch = ? AND kind = ?",
            (table.id, WHOLE_TABLE, FINGERPRINTS),
        )
        return TableFingerprints([schema.unpack_fingerprints(self.parts.read(f)) for (f,) in files])

    def digest(self, table: StoredTable, level: Level) -> bytes:
        """Stands for a level and all that is stored of its table, so it changes with any draw."""
        statement = "SELECT file FROM parts WHERE table_id = ? ORDER BY file"
        content = json.dumps([str(level), self.database.query(statement, [table.id])])
        return hmac.digest(self.secret, content.encode(), "sha256")

    def erased_people(self, name: str) -> Hashes:
        rows = self.database.query("SELECT person FROM erased WHERE table_name = ?", [name])
        return np.frombuffer(b"".join(person for (person,) in rows), "<u8")

    def record_erased(self, name: str, people: Collection[bytes]) -> None:
        with self.database.transaction() as sql:
            rows = [(name, person) for person in people]
            sql.executemany("INSERT OR IGNORE INTO erased VALUES (?, ?)", rows)

    def insert_table(self, name: str, policy: Policy, notes: Sequence[str]) -> StoredTable:
        """Takes the place of any table of that name that was never released, fingerprints too."""
        with self.database.transaction() as sql:
            unreleased = "SELECT id FROM tables WHERE name = ? AND NOT released"
            for (id_,) in sql.execute(unreleased, [name]).fetchall():
                self.parts.delete(id_, "true")
                sql.execute("DELETE FROM tables WHERE id = ?", [id_])
                self.database.after_commit(self.database.purge_log)
            sql.execute(
                "INSERT INTO tables (name, policy, notes) VALUES (?, ?, ?)",
                (name, policy.model_dump_json(exclude_unset=True), json.dumps(notes)),
            )
            return self.get(name)

    def update_table(self, table: StoredTable, **fields: object) -> None:
        with self.database.transaction() as sql:
            settings = ", ".join(f"{field} = ?" for field in fields)
            sql.execute(f"UPDATE tables SET {settings} WHERE id = ?", (*fields.values(), table.id))

    def insert_batch(self, table: StoredTable, size: int, files: Files) -> None:
        with self.database.transaction() as sql:
            statement = "INSERT INTO batches (table_id, size) VALUES (?, ?) RETURNING id"
            [(batch,)] = sql.execute(statement, (table.id, size)).fetchall()
            self.parts.list(table.id, batch, files)

    def rewrite_batch(self, table: StoredTable, batch: int, absent: int, files: Files) -> None:
        """Replace all of a batch's parts but its departure groups, which never change."""
        with self.database.transaction() as sql:
            replaced = "batch = ? AND (kind = ? OR kind NOT LIKE ?)"
            self.parts.delete(table.id, replaced, batch, ROW_KEYS[0], EDITION_PREFIX + "%")
            self.parts.list(table.id, batch, files)
            sql.execute("UPDATE batches SET absent = ? WHERE id = ?", (absent, batch))

    def delete_batch(self, table: StoredTable, batch: int) -> None:
        with self.database.transaction() as sql:
            self.parts.delete(table.id, "batch = ?", batch)
            sql.execute("DELETE FROM batches WHERE id = ?", [batch])

    def mark_released(self, table: StoredTable, batches: Collection[StoredBatch]) -> None:
        with self.database.transaction() as sql:
            self.update_table(table, released=True)
            fresh = [(stored.id,) for stored in batches if not stored.released]
            sql.executemany("UPDATE batches SET released = 1 WHERE id = ?", fresh)

    def remove(self, table: StoredTable) -> None:
        """Delete everything but the fingerprints."""
        with self.database.transaction() as sql:
            self.parts.delete(table.id, "kind != ?", FINGERPRINTS)
            sql.execute("DELETE FROM batches WHERE table_id = ?", [table.id])
            self.update_table(table, policy=None, notes=None)
            self.database.after_commit(self.database.purge_log)

    def _files(self) -> set[str]:
        return {file for (file,) in self.database.query("SELECT file FROM parts")}


def batch_parts(batch: Batch, keys: RowKeys) -> dict[PartName, Content]:
    """All that is stored of a batch."""
    parts: dict[PartName, Content] = {(kind, 0): part for kind, part in batch.parts.items()}
    return parts | dict(batch.draws) | {ROW_KEYS: keys.to_table()}
