"""The owner's tables on disk: a database that says what exists, and a shelf of bulk data."""

import json
import secrets
import sqlite3
import threading
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import pyarrow as pa
from numpy.typing import NDArray

from trustveil.errors import NotFound
from trustveil.storage.blobs import BlobStore, Content
from trustveil.storage.database import Database
from trustveil.tables.batch import Batch
from trustveil.tables.generalisation import Ladder
from trustveil.tables.numeric import NumericModel
from trustveil.tables.overlap import Fingerprints
from trustveil.tables.policy import Policy
from trustveil.tables.release import Release

# A removed table keeps its row, with no policy, and its batches keep only their guard.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS tables (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, policy TEXT, notes TEXT,
    released INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX IF NOT EXISTS present_tables ON tables (name) WHERE policy IS NOT NULL;
CREATE TABLE IF NOT EXISTS batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT, size INTEGER NOT NULL,
    table_id INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE
);
CREATE TABLE IF NOT EXISTS parts (
    batch INTEGER NOT NULL REFERENCES batches ON DELETE CASCADE, kind TEXT NOT NULL,
    level REAL NOT NULL, file TEXT NOT NULL, PRIMARY KEY (batch, kind, level)
);
CREATE TABLE IF NOT EXISTS guard_key (id INTEGER PRIMARY KEY CHECK (id = 0), key BLOB NOT NULL)
"""
_PARTS = "parts JOIN batches ON batch = batches.id JOIN tables ON table_id = tables.id"


@dataclass(frozen=True)
class StoredTable:
    id: int
    name: str
    policy: Policy
    notes: tuple[str, ...]
    released: bool


@dataclass(frozen=True)
class Guard:
    """The fingerprints of one batch of a table, which may have been removed."""

    table_id: int
    table: str
    released: bool
    removed: bool
    prints: Fingerprints


class Store:
    def __init__(self, folder: Path) -> None:
        self.database = Database(folder / "owner.db")
        self._blobs = BlobStore(folder / "tables")
        self.database.migrate("tables", [_SCHEMA, self._add_checksums])
        self._blobs.sweep({file for (file,) in self.database.query("SELECT file FROM parts")})
        self._locks: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._locks_lock = threading.Lock()
        with self.database.transaction() as sql:
            sql.execute("INSERT OR IGNORE INTO guard_key VALUES (0, ?)", [secrets.token_bytes(16)])
            self.guard_key: bytes = sql.execute("SELECT key FROM guard_key").fetchone()[0]

    def lock(self, name: str) -> threading.RLock:
        """Held to change a table, to draw for it and to open its files; not to stream a copy."""
        with self._locks_lock:
            return self._locks.setdefault(name, threading.RLock())

    def names(self) -> list[str]:
        rows = self.database.query("SELECT name FROM tables WHERE policy IS NOT NULL ORDER BY name")
        return [name for (name,) in rows]

    def find(self, name: str) -> StoredTable | None:
        for id_, policy, notes, released in self.database.query(
            "SELECT id, policy, notes, released FROM tables WHERE name = ? AND policy IS NOT NULL",
            [name],
        ):
            parsed = Policy.model_validate_json(policy)
            return StoredTable(id_, name, parsed, tuple(json.loads(notes)), bool(released))
        return None

    def get(self, name: str) -> StoredTable:
        """For the operator, whom the error may tell which tables there are."""
        if (table := self.find(name)) is None:
            others = ", ".join(self.names())
            cure = f"there is {others}" if others else "add one with `trustveil table add`"
            raise NotFound(f"there is no table {name!r}; {cure}")
        return table

    def batch_sizes(self, table: StoredTable) -> list[int]:
        rows = self.database.query("SELECT size FROM batches WHERE table_id = ?", [table.id])
        return [size for (size,) in rows]

    def open(self, table: StoredTable) -> Release:
        """The table, whose draws are durable as soon as they are made. Hold its lock."""
        files: dict[int, dict[str, str]] = {}
        for batch, kind, file in self.database.query(
            f"SELECT batch, kind, file FROM {_PARTS} WHERE table_id = ? ORDER BY batch", [table.id]
        ):
            files.setdefault(batch, {})[kind] = file
        model = files[min(files)].get("numeric")
        return Release(
            table.policy,
            NumericModel(**self._blobs.arrays(model)) if model else None,
            tuple(self._open_batch(batch, parts) for batch, parts in files.items()),
        )

    def guards(self) -> Iterator[Guard]:
        for id_, name, released, removed, file in self.database.query(
            f"SELECT table_id, name, released, policy IS NULL, file FROM {_PARTS} "
            "WHERE kind = 'guard' ORDER BY batch"
        ):
            packed = self._blobs.table(file)
            prints = {key: packed[key][0].values.to_numpy() for key in packed.column_names}
            yield Guard(id_, name, bool(released), bool(removed), prints)

    @contextmanager
    def shelved(self, release: Release, prints: Fingerprints) -> Iterator[Mapping[str, str]]:
        """The files of a release's last batch, for `insert_batch`. A failure deletes them."""
        batch = release.batches[-1]
        guard = {
            key: pa.array([hashes], pa.large_list(pa.uint64())) for key, hashes in prints.items()
        }
        parts: dict[str, Content] = {
            "truth": batch.truth,
            "scores": batch.scores,
            "guard": pa.table(guard),
        }
        if batch.people:
            parts["people"] = batch.people
        if batch.ladder:
            parts["ladder"] = batch.ladder.to_arrays()
        if release.numeric and len(release.batches) == 1:
            parts["numeric"] = release.numeric.to_arrays()
        files: dict[str, str] = {}
        try:
            for kind, content in parts.items():
                files[kind] = self._blobs.put(content)
            yield files
        except Exception:
            named = {file for (file,) in self.database.query("SELECT file FROM parts")}
            self._blobs.discard(set(files.values()) - named)
            raise

    def insert_table(self, name: str, policy: Policy, notes: Sequence[str]) -> StoredTable:
        """Takes the place of any table of that name that was never released, guard and all."""
        with self.database.transaction() as sql:
            self._discard_parts("name = ? AND NOT released", name)
            sql.execute("DELETE FROM tables WHERE name = ? AND NOT released", [name])
            sql.execute(
                "INSERT INTO tables (name, policy, notes) VALUES (?, ?, ?)",
                (name, policy.model_dump_json(exclude_unset=True), json.dumps(notes)),
            )
            return self.get(name)

    def insert_batch(self, table: StoredTable, size: int, files: Mapping[str, str]) -> None:
        with self.database.transaction() as sql:
            added = sql.execute(
                "INSERT INTO batches (table_id, size) VALUES (?, ?)", (table.id, size)
            )
            rows = [(added.lastrowid, kind, file) for kind, file in files.items()]
            sql.executemany("INSERT INTO parts VALUES (?, ?, 0, ?)", rows)

    def mark_released(self, table: StoredTable) -> None:
        with self.database.transaction() as sql:
            sql.execute("UPDATE tables SET released = 1 WHERE id = ?", [table.id])

    def erase(self, table: StoredTable) -> None:
        with self.database.transaction() as sql:
            self._discard_parts("table_id = ? AND kind != 'guard'", table.id)
            sql.execute("UPDATE tables SET policy = NULL, notes = NULL WHERE id = ?", [table.id])

    def _add_checksums(self, sql: sqlite3.Connection) -> None:
        for (file,) in sql.execute("SELECT file FROM parts").fetchall():
            sql.execute("UPDATE parts SET file = ? WHERE file = ?", [self._blobs.adopt(file), file])

    def _discard_parts(self, condition: str, value: object) -> None:
        with self.database.transaction() as sql:
            files = sql.execute(f"SELECT file FROM {_PARTS} WHERE {condition}", [value]).fetchall()
            sql.executemany("DELETE FROM parts WHERE file = ?", files)
            if files:
                self.database.after_commit(lambda: self._blobs.discard(file for (file,) in files))
                self.database.after_commit(self.database.purge_log)

    def _open_batch(self, batch: int, files: Mapping[str, str]) -> Batch:
        blobs = self._blobs
        return Batch(
            blobs.table(files["truth"]),
            blobs.table(files["people"]) if "people" in files else pa.table({}),
            blobs.array(files["scores"]),
            Ladder.from_arrays(blobs.arrays(files["ladder"])) if "ladder" in files else None,
            _Draws(self.database, blobs, batch, "noise"),
            _Draws(self.database, blobs, batch, "replacement"),
        )


class _Draws(MutableMapping[float, NDArray[Any]]):
    """One batch's draws of one kind, by level. An entry is on disk once set, and is for ever."""

    def __init__(self, database: Database, blobs: BlobStore, batch: int, kind: str) -> None:
        self._database, self._blobs, self._key = database, blobs, (batch, kind)
        self._files: dict[float, str] = dict(
            database.query("SELECT level, file FROM parts WHERE batch = ? AND kind = ?", self._key)
        )

    def __getitem__(self, level: float) -> NDArray[Any]:
        return self._blobs.array(self._files[level])

    def __setitem__(self, level: float, draw: NDArray[Any]) -> None:
        file = self._blobs.put(draw)
        with self._database.transaction() as sql:
            sql.execute("INSERT INTO parts VALUES (?, ?, ?, ?)", (*self._key, level, file))
        self._files[level] = file

    def __delitem__(self, level: float) -> None:
        raise TypeError("a draw is never deleted: a second one could be averaged with it")

    def __contains__(self, level: object) -> bool:
        return level in self._files

    def __iter__(self) -> Iterator[float]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)
