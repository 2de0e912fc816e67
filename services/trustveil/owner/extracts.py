"""Turns a full new extract, or the keys of people to erase, into a change to a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trustveil.arrays.rows import Bools, Ints
from trustveil.errors import InvalidInput, NotFound, NotReady, listed
from trustveil.owner.store import StoredTable, TableContents
from trustveil.privacy.randomness import secure_generator
from trustveil.tables.editions import KeyedRows, RowKeys, compare, decoded, without_identifiers
from trustveil.tables.hashing import HashedRows, Hashes, hash_cells, hash_texts
from trustveil.tables.policy import Policy


def require_key(table: StoredTable) -> None:
    if not table.has_keys:
        cause = "was added by Trustveil 0.1.0, which did not record whose each row is"
    elif not (table.policy.key or table.policy.person):
        cause = "has no `key` in its policy, so its rows cannot be recognised"
    else:
        return
    raise NotReady(f"{table.name} {cause}", "add-with-key" + "-again" * table.released)


def key_notes(policy: Policy) -> list[str]:
    if policy.key or policy.person:
        return []
    return [
        "The policy has no `key`, so this table cannot be refreshed and nobody can be erased from "
        "it. Until a copy is fetched, you can add it again with one."
    ]


def keyed(rows: HashedRows) -> KeyedRows:
    return KeyedRows(without_identifiers(rows), RowKeys.of(rows, secure_generator()))


def not_erased(rows: HashedRows, erased: Hashes) -> HashedRows:
    name = rows.policy.person or rows.policy.key
    if name is None or not len(erased):
        return rows
    return rows.take(np.flatnonzero(~np.isin(rows.identifiers[name], erased)))


class Comparison:
    """An extract against a table. Masks go with `TableContents.keys`."""

    def __init__(self, contents: TableContents, extract: HashedRows) -> None:
        self._contents, self._extract = contents, extract
        policy, stored = extract.policy, contents.keys
        keys = RowKeys.of(extract, secure_generator())
        found = compare(
            stored,
            keys,
            policy.key in (None, policy.person) and policy.person is not None,
            self._stored_cells,
            extract.cells,
        )
        kept = np.flatnonzero((found.source >= 0) & ~stored.absent)
        was, now = stored.take(kept), keys.take(found.source[kept])
        self.reassigned = np.zeros(len(stored), bool)
        """Rows that are now someone else's, whose erasure would not find them where they are."""
        self.reassigned[kept] = was.person != now.person if policy.person else was.key != now.key
        self.source, self.changed = found.source, found.changed | self.reassigned
        self.added = found.added
        self.gone: Bools = (found.source < 0) & ~stored.absent
        self.returning: Bools = (found.source >= 0) & stored.absent

    @cached_property
    def correctable(self) -> Bools:
        """The changed rows that nobody has fetched, and that can so take their new cells."""
        batches = self._contents.batches
        is_open = [not any(stored.released for stored in batches)]
        is_open += [not stored.released for stored in batches[1:]]
        sizes = [stored.size for stored in batches]
        unfetched: Bools = np.repeat([*is_open, True], [*sizes, self._contents.table.waiting])
        return self.changed & unfetched

    def count_changed_cells(self, rows: Bools) -> dict[str, int]:
        if not len(old := np.flatnonzero(rows)):
            return {}
        counts = (self._stored_cells(old) != self._extract.cells(self.source[old])).sum(axis=0)
        named = zip(self._extract.content_columns, counts.tolist(), strict=True)
        return {name: count for name, count in named if count}

    def _stored_cells(self, rows: Ints) -> Hashes:
        """`rows` ascend."""
        contents, names, start, found = self._contents, self._extract.content_columns, 0, []
        tables = [stored.batch.truth for stored in contents.batches]
        for table in tables + ([contents.waiting.table] if contents.waiting else []):
            own = rows[(rows >= start) & (rows < start + len(table))] - start
            found.append(hash_cells(decoded(table.select(names).take(own)), self._extract.secret))
            start += len(table)
        return np.concatenate(found)


@dataclass(frozen=True)
class ErasureRequest:
    keys: Sequence[str]
    column: str = ""
    """The policy's key or its person column; empty for whichever holds the values."""
    allow_unknown: bool = False


def find_people(
    contents: TableContents, request: ErasureRequest, erased: Hashes, secret: bytes
) -> Hashes:
    """The hashes of the people whom these keys name, whether they are still present or not."""
    table, stored, policy = contents.table, contents.keys, contents.table.policy
    person = policy.person or policy.key
    columns = list(dict.fromkeys(filter(None, (person, policy.key))))
    if request.column not in ("", *columns):
        raise InvalidInput(f"people are erased from {table.name} by {listed(columns)} only")
    texts = [key.strip() for key in request.keys]
    if not texts or "" in texts:
        raise InvalidInput("name at least one person to erase, and no empty key")
    hashes, nobody = hash_texts(texts, secret), np.zeros(len(texts), bool)
    is_person = is_key = nobody
    if request.column in ("", person):
        is_person = np.isin(hashes, stored.person) | np.isin(hashes, erased)
    if len(columns) > 1 and request.column != person:
        is_key = np.isin(hashes, stored.key)
    if both := [text for text, is_both in zip(texts, is_person & is_key, strict=True) if is_both]:
        raise InvalidInput(
            f"{listed(both)} is a value of both {listed(columns)}, so nobody was erased",
            "erase-column",
        )
    unknown = ~(is_person | is_key)
    if unknown.any() and not request.allow_unknown:
        strangers = [text for text, is_unknown in zip(texts, unknown, strict=True) if is_unknown]
        raise NotFound(
            f"{table.name} has no row of {listed(strangers)}, so nobody was erased", "erase-unknown"
        )
    # Rows that name no person count as one person's, and so are erased together.
    by_key = stored.person[np.isin(stored.key, hashes[is_key])]
    may_be_person = ~is_key & (request.column in ("", person))
    return np.union1d(hashes[may_be_person], by_key)
