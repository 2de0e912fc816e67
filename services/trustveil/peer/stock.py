"""What a peer stores about items: its member's stock and aliases, and codes for unlisted items."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from trustveil.arrays.rows import Ints
from trustveil.common.ids import check_ids, plain_id
from trustveil.errors import InvalidInput, LimitExceeded
from trustveil.network.catalogue import MAX_ITEMS, NOT_LISTED, Catalogue
from trustveil.network.directory import Directory
from trustveil.peer.items import ItemIndex, Stock, StockItem
from trustveil.storage.database import Database

_SCHEMA = """
-- An item keeps its row when it is no longer offered, since histories still name it.
CREATE TABLE stock (
    id TEXT PRIMARY KEY,
    title TEXT NOT NULL,
    attributes TEXT NOT NULL,
    offered INTEGER NOT NULL
);
CREATE TABLE aliases (alias TEXT PRIMARY KEY, item TEXT NOT NULL);
-- The code of an item that the catalogue does not list is minus its number. Unless it is stocked,
-- its row goes with its last entry, since an id that only one user gave tells of that user.
CREATE TABLE unlisted_items (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    entries INTEGER NOT NULL DEFAULT 0
)
"""
_NOT_STOCKED = "id NOT IN (SELECT id FROM stock)"


class StockStore:
    """Changes go through `InteractionStore`, which keeps the histories in step with them."""

    def __init__(self, database: Database, directory: Directory) -> None:
        self._database = database
        self._directory = directory
        database.migrate("stock", [_SCHEMA])
        self._stock = self._read()
        self._index = ItemIndex(directory.catalogue, self._stock)

    @property
    def index(self) -> ItemIndex:
        index, catalogue, stock = self._index, self._directory.catalogue, self._stock
        if index.catalogue is not catalogue or index.stock is not stock:
            index = self._index = ItemIndex(catalogue, stock)
        return index

    def replace(self, items: Sequence[StockItem], aliases: Mapping[str, str]) -> ItemIndex:
        """Offer these items and no others or, given none, every item. Gives the index to be.

        Details and aliases that were given earlier stay unless they are given anew.
        """
        check_ids("item", [*(item.id for item in items), *aliases])
        given = {plain_id(alias): plain_id(item) for alias, item in aliases.items()}
        with self._database.transaction() as sql:
            catalogue = self._directory.catalogue
            held = {item.id: replace(item, offered=False) for item in self._stock.items}
            all_aliases = _merged_aliases(self._stock.aliases, given, catalogue)
            targets = set(given.values())
            for item in items:
                name = plain_id(item.id)
                name = name if name in targets else all_aliases.get(name, name)
                old = held.get(name, item)
                details = item.title or old.title, {**old.attributes, **item.attributes}
                held[name] = StockItem(name, *details)
            own = _unlisted(list(held), catalogue)
            for name in own.intersection(all_aliases):
                del held[name]
            if len(own) > MAX_ITEMS:
                raise LimitExceeded(f"a member has at most {MAX_ITEMS:,} items of its own")
            sql.executemany("DELETE FROM stock WHERE id = ?", zip(own.difference(held)))
            before = {item.id: item for item in self._stock.items}
            sql.executemany(
                "INSERT INTO stock VALUES (?1, ?2, ?3, ?4)"
                " ON CONFLICT DO UPDATE SET title = ?2, attributes = ?3, offered = ?4",
                (
                    (item.id, item.title, json.dumps(item.attributes), item.offered)
                    for item in held.values()
                    if item != before.get(item.id)
                ),
            )
            if all_aliases != self._stock.aliases:
                sql.execute("DELETE FROM aliases")
                sql.executemany("INSERT INTO aliases VALUES (?, ?)", all_aliases.items())
            self._unlisted_codes(sorted(own.intersection(held)))
            stock = self._read()
            self._database.after_commit(lambda: setattr(self, "_stock", stock))
        return ItemIndex(catalogue, stock)

    def codes(self, ids: Sequence[str], index: ItemIndex) -> Ints:
        """The code of each item that a caller named. An unlisted one is given a code if need be."""
        names = index.resolved(ids)
        codes = index.catalogue.positions(names)
        unlisted = np.flatnonzero(codes == NOT_LISTED)
        if len(unlisted):
            codes[unlisted] = self._unlisted_codes([names[at] for at in unlisted.tolist()])
        return codes

    def held_code(self, item: str, index: ItemIndex) -> int | None:
        """As `codes` for one item, but None where it has no code yet."""
        names = index.resolved([item])
        if (position := int(index.catalogue.positions(names)[0])) != NOT_LISTED:
            return position
        found = self._database.query("SELECT -number FROM unlisted_items WHERE id = ?", names)
        return found[0][0] if found else None

    def unlisted_ids(self, codes: Ints | None = None) -> dict[int, str]:
        """By code, the ids of these unlisted items, or of all."""
        statement = "SELECT -number, id FROM unlisted_items"
        if codes is None:
            return dict(self._database.query(statement))
        statement += " WHERE number IN (SELECT -value FROM json_each(?))"
        return dict(self._database.query(statement, [json.dumps(np.unique(codes).tolist())]))

    def recount(self, removed: Ints, added: Ints) -> None:
        """Note that entries with these item codes were deleted and stored."""
        codes = np.concatenate((removed[removed < 0], added[added < 0]))
        if not len(codes):
            return
        numbers, place = np.unique(-codes, return_inverse=True)
        signs = np.where(np.arange(len(codes)) < np.count_nonzero(removed < 0), -1, 1)
        changes = np.bincount(place, signs).astype(np.int64)
        with self._database.transaction() as sql:
            sql.executemany(
                "UPDATE unlisted_items SET entries = entries + ? WHERE number = ?",
                np.column_stack((changes, numbers))[changes != 0].tolist(),
            )
            sql.executemany(
                f"DELETE FROM unlisted_items WHERE number = ? AND entries = 0 AND {_NOT_STOCKED}",
                zip(numbers[changes < 0].tolist()),
            )

    def waiting_count(self) -> int:
        """The number of entries whose items are neither listed nor stocked."""
        statement = f"SELECT total(entries) FROM unlisted_items WHERE {_NOT_STOCKED}"
        return int(self._database.query(statement)[0][0])

    def _unlisted_codes(self, names: Sequence[str]) -> list[int]:
        asked = [json.dumps(names)]
        with self._database.transaction() as sql:
            sql.execute(
                "INSERT INTO unlisted_items (id) SELECT DISTINCT value FROM json_each(?)"
                " WHERE value NOT IN (SELECT id FROM unlisted_items)",
                asked,
            )
            found = dict(
                sql.execute(
                    "SELECT id, -number FROM unlisted_items"
                    " WHERE id IN (SELECT value FROM json_each(?))",
                    asked,
                )
            )
        return [found[name] for name in names]

    def _read(self) -> Stock:
        with self._database.snapshot() as sql:
            items = [
                StockItem(
                    name, title, {k: tuple(v) for k, v in json.loads(cells).items()}, bool(on)
                )
                for name, title, cells, on in sql.execute("SELECT * FROM stock ORDER BY rowid")
            ]
            return Stock(
                items,
                dict(sql.execute("SELECT alias, item FROM aliases ORDER BY rowid")),
                dict(sql.execute("SELECT id, -number FROM unlisted_items JOIN stock USING (id)")),
            )


def _unlisted(ids: list[str], catalogue: Catalogue) -> set[str]:
    return {ids[at] for at in np.flatnonzero(catalogue.positions(ids) == NOT_LISTED).tolist()}


def _merged_aliases(
    held: Mapping[str, str], given: Mapping[str, str], catalogue: Catalogue
) -> dict[str, str]:
    """An alias leads to its item in one step. One that is given for itself is dropped."""
    aliases = {alias: item for alias, item in {**held, **given}.items() if alias != item}
    own = _unlisted(list(set(aliases.values())), catalogue)
    if twice := sorted(own.intersection(given.values(), aliases)):
        raise InvalidInput(f"{twice[0]!r} cannot be both an item of its own and an alias")
    # An own item that has just become an alias takes its earlier aliases along.
    return {a: aliases.get(item, item) if item in own else item for a, item in aliases.items()}
