"""The tables of the owner's database that say what is stored, and their migrations."""

import json
import secrets
import sqlite3
from functools import partial

import pyarrow as pa

from trustveil.storage.blobs import BlobStore
from trustveil.storage.database import Migration
from trustveil.tables.overlap import Fingerprints, column_fingerprints

_FIRST = """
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

# `parts.file` names every blob. Batch 0 holds those of a table as a whole. A removed table keeps
# its row, with no policy, and its fingerprints. `erased` goes by name, so that it outlasts both
# removal and replacement. Batches from 0.1.0 count as released, which keeps them from being merged:
# nothing tells which of their people are the same.
_EDITIONS = """
ALTER TABLE tables ADD COLUMN edition INTEGER NOT NULL DEFAULT 1;
ALTER TABLE tables ADD COLUMN waiting INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tables ADD COLUMN has_corrections INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tables ADD COLUMN has_keys INTEGER NOT NULL DEFAULT 1;
UPDATE tables SET has_keys = 0;
ALTER TABLE batches ADD COLUMN absent INTEGER NOT NULL DEFAULT 0;
ALTER TABLE batches ADD COLUMN released INTEGER NOT NULL DEFAULT 0;
UPDATE batches SET released = 1;
CREATE INDEX batches_by_table ON batches (table_id);
ALTER TABLE parts RENAME TO parts_by_batch;
CREATE TABLE parts (
    table_id INTEGER NOT NULL REFERENCES tables, batch INTEGER NOT NULL, kind TEXT NOT NULL,
    level REAL NOT NULL, file TEXT NOT NULL UNIQUE, PRIMARY KEY (table_id, batch, kind, level)
);
INSERT INTO parts SELECT
    table_id, iif(kind = 'guard', 0, batch), iif(kind = 'guard', 'fingerprints', kind),
    iif(kind = 'guard', batch, level), file
FROM parts_by_batch JOIN batches ON batch = batches.id;
DROP TABLE parts_by_batch;
DELETE FROM batches WHERE table_id IN (SELECT id FROM tables WHERE policy IS NULL);
CREATE TABLE erased (
    table_name TEXT NOT NULL, person BLOB NOT NULL, PRIMARY KEY (table_name, person)
);
CREATE TABLE censuses (
    table_id INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE, noisy_people INTEGER NOT NULL,
    completes_cohort INTEGER NOT NULL
)
"""


def migrations(blobs: BlobStore) -> list[Migration]:
    return [_FIRST, partial(_add_checksums, blobs), _EDITIONS, partial(_name_columns, blobs)]


def pack_fingerprints(prints: Fingerprints) -> pa.Table:
    lists = pa.large_list(pa.uint64())
    return pa.table({kind: pa.array([hashes], lists) for kind, hashes in prints.items()})


def unpack_fingerprints(packed: pa.Table) -> Fingerprints:
    return {kind: packed[kind][0].values.to_numpy() for kind in packed.column_names}


def _add_checksums(blobs: BlobStore, sql: sqlite3.Connection) -> None:
    for (file,) in sql.execute("SELECT file FROM parts").fetchall():
        sql.execute("UPDATE parts SET file = ? WHERE file = ?", [blobs.adopt(file), file])


def _name_columns(blobs: BlobStore, sql: sqlite3.Connection) -> None:
    """Tell the overlap guard each table's columns, so that it lets other facts through."""
    sql.execute("INSERT OR IGNORE INTO guard_key VALUES (0, ?)", [secrets.token_bytes(16)])
    [(secret,)] = sql.execute("SELECT key FROM guard_key").fetchall()
    for table, policy in sql.execute("SELECT id, policy FROM tables WHERE policy > ''").fetchall():
        columns = json.loads(policy)["columns"]
        names = [name for name, column in columns.items() if column["role"] != "identifier"]
        file = blobs.put(pack_fingerprints(column_fingerprints(names, secret)))
        sql.execute("INSERT INTO parts VALUES (?, 0, 'fingerprints', 0, ?)", (table, file))
