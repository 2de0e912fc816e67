"""Every cell that a node has published, at every level. A stored cell is never drawn again.

A row is held once for each level's noise, over the same items. All levels are kept complete:
a new batch is drawn for each of them, and a new level for every row.
"""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from trustveil.arrays.rows import Bools, Ints, Rows
from trustveil.privacy import nested_noise
from trustveil.privacy.disguise import merge
from trustveil.storage.checksums import with_checksum
from trustveil.storage.database import Database

BASE = 0.0
"""The noise of the most trusted level: the disguise and nothing more."""

_SCHEMA = """
CREATE TABLE IF NOT EXISTS published_rows (
    slot INTEGER PRIMARY KEY,
    pseudonym INTEGER NOT NULL UNIQUE,
    version INTEGER NOT NULL,
    withdrawn INTEGER NOT NULL DEFAULT 0,
    items BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS published_values (
    slot INTEGER NOT NULL REFERENCES published_rows ON DELETE CASCADE,
    noise REAL NOT NULL,
    cells BLOB NOT NULL,
    PRIMARY KEY (slot, noise)
);
CREATE TABLE IF NOT EXISTS published_noises (noise REAL PRIMARY KEY);
INSERT OR IGNORE INTO published_noises VALUES (0);
CREATE TABLE IF NOT EXISTS first_catalogue (only INTEGER PRIMARY KEY, item_count INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS erased_slots (slot INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS erased_pseudonyms (pseudonym INTEGER PRIMARY KEY)
"""
_AMONG_SLOTS = "slot IN (SELECT value FROM json_each(?))"


@dataclass(frozen=True, eq=False)
class Published:
    """The rows at one level, in the order of their random pseudonyms."""

    slots: Ints
    pseudonyms: Ints
    rows: Rows
    versions: Ints
    """Goes up whenever a row gains a batch or returns after being withdrawn."""

    def positions(self, slots: Ints) -> Ints:
        """Where each user's row is, or -1."""
        return np.array([self._position.get(slot, -1) for slot in slots.tolist()], np.int64)

    def rows_of(self, slots: Ints) -> Rows:
        """These users' rows; an empty one for a user who has none."""
        positions = self.positions(slots)
        found = self.rows.take(positions[positions >= 0])
        sizes = np.zeros(len(slots), np.int64)
        sizes[positions >= 0] = found.sizes
        return Rows.from_sizes(sizes, found.items, found.values, found.item_count)

    @cached_property
    def _position(self) -> dict[int, int]:
        return {slot: position for position, slot in enumerate(self.slots.tolist())}


class Archive:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.migrate("published_rows", [_SCHEMA, _add_checksums])

    def read(self, noise: float, item_count: int) -> Published:
        """The rows on offer at one level."""
        return self._select(noise, item_count, "NOT withdrawn")

    def extend(self, slots: Ints, batch: Rows, rng: np.random.Generator) -> None:
        """Add newly disguised cells, which must be on new items, to these users' rows."""
        grown = np.flatnonzero(batch.sizes)
        slots, batch = slots[grown], batch.take(grown)
        pseudonyms = rng.integers(1, 2**63, len(slots)).tolist()
        with self._database.transaction() as sql:
            sql.execute("INSERT OR IGNORE INTO first_catalogue VALUES (1, ?)", [batch.item_count])
            noises = self._noises()
            extras = nested_noise.sequential(noises, len(batch.values), rng)
            levels = [
                merge(
                    batch.with_values(batch.values + extra),
                    self.rows_of(slots, noise, batch.item_count),
                )
                for noise, extra in zip(noises, extras, strict=True)
            ]
            sql.executemany(
                """INSERT INTO published_rows (slot, pseudonym, version, items) VALUES (?, ?, 1, ?)
                ON CONFLICT (slot) DO UPDATE SET version = version + 1, items = excluded.items""",
                (
                    (
                        slot,
                        pseudonyms[row],
                        with_checksum(levels[0].row(row)[0].astype("<i4").tobytes()),
                    )
                    for row, slot in enumerate(slots.tolist())
                ),
            )
            for noise, rows in zip(noises, levels, strict=True):
                self._write_values(slots, noise, rows)

    def has_rows(self) -> bool:
        return bool(self._database.query("SELECT 1 FROM published_rows LIMIT 1"))

    def listed_later(self, item_count: int) -> Bools:
        """Which items entered the catalogue after the node's first publication."""
        found = self._database.query("SELECT item_count FROM first_catalogue")
        return np.arange(item_count) >= int(found[0][0] if found else item_count)

    def rows_of(self, slots: Ints, noise: float, item_count: int) -> Rows:
        """These users' stored rows, withdrawn or not."""
        chosen = self._select(noise, item_count, _AMONG_SLOTS, json.dumps(slots.tolist()))
        return chosen.rows_of(slots)

    def add_level(self, noise: float, item_count: int, rng: np.random.Generator) -> None:
        """Draw every row at one more level, between its neighbours in trust."""
        with self._database.transaction() as sql:
            below, above = nested_noise.neighbours(noise, self._noises())
            if below == noise:
                return
            base = self._select(BASE, item_count, "TRUE")
            drawn = {
                near: self._select(near, item_count, "TRUE").rows.values - base.rows.values
                for near in (below, above)
                if near
            }
            extra = nested_noise.on_demand(noise, drawn, len(base.rows.values), rng)
            self._write_values(base.slots, noise, base.rows.with_values(base.rows.values + extra))
            sql.execute("INSERT INTO published_noises VALUES (?)", (noise,))

    def set_withdrawn(self, slots: list[int], withdrawn: bool) -> list[int]:
        """Stop or resume offering these rows, and give the pseudonyms of those that changed."""
        with self._database.transaction() as sql:
            changed = sql.execute(
                f"""UPDATE published_rows SET withdrawn = ?1, version = version + 1
            WHERE withdrawn != ?1 AND {_AMONG_SLOTS} RETURNING pseudonym""",
                (withdrawn, json.dumps(slots)),
            ).fetchall()
        return [pseudonym for (pseudonym,) in changed]

    def erase(self, slots: list[int]) -> list[int]:
        """Delete these users' rows for good, and give their pseudonyms."""
        with self._database.transaction() as sql:
            erased = sql.execute(
                f"DELETE FROM published_rows WHERE {_AMONG_SLOTS} RETURNING slot, pseudonym",
                (json.dumps(slots),),
            ).fetchall()
            sql.executemany("INSERT INTO erased_slots VALUES (?)", [row[:1] for row in erased])
            sql.executemany("INSERT INTO erased_pseudonyms VALUES (?)", [row[1:] for row in erased])
        return [pseudonym for _, pseudonym in erased]

    def erased_slots(self) -> set[int]:
        """Users who have had their one row: a second would link to it and expose its decoys."""
        return {slot for (slot,) in self._database.query("SELECT slot FROM erased_slots")}

    def retracted(self) -> list[int]:
        """The pseudonyms of all withdrawn and erased rows, ascending."""
        found = self._database.query(
            """SELECT pseudonym FROM published_rows WHERE withdrawn
            UNION SELECT pseudonym FROM erased_pseudonyms ORDER BY 1"""
        )
        return [pseudonym for (pseudonym,) in found]

    def _noises(self) -> list[float]:
        found = self._database.query("SELECT noise FROM published_noises ORDER BY noise")
        return [noise for (noise,) in found]

    def _write_values(self, slots: Ints, noise: float, rows: Rows) -> None:
        with self._database.transaction() as sql:
            sql.executemany(
                "REPLACE INTO published_values VALUES (?, ?, ?)",
                (
                    (slot, noise, with_checksum(rows.row(row)[1].astype("<f4").tobytes()))
                    for row, slot in enumerate(slots.tolist())
                ),
            )

    def _select(self, noise: float, item_count: int, condition: str, *values: str) -> Published:
        found = self._database.query(
            f"""SELECT slot, pseudonym, version, items, cells
            FROM published_rows JOIN published_values USING (slot)
            WHERE noise = ? AND {condition} ORDER BY pseudonym""",
            (noise, *values),
        )
        columns: list[Sequence[Any]] = list(zip(*found, strict=True)) or [()] * 5
        slots, pseudonyms, versions = columns[:3]
        items, cells = (list(map(self._database.verified, blobs)) for blobs in columns[3:])
        return Published(
            np.array(slots, np.int64),
            np.array(pseudonyms, np.uint64),
            Rows.from_sizes(
                [len(row) // 4 for row in items],
                np.frombuffer(b"".join(items), "<i4"),
                np.frombuffer(b"".join(cells), "<f4"),
                item_count,
            ),
            np.array(versions, np.int64),
        )


def _add_checksums(sql: sqlite3.Connection) -> None:
    sql.create_function("with_checksum", 1, with_checksum)
    sql.execute("UPDATE published_rows SET items = with_checksum(items)")
    sql.execute("UPDATE published_values SET cells = with_checksum(cells)")
