"""The table of users' histories: a row for each user, so that one is read in a single step."""

import json
import sqlite3
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from trustveil.arrays.rows import Ints
from trustveil.errors import LimitExceeded
from trustveil.peer.histories import ENTRY, PRIVATE, UNDATED, Histories
from trustveil.peer.stock import StockStore
from trustveil.storage.checksums import with_checksum
from trustveil.storage.database import Database

MAX_ENTRIES = 1_000_000
"""For one user."""
_USERS_IN_A_BLOCK = 2048
_NEVER = 2**32
_RATINGS_SCHEMA = """
CREATE TABLE IF NOT EXISTS ratings (
    slot INTEGER PRIMARY KEY REFERENCES users,
    items BLOB NOT NULL,
    ratings BLOB NOT NULL,
    private BLOB NOT NULL DEFAULT x''
);
CREATE TABLE IF NOT EXISTS unlisted_ratings (
    slot INTEGER REFERENCES users,
    item TEXT,
    rating REAL NOT NULL,
    private INTEGER NOT NULL,
    PRIMARY KEY (slot, item)
) WITHOUT ROWID
"""
_HISTORIES_SCHEMA = """
CREATE TABLE histories (
    slot INTEGER PRIMARY KEY REFERENCES users,
    -- These two find the rows that retention and a newly listed item can change.
    oldest_event INTEGER,
    has_unlisted INTEGER NOT NULL,
    entries BLOB NOT NULL
);
CREATE INDEX histories_by_age ON histories (oldest_event) WHERE oldest_event IS NOT NULL;
CREATE INDEX histories_with_unlisted ON histories (slot) WHERE has_unlisted
"""


class HistoryStore:
    def __init__(self, database: Database, stock: StockStore) -> None:
        self._database = database
        self._stock = stock
        database.migrate("ratings", [_RATINGS_SCHEMA, _HISTORIES_SCHEMA, _convert_ratings])

    def read(self, slots: Ints) -> Histories:
        """A row for each slot, in the given order."""
        asked, verified = slots.tolist(), self._database.verified
        statement = (
            "SELECT slot, entries FROM histories WHERE slot IN (SELECT value FROM json_each(?))"
        )
        found = dict(self._database.query(statement, [json.dumps(asked)]))
        return Histories.from_bytes([verified(found[s]) if s in found else b"" for s in asked])

    def write(self, slots: Ints, old: Histories, new: Histories) -> None:
        """Store `new` in place of `old`, which was read in this transaction."""
        sizes = new.row_sizes()
        if sizes.max(initial=0) > MAX_ENTRIES:
            raise LimitExceeded(f"a user has at most {MAX_ENTRIES:,} ratings and events")
        oldest = np.full(len(slots), _NEVER)
        events = new.where(~new.is_rating)
        np.minimum.at(oldest, events.rows, events.entries["time"].astype(np.int64))
        has_unlisted = np.zeros(len(slots), bool)
        has_unlisted[new.rows[new.entries["item"] < 0]] = True
        rows = zip(
            slots.tolist(), oldest.tolist(), has_unlisted.tolist(), new.to_bytes(), strict=True
        )
        with self._database.transaction() as sql:
            sql.executemany("DELETE FROM histories WHERE slot = ?", zip(slots[sizes == 0].tolist()))
            sql.executemany(
                f"REPLACE INTO histories VALUES (?, nullif(?, {_NEVER}), ?, ?)",
                ((*row, with_checksum(content)) for *row, content in rows if content),
            )
            self._stock.recount(old.entries["item"], new.entries["item"])

    def with_unlisted_items(self) -> Iterator[Ints]:
        """Blocks of the slots that have an entry for an item outside the catalogue."""
        return self._blocks("has_unlisted")

    def with_events_before(self, time: int) -> Iterator[Ints]:
        return self._blocks("oldest_event < ?", time)

    def _blocks(self, condition: str, *parameters: int) -> Iterator[Ints]:
        found = self._database.query(f"SELECT slot FROM histories WHERE {condition}", parameters)
        slots = np.array(found, np.int64).reshape(-1)
        for start in range(0, len(slots), _USERS_IN_A_BLOCK):
            yield slots[start : start + _USERS_IN_A_BLOCK]


def _convert_ratings(sql: sqlite3.Connection) -> None:
    """Move 0.1.0's ratings, which had no times, into histories."""
    sql.execute(
        "INSERT INTO unlisted_items (id, entries)"
        " SELECT item, count(*) FROM unlisted_ratings GROUP BY item"
    )
    waiting = sql.execute(
        "SELECT slot, -number, rating, private FROM unlisted_ratings"
        " JOIN unlisted_items ON id = item ORDER BY slot, number DESC"
    )
    unlisted = {
        slot: [(code, rating, 0, 0, UNDATED | PRIVATE * hidden) for _, code, rating, hidden in rows]
        for slot, rows in groupby(waiting, key=lambda row: row[0])
    }
    for slot, items, ratings, private in sql.execute(
        "SELECT slot, coalesce(items, x''), coalesce(ratings, x''), coalesce(private, x'')"
        " FROM users LEFT JOIN ratings USING (slot)"
    ):
        listed = np.zeros(len(items) // 4, ENTRY)
        listed["item"], listed["value"] = np.frombuffer(items, "<i4"), np.frombuffer(ratings, "<f4")
        listed["flags"] = UNDATED | PRIVATE * np.isin(listed["item"], np.frombuffer(private, "<i4"))
        if content := np.array(unlisted.get(slot, []), ENTRY).tobytes() + listed.tobytes():
            row = slot, slot in unlisted, with_checksum(content)
            sql.execute("INSERT INTO histories VALUES (?, NULL, ?, ?)", row)
    sql.execute("DROP TABLE ratings")
    sql.execute("DROP TABLE unlisted_ratings")
