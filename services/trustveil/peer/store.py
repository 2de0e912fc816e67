"""The true ratings of a peer's users."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TypeAlias

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.common.validation import check_ids, plain_id
from trustveil.errors import NotFound
from trustveil.network.catalogue import NOT_LISTED, Catalogue
from trustveil.network.directory import Directory
from trustveil.peer.users import Choice, Share, Users
from trustveil.storage.database import Database

Listener: TypeAlias = Callable[[Ints], None]
_SCHEMA = """
-- items and private hold int32 catalogue positions, ratings float32.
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


@dataclass(frozen=True)
class StoredRating:
    item: str
    title: str
    rating: float
    private: bool
    unlisted: bool


def open_database(folder: Path) -> Database:
    return Database(folder / "peer.db")


class RatingStore:
    def __init__(self, database: Database, directory: Directory) -> None:
        self._database = database
        self._directory = directory
        self._change_listeners: list[Listener] = []
        self._forget_listeners: list[Listener] = []
        self._adopted_version = -1
        self.users = Users(database)
        database.migrate("ratings", [_SCHEMA])
        directory.on_change(self.adopt_newly_listed)

    def on_change(self, listener: Listener) -> None:
        """Hear, inside the transaction, of slots whose ratings or choice changed."""
        self._change_listeners.append(listener)

    def on_forget(self, listener: Listener) -> None:
        """Hear, inside the transaction, of slots that were forgotten."""
        self._forget_listeners.append(listener)

    def rows(self, slots: Ints, shareable: bool = False) -> Rows:
        """True ratings of listed items; with `shareable`, without those marked private."""
        found = self._database.query(
            "SELECT coalesce(items, x''), coalesce(ratings, x''), private"
            " FROM json_each(?) AS asked"
            " LEFT JOIN ratings ON slot = asked.value ORDER BY asked.key",
            [json.dumps(slots.tolist())],
        )
        rows = Rows.from_sizes(
            np.array([len(items) // 4 for items, _, _ in found], np.int64),
            np.frombuffer(b"".join(items for items, _, _ in found), "<i4"),
            np.frombuffer(b"".join(ratings for _, ratings, _ in found), "<f4"),
            len(self._directory.catalogue),
        )
        hidden = {row: private for row, (_, _, private) in enumerate(found) if private}
        if not (shareable and hidden):
            return rows
        kept = np.ones(len(rows.items), bool)
        for row, private in hidden.items():
            cells = slice(rows.starts[row], rows.starts[row + 1])
            kept[cells] = ~np.isin(rows.items[cells], np.frombuffer(private, "<i4"))
        return rows.where(kept)

    def ratings_of(self, slot: int) -> list[StoredRating]:
        with self._database.transaction() as sql:
            items, values = self.rows(np.array([slot])).row(0)
            private, catalogue = self._private(sql, slot), self._directory.catalogue
            statement = "SELECT item, rating, private FROM unlisted_ratings WHERE slot = ?"
            unlisted = sql.execute(statement, [slot]).fetchall()
        return [
            StoredRating(catalogue.items[at], catalogue.titles[at], value, at in private, False)
            for at, value in zip(items.tolist(), values.tolist(), strict=True)
        ] + [StoredRating(item, "", value, bool(mark), True) for item, value, mark in unlisted]

    def unlisted_count(self) -> int:
        return int(self._database.query("SELECT count(*) FROM unlisted_ratings")[0][0])

    def choose(
        self, user: str, share: Share | None = None, extra_noise: float | None = None
    ) -> Choice:
        """Change what is given. A user may choose before their first rating leaves."""
        with self._database.transaction():
            slots = self.users.enrol([user])
            (old,) = self.users.choices(slots)
            choice = Choice(
                share or old.share, old.extra_noise if extra_noise is None else extra_noise
            )
            self.users.record_choice(int(slots[0]), choice)
            _tell(self._change_listeners, slots)
        return choice

    def put(
        self,
        users: Sequence[str],
        items: Sequence[str],
        user_index: Ints,
        item_index: Ints,
        values: Floats,
        private: bool = False,
    ) -> int:
        """Store ratings, the last of a pair winning. Gives how many are of unlisted items.

        A private rating stays private when it is replaced.
        """
        check_ids("item", items)
        self._directory.catalogue.scale.check(values)
        with self._database.transaction() as sql:
            catalogue = self.adopt_newly_listed()
            slots = self.users.enrol(users)[user_index]
            positions = catalogue.positions(items)[item_index]
            listed = positions != NOT_LISTED
            sql.executemany(
                "INSERT INTO unlisted_ratings VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE"
                " SET rating = excluded.rating, private = private OR excluded.private",
                (
                    (
                        int(slots[cell]),
                        plain_id(items[item_index[cell]]),
                        float(values[cell]),
                        private,
                    )
                    for cell in np.flatnonzero(~listed)
                ),
            )
            self._merge(sql, slots[listed], positions[listed], values[listed], private)
        return int(np.count_nonzero(~listed))

    def remove(self, user: str, item: str) -> None:
        with self._database.transaction() as sql:
            (position,) = self.adopt_newly_listed().positions([item])
            slot = self.users.slot_of(user)
            statement = "DELETE FROM unlisted_ratings WHERE slot = ? AND item = ?"
            if not sql.execute(statement, [slot, plain_id(item)]).rowcount:
                slots = np.array([slot])
                rows = self.rows(slots)
                if position not in rows.items:
                    raise NotFound(f"{user!r} has not rated {item!r}")
                self._write(sql, slots, rows.where(rows.items != position))
                self._set_private(sql, slot, self._private(sql, slot) - {position})
                _tell(self._change_listeners, slots)
        self._database.purge_log()

    def forget(self, user: str) -> None:
        with self._database.transaction() as sql:
            slot = self.users.slot_of(user)
            sql.execute("DELETE FROM ratings WHERE slot = ?", [slot])
            sql.execute("DELETE FROM unlisted_ratings WHERE slot = ?", [slot])
            self.users.erase_id(slot)
            _tell(self._forget_listeners, np.array([slot]))
        self._database.purge_log()

    def adopt_newly_listed(self) -> Catalogue:
        """Make ratings count whose items have entered the catalogue, and give that catalogue."""
        with self._database.transaction() as sql:
            catalogue = self._directory.catalogue
            if catalogue.version == self._adopted_version:
                return catalogue
            waiting = sql.execute("SELECT * FROM unlisted_ratings ORDER BY private").fetchall()
            for private, group in groupby(waiting, key=lambda row: row[3]):
                slots, items, values, _ = zip(*group, strict=True)
                positions = catalogue.positions(items)
                listed = np.flatnonzero(positions != NOT_LISTED)
                sql.executemany(
                    "DELETE FROM unlisted_ratings WHERE slot = ? AND item = ?",
                    ((slots[cell], items[cell]) for cell in listed),
                )
                adopted = np.array(slots)[listed], positions[listed], np.array(values)[listed]
                self._merge(sql, *adopted, private)
            self._database.after_commit(
                lambda: setattr(self, "_adopted_version", catalogue.version)
            )
            return catalogue

    def _merge(
        self, sql: sqlite3.Connection, slots: Ints, items: Ints, values: Floats, private: bool
    ) -> None:
        if not len(slots):
            return
        touched, row_of_cell = np.unique(slots, return_inverse=True)
        old = self.rows(touched)
        merged = Rows.from_cells(
            np.concatenate((old.row_of_cell, row_of_cell)),
            np.concatenate((old.items, items)),
            np.concatenate((old.values, values)),
            len(touched),
            old.item_count,
        )
        self._write(sql, touched, merged)
        for slot in touched.tolist() if private else ():
            self._set_private(sql, slot, self._private(sql, slot).union(items[slots == slot]))
        _tell(self._change_listeners, touched)

    def _write(self, sql: sqlite3.Connection, slots: Ints, rows: Rows) -> None:
        cells = map(rows.row, range(len(rows)))
        sql.executemany(
            "INSERT INTO ratings (slot, items, ratings) VALUES (?, ?, ?)"
            " ON CONFLICT DO UPDATE SET items = excluded.items, ratings = excluded.ratings",
            (
                (slot, items.astype("<i4").tobytes(), values.astype("<f4").tobytes())
                for slot, (items, values) in zip(slots.tolist(), cells, strict=True)
            ),
        )

    def _private(self, sql: sqlite3.Connection, slot: int) -> set[int]:
        found = sql.execute("SELECT private FROM ratings WHERE slot = ?", [slot]).fetchone()
        return set(np.frombuffer(found[0], "<i4").tolist()) if found else set()

    def _set_private(self, sql: sqlite3.Connection, slot: int, items: set[int]) -> None:
        content = np.array(sorted(items), "<i4").tobytes()
        sql.execute("UPDATE ratings SET private = ? WHERE slot = ?", [content, slot])


def _tell(listeners: list[Listener], slots: Ints) -> None:
    for listener in listeners:
        listener(slots)
