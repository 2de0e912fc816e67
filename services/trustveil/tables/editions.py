"""What changes from one edition of a table to the next, so that editions are safe to compare (R20).

Copies can be matched row by row through their noisy values. A row that vanished or changed alone
would show whose it was, and a row that came back would show who did not. So a released cell never
changes, and a row that must go takes its *departure group* with it, for good. That is the row's
class at each level or, where a class is large and all its quasi cells are alike, a part of it.

A person's rows can be linked too, by the values that they repeat, so the groups that left with one
person could be intersected. A person therefore leaves with an *anonymity set*: everyone in the
group of one of their rows. All the rows of those people go, each with its own group.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa

from trustveil.arrays.rows import Bools, Ints
from trustveil.tables.hashing import HashedRows, Hashes, mix
from trustveil.tables.policy import FEWEST_PEOPLE, ColumnRole, Policy

CellsOf: TypeAlias = Callable[[Ints], Hashes]
"""The hashes of some rows' cells, as rows x columns."""


@dataclass(frozen=True, eq=False)
class RowKeys:
    """All that an owner keeps of whose each row is. Each field has a value for each row."""

    key: Hashes
    person: Hashes
    """The key again where the policy names no person, and a random number where there is none."""
    content: Hashes
    complete: Hashes
    absent: Bools
    """Erased, or gone from an extract. Only the row's place is left."""
    representative: Bools
    """Absent, and the row whose departure group is its person's anonymity set."""

    @classmethod
    def of(cls, rows: HashedRows, rng: np.random.Generator) -> Self:
        policy, nobody = rows.policy, np.zeros(len(rows), np.uint64)
        key = rows.identifiers.get(policy.key or policy.person or "", nobody)
        if policy.person:
            person = rows.identifiers[policy.person]
        else:
            person = np.where(key == 0, rng.integers(2**64, size=len(rows), dtype=np.uint64), key)
        return cls(key, person, rows.content, rows.complete, *np.zeros((2, len(rows)), bool))

    @classmethod
    def unknown(cls, people: Hashes) -> Self:
        """For rows that were stored without keys."""
        zeros = np.zeros(len(people), np.uint64)
        return cls(zeros, people, zeros, zeros, *np.zeros((2, len(people)), bool))

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        return cls(**{name: table[name].to_numpy() for name in table.column_names})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        parts = [cls.unknown(np.zeros(0, np.uint64)), *parts]
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.key)

    def to_table(self) -> pa.Table:
        return pa.table({field.name: getattr(self, field.name) for field in fields(self)})

    def take(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def without(self, leaving: Bools, erased: Bools) -> Self:
        """A row that is merely gone keeps its hashes, so that it is known if it comes back."""
        content, complete = (
            np.where(erased, 0, hashes) for hashes in (self.content, self.complete)
        )
        return replace(self, content=content, complete=complete, absent=self.absent | leaving)

    def with_representatives(self, left: Bools) -> Self:
        """Marks one of the rows that have just `left`, of each person who lost several or all.

        A secret hash chooses it. Anyone in its group might therefore have been the cause, and the
        same rows would have gone.
        """
        rows = np.flatnonzero(left)
        rows = rows[np.argsort(mix(self.take(rows).versions))]
        people, firsts, counts = np.unique(self.person[rows], return_index=True, return_counts=True)
        marked = self.representative.copy()
        marked[rows[firsts[(counts > 1) | ~np.isin(people, self.person[~self.absent])]]] = True
        return replace(self, representative=marked)

    @property
    def versions(self) -> Hashes:
        """Tells apart the rows of one key, and one row before and after a correction."""
        return mix(self.key.copy()) + self.content


@dataclass(frozen=True, eq=False)
class KeyedRows:
    """Rows with hashes in place of their identifiers, as they are stored until they are a batch."""

    table: pa.Table
    keys: RowKeys

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        tables = [part.table for part in parts if len(part)] or [parts[0].table]
        if len(tables) > 1:
            names = tables[0].column_names
            tables = [pa.table([_joined(name, tables) for name in names], names)]
        return cls(tables[0], RowKeys.joined([part.keys for part in parts]))

    @classmethod
    def of_batch(cls, truth: pa.Table, keys: RowKeys, policy: Policy) -> Self:
        """A batch's rows again, of which another batch can be made."""
        columns = dict(zip(truth.column_names, decoded(truth).columns, strict=True))
        hashes = {policy.key: keys.key, policy.person: keys.person}
        for name in policy.named(ColumnRole.IDENTIFIER):
            columns[name] = _hash_column(hashes.get(name), len(keys))
        return cls(pa.table(columns), keys)

    def __len__(self) -> int:
        return len(self.keys)

    def where(self, kept: Bools) -> Self:
        return type(self)(decoded(self.table.filter(pa.array(kept))), self.keys.take(kept))


def decoded(table: pa.Table) -> pa.Table:
    """Without dictionaries, which would keep the values of rows that have been left out."""
    kinds = [(field.name, getattr(field.type, "value_type", field.type)) for field in table.schema]
    return table.cast(pa.schema(kinds))


def without_identifiers(rows: HashedRows) -> pa.Table:
    """The key, the person and the pseudonyms as hashes, and other identifiers as empty cells."""
    policy = rows.policy
    columns: dict[str, Any] = {name: rows.table[name] for name in rows.table.column_names}
    for name in policy.named(ColumnRole.IDENTIFIER):
        columns[name] = _hash_column(None, len(rows))
    for name in filter(None, (policy.key, policy.person, *policy.named(ColumnRole.PSEUDONYM))):
        columns[name] = _hash_column(rows.identifiers[name], len(rows))
    return pa.table(columns)


@dataclass(frozen=True, eq=False)
class RowMatches:
    """An extract against the stored rows. `source` and `changed` have a value for each of those."""

    source: Ints
    """The row of the extract that it is, or -1."""
    changed: Bools
    added: Ints
    """The rows of the extract that are none of the stored ones."""


def compare(
    stored: RowKeys, extract: RowKeys, keys_repeat: bool, stored_cells: CellsOf, new_cells: CellsOf
) -> RowMatches:
    """Recognise rows by their key and content, and then the corrected ones by their key alone.

    Where keys repeat, a corrected row is taken to be the one of its key that is most like it. A
    new row may so pass for a correction, which gives nothing away; the reverse would.
    """
    source = np.full(len(stored), -1)
    unmatched = np.ones(len(extract), bool)

    def match(old: Ints, new: Ints) -> None:
        source[old], unmatched[new] = new, False

    present_first = np.argsort(stored.absent, kind="stable")
    old, new = _pair(stored.versions[present_first], extract.versions)
    match(present_first[old], new)
    identical = source >= 0

    old, new = np.flatnonzero(~identical & ~stored.absent), np.flatnonzero(unmatched)
    old = old[np.isin(stored.key[old], extract.key[new])]
    new = new[np.isin(extract.key[new], stored.key[old])]
    if len(old):
        mine, theirs = _most_alike(
            stored.key[old], stored_cells(old), extract.key[new], new_cells(new)
        )
        match(old[mine], new[theirs])
    if not keys_repeat:
        old = np.flatnonzero((source < 0) & stored.absent & (stored.key != 0))
        new = np.flatnonzero(unmatched)
        mine, theirs = _pair(stored.key[old], extract.key[new])
        match(old[mine], new[theirs])
    # A row whose key alone has changed would otherwise get a second draw of the same cells.
    if unmatched.any() and (source < 0).any():
        old = np.flatnonzero((source < 0) & (stored.content != 0) & _is_single(stored.content))
        new = np.flatnonzero(unmatched & _is_single(extract.content))
        mine, theirs = _pair(stored.content[old], extract.content[new])
        if 2 * len(mine) < len(stored):  # New keys for most rows are the overlap guard's to refuse.
            match(old[mine], new[theirs])
    changed = (source >= 0) & ~identical & ~stored.absent
    return RowMatches(source, changed, np.flatnonzero(unmatched))


def departure_groups(
    classes: Ints,
    finest: Ints,
    people: Hashes,
    divisible: Bools,
    k: int,
    is_sound: Callable[[Ints], Bools],
) -> Ints:
    """Each row's group at one level, given its class there and at the finest rung of the ladder.

    The people of each finest class are ranked by their secret hashes, so that the same people stay
    together from batch to batch. A class whose rows are all `divisible` is halved by those ranks,
    again and again, for as long as each part of each finest class has k people and `is_sound`
    holds for every row. Of any two levels' parts one therefore contains the other, and joined
    copies show no smaller group.
    """
    numbers = np.unique(people, return_inverse=True)[1]
    _, firsts, pair_of_row = np.unique(
        finest.astype(np.int64) * len(numbers) + numbers, return_index=True, return_inverse=True
    )
    ranks, sizes = _occurrences(finest[firsts])[pair_of_row], np.bincount(finest[firsts])[finest]
    room = sizes // max(k, FEWEST_PEOPLE) * divisible
    halvings = np.full(classes.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(halvings, classes, np.log2(np.maximum(room, 1)).astype(np.int64))
    while True:
        parts = (ranks << halvings[classes]) // sizes
        groups = np.unique(parts * len(halvings) + classes, return_inverse=True)[1]
        too_fine = (halvings[classes] > 0) & ~is_sound(groups)
        if not too_fine.any():
            return groups
        halvings[np.unique(classes[too_fine])] -= 1


def departed(groups: Ints, absent: Bools) -> Bools:
    """The rows that a level no longer has."""
    return np.isin(groups, groups[absent])


def is_uniform(classes: Ints, values: Hashes) -> Bools:
    """For each row, whether all the rows of its class have one value."""
    any_one = np.zeros(classes.max() + 1, np.uint64)
    any_one[classes] = values
    return ~np.isin(classes, classes[values != any_one[classes]])


def _hash_column(hashes: Hashes | None, rows: int) -> Any:
    return pa.nulls(rows) if hashes is None else pa.array(hashes, mask=hashes == 0)


def _joined(name: str, tables: Sequence[pa.Table]) -> Any:
    """One file's codes may all have been numbers, and another's not. Then all become text."""
    columns = [decoded(table.select([name])) for table in tables]
    filled = [column for column in columns if column[name].null_count < len(column)] or columns
    try:
        schema = pa.unify_schemas([one.schema for one in filled], promote_options="permissive")
    except pa.ArrowTypeError:
        schema = pa.schema({name: pa.string()})
    return pa.concat_tables([column.cast(schema) for column in columns])[name]


def _occurrences(values: Hashes | Ints) -> Ints:
    """For each value, how often it has come before."""
    order = np.argsort(values, kind="stable")
    ascending = values[order]
    counts = np.empty(len(values), np.int64)
    counts[order] = np.arange(len(values)) - np.searchsorted(ascending, ascending)
    return counts


def _is_single(values: Hashes) -> Bools:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    single: Bools = counts[places] == 1
    return single


def _pair(old: Hashes, new: Hashes) -> tuple[Ints, Ints]:
    """Positions of equal values: the first of each with the first, the second with the second."""
    mine, theirs = (mix(side.copy()) + _occurrences(side).astype(np.uint64) for side in (old, new))
    _, at_old, at_new = np.intersect1d(mine, theirs, assume_unique=True, return_indices=True)
    return at_old, at_new


def _most_alike(
    old_keys: Hashes, old_cells: Hashes, new_keys: Hashes, new_cells: Hashes
) -> tuple[Ints, Ints]:
    """Positions of rows with equal keys, paired so that those which share most cells go first."""
    sides = old_keys, new_keys
    repeated = np.unique(np.concatenate([keys[_occurrences(keys) > 0] for keys in sides]))
    singles = [np.flatnonzero(~np.isin(keys, repeated)) for keys in sides]
    at_old, at_new = _pair(old_keys[singles[0]], new_keys[singles[1]])
    pairs = [np.column_stack([singles[0][at_old], singles[1][at_new]])]
    for old, new in zip(*(_rows_of_each(repeated, keys) for keys in sides), strict=True):
        for least in range(old_cells.shape[1], -1, -1):
            for row in old if len(new) else ():
                shared = (new_cells[new] == old_cells[row]).sum(axis=1)
                if len(new) and shared.max() >= least:
                    pairs.append(np.array([[row, new[shared.argmax()]]]))
                    old, new = old[old != row], np.delete(new, shared.argmax())
    at_old, at_new = np.concatenate(pairs).T
    return at_old, at_new


def _rows_of_each(wanted: Hashes, keys: Hashes) -> list[Ints]:
    order = np.argsort(keys, kind="stable")
    ends = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
    return [order[start:stop] for start, stop in zip(*ends, strict=True)]
