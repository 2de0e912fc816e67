"""Notices a second look at the same cells, which would give them a second, independent draw.

Each upload leaves fingerprints: sorted sets of keyed hashes of its identifiers, of its rows, and
of the single cells of a sample of its people. They outlive the data. Shared identifiers prove
nothing alone, since a table of visits shares them with its patients, and any two tables may be
numbered from 1. The cells must agree as well, and more often than strangers' cells would.

The guard is against accidents: whoever holds the secret can test a guess, and an edit evades it.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.lookup import among
from trustveil.arrays.rows import Bools
from trustveil.errors import listed
from trustveil.tables.hashing import HashedRows, Hashes, hash_texts, mix
from trustveil.tables.policy import ColumnRole

Fingerprints: TypeAlias = Mapping[str, Hashes]
"""Sorted hashes under each of `_KINDS`, and under the quoted names of identifier columns."""

_KINDS = _ROWS, _CONTENT, _CELLS, _COLUMNS, _UPLOADS = (
    "rows",
    "released",
    "cells",
    "columns",
    "uploads",
)
_VALUE_BITS = np.uint64(24)
"""A cell's fingerprint begins with its person's hash, so that it can be found and erased."""
_NEARLY_ALL, _MOST, _SOME = 0.9, 0.8, 0.01
_RARELY = 0.05
_FEWEST_IDENTITIES = 20
_SAMPLE, _SAMPLED_PEOPLE = 4096, 1024
_STRANGERS = 8
_EVIDENCE = 12
"""Minus the logarithm of the chance that unrelated rows would agree so often."""


@dataclass(frozen=True, eq=False)
class TableFingerprints:
    """All that one table's uploads have left, as a few runs that each hold several uploads."""

    runs: Sequence[Fingerprints]

    def of(self, kind: str) -> list[Hashes]:
        # Rows with no identifiers once left no separate hashes of their content.
        found = (run.get(kind, run.get(_ROWS) if kind == _CONTENT else None) for run in self.runs)
        return [hashes for hashes in found if hashes is not None and len(hashes)]

    @property
    def identifier_kinds(self) -> set[str]:
        return {kind for run in self.runs for kind in run if kind not in _KINDS}

    def holds(self, hashes: Any, *kinds: str) -> Bools:
        found = np.zeros(hashes.shape, bool)
        for run in (run for kind in kinds for run in self.of(kind)):
            found |= among(hashes, run)
        return found

    def has_cells_of(self, people: Hashes) -> Bools:
        found = np.zeros(len(people), bool)
        for run in self.of(_CELLS):
            nearest = np.searchsorted(run, _prefix(people)).clip(max=len(run) - 1)
            found |= _prefix(run[nearest]) == _prefix(people)
        return found


@dataclass(frozen=True, eq=False)
class Upload:
    """New rows, to be compared with earlier ones and then to leave fingerprints of their own."""

    rows: HashedRows
    earlier: TableFingerprints | None = None
    """Those of the table that they extend."""

    @cached_property
    def identities(self) -> dict[str, Hashes]:
        """Each row's hash in the columns that identify, and in all identifier columns together.

        Columns are also made identifiers just to drop them, and those identify nobody. Which
        columns do is judged on a table's first rows, since in a few rows any may look unique.
        """
        columns, policy = self.rows.identifiers, self.rows.policy
        found = {}

        def consider(names: list[str], hashes: Hashes, fewest: float) -> None:
            kind = listed(names)
            if self.earlier is not None:
                identifies = kind in self.earlier.identifier_kinds
            else:
                identifies = len(_distinct(hashes)) >= fewest
            if identifies:
                found[kind] = hashes

        for name, hashes in columns.items():
            filled = max(float(np.count_nonzero(hashes)), len(hashes) / 10)
            declared = name in (policy.person, policy.key) or name in policy.named(
                ColumnRole.PSEUDONYM
            )
            consider([name], hashes, 0 if declared else _NEARLY_ALL * filled)
        if len(columns) > 1 or (columns and not found):
            names = [name for name in policy.columns if name in columns]
            consider(names, np.sum([*columns.values()], 0, np.uint64), _FEWEST_IDENTITIES)
        return found

    @cached_property
    def fingerprints(self) -> Fingerprints:
        rows = self.rows
        prints = {kind: _distinct(hashes) for kind, hashes in self.identities.items()}
        prints[_ROWS] = np.sort(rows.complete)
        if rows.identifiers:
            prints[_CONTENT] = np.sort(rows.content)
        prints[_UPLOADS] = rows.complete.sum(keepdims=True)
        if self.identities:
            named = listed([rows.policy.person or rows.policy.key])
            kind = named if named in prints else max(self.identities, key=lambda k: len(prints[k]))
            people = self.identities[kind]
            sample = np.flatnonzero(np.isin(people, prints[kind][:_SAMPLED_PEOPLE]))
            sample = sample[np.argsort(people[sample], kind="stable")[: 4 * _SAMPLE]]
            prints[_CELLS] = _distinct(_cell_prints(people[sample], rows.cells(sample)).ravel())
        return prints | column_fingerprints(rows.content_columns, rows.secret)

    def count_new_people(self) -> int:
        """How many of these people their table has never held. A row with no key is one."""
        assert self.earlier is not None
        name = self.rows.policy.person or self.rows.policy.key
        if name is None:
            return len(self.rows)
        people = self.rows.identifiers[name]
        nameless = 0 if self.rows.policy.person else np.count_nonzero(people == 0)
        known = self.earlier.holds(_distinct(people), listed([name]))
        return int(nameless + np.count_nonzero(~known))

    def overlap_with_own_table(self, keys_are_new: bool = False) -> str | None:
        """How the rows repeat their table's, in words that hold no cell; None if they do not."""
        assert self.earlier is not None
        old, policy = self.earlier, self.rows.policy
        for kind, hashes in () if keys_are_new else self.identities.items():
            is_key = policy.key != policy.person and kind == listed([policy.key])
            shared = old.holds(hashes, kind)
            # More rows about the same people are what a table with a person column expects.
            if shared.any() and (is_key or policy.person is None):
                if is_key or not self._is_serial(kind):
                    return _sharing(hashes[shared], kind, "are also in")
                if how := self._repeated_cells(kind, shared, old):
                    return how
        if not keys_are_new and old.holds(self.fingerprints[_UPLOADS], _UPLOADS).any():
            return "these very rows are also in"
        return self._repeated_rows(old)

    def overlap_with(self, old: TableFingerprints) -> str | None:
        """The same for another table."""
        for kind, hashes in self.identities.items():
            shared = old.holds(hashes, *old.identifier_kinds)
            if shared.any() and (how := self._repeated_cells(kind, shared, old)):
                return how
        if old.holds(_thinned(self.fingerprints[_ROWS]), _ROWS).mean() >= _NEARLY_ALL:
            return "nearly all of these rows are also in"
        return self._repeated_rows(old)

    def _repeated_cells(self, kind: str, shared: Bools, old: TableFingerprints) -> str | None:
        """Whether the rows whose identifiers are `shared` repeat a column, under any name."""
        people, names = self.identities[kind], np.array(self.rows.content_columns)
        sampled = shared & old.has_cells_of(people)
        rows = _thinned(np.flatnonzero(sampled))
        agreeing, by_chance, filled = self._agreement(people[rows], rows, old)
        same = (agreeing >= _MOST) & (filled > 0)
        repeated = same & (filled * _divergence(agreeing, by_chance) >= _EVIDENCE)
        if len(rows) < _FEWEST_IDENTITIES and not self._may_coincide(kind, shared):
            # Too few to test. These identifiers are no coincidence, so trust the columns' names.
            hashed = hash_texts(map(str.casefold, names), self.rows.secret)
            alike = old.holds(hashed, _COLUMNS) | (not old.of(_COLUMNS))
            repeated |= alike & (same | (shared & ~sampled).any())
        if repeated.any():
            columns = listed(names[repeated].tolist(), 3)
            return _sharing(people[shared], kind, f"are also, with cells of {columns}, in")
        identical = shared & old.holds(self.rows.complete, _ROWS)
        if identical.any() and np.count_nonzero(shared) * _likeness(self.rows.content) < _SOME:
            return _sharing(people[identical], kind, "are also, with all their cells, in")
        return None

    def _agreement(self, people: Hashes, rows: Any, old: TableFingerprints) -> tuple[Any, Any, Any]:
        """For each column: the share of these people's cells that are known, the share that
        would be if they had other rows' cells, and how many cells that is.
        """

        def known(cells: Hashes, whose: Hashes) -> tuple[Any, Any]:
            hits = old.holds(_cell_prints(whose, cells), _CELLS) & (cells != 0)
            return hits.sum(axis=0), np.count_nonzero(cells, axis=0)

        hits, filled = known(self.rows.cells(rows), people)
        # The seed only spreads the comparison; nothing secret depends on it.
        others = np.random.default_rng(0).integers(len(self.rows), size=_STRANGERS * len(rows))
        lucky, tried = known(self.rows.cells(others), np.tile(people, _STRANGERS))
        return hits / np.maximum(filled, 1), (lucky + 1) / (tried + 2), filled

    def _repeated_rows(self, old: TableFingerprints) -> str | None:
        new = TableFingerprints([self.fingerprints])
        (share, chance, is_excess) = _repetition(new, old, _CONTENT)
        complete_share, _, is_complete_excess = _repetition(new, old, _ROWS)
        if is_excess and share >= _NEARLY_ALL:
            return "nearly all of these rows are also in"
        for run in old.runs:
            included, _, is_included = _repetition(TableFingerprints([run]), new, _CONTENT)
            if is_included and included >= _NEARLY_ALL:
                return "these rows include nearly all of an earlier batch of"
        # Where rows often look alike, a shift in the population could explain a small excess.
        if is_excess and self.rows.identifiers and is_complete_excess:
            return f"{complete_share:.0%} of these rows are also in"
        if is_excess and chance < _RARELY:
            return f"{share:.0%} of these rows are also in"
        return None

    def _may_coincide(self, kind: str, shared: Bools) -> bool:
        """Whether strangers might share these identifiers, as a few plain numbers often do."""
        are_few = int(shared.sum()) < min(_FEWEST_IDENTITIES, len(shared) / 2)
        return self._is_serial(kind) or (are_few and self._numbers(kind) is not None)

    def _is_serial(self, kind: str) -> bool:
        """Whether the identifiers merely number the rows or the people, from 0 or 1."""
        if all(listed([name]) != kind for name in self.rows.identifiers):
            single = self.identities.keys() - {kind}
            return bool(single) and all(map(self._is_serial, single))
        numbers = self._numbers(kind)
        return numbers is not None and numbers.min() <= 1 and numbers.max() <= 2 * len(numbers)

    def _numbers(self, kind: str) -> Any:
        """An identifier column's values, if they are all short whole numbers; else None."""
        for name in self.rows.identifiers:
            if listed([name]) == kind:
                texts: Any = self.rows.table[name].cast(pa.string()).unique().drop_null()
                if pc.all(pc.match_substring_regex(texts, r"^\d{1,9}$")).as_py():
                    return texts.cast(pa.int64()).to_numpy()
        return None


def column_fingerprints(names: Iterable[str], secret: bytes) -> dict[str, Hashes]:
    return {_COLUMNS: np.sort(hash_texts(map(str.casefold, names), secret))}


def size_of(run: Fingerprints) -> int:
    return len(run.get(_ROWS, ()))


def merge_runs(runs: Collection[Fingerprints]) -> Fingerprints:
    merged = {}
    for kind in {kind for run in runs for kind in run}:
        hashes = np.concatenate([np.zeros(0, np.uint64), *TableFingerprints([*runs]).of(kind)])
        # Repeated rows stay, since they tell how often strangers look alike.
        merged[kind] = np.sort(hashes) if kind in (_ROWS, _CONTENT) else _distinct(hashes)
    return merged


def without_rows(
    run: Fingerprints, people: Hashes, content: Hashes, complete: Hashes
) -> Fingerprints:
    """A run that holds nothing by which a guess at these rows' cells could be tested."""
    kept = dict(run)
    # An upload of one row has that row's hash.
    kinds = {_CELLS: people, _CONTENT: content, _ROWS: complete, _UPLOADS: complete}
    for kind, erased in kinds.items():
        if kind in run:
            hashes = run[kind]
            pair = (_prefix(hashes), _prefix(erased)) if kind == _CELLS else (hashes, erased)
            kept[kind] = hashes[~np.isin(*pair)]
    return kept


def _repetition(
    new: TableFingerprints, old: TableFingerprints, kind: str
) -> tuple[float, float, bool]:
    """The share of the new rows among the old, strangers' share, and whether the first is more."""
    if not new.of(kind) or not old.of(kind):
        return 0.0, 1.0, False
    rows = _thinned(new.of(kind)[0])
    share = float(old.holds(rows, kind).mean())
    if share < _SOME:
        return share, 1.0, False
    # A stranger's row matches about as often as one of the old rows has a twin (Good-Turing).
    others = np.sort(np.concatenate(old.of(kind)))
    same = others[1:] == others[:-1]
    twins = np.count_nonzero(np.append(same, False) | np.append(False, same))
    chance = (twins + 1) / (len(others) + 2)
    # Twins come in pairs, and their count is itself uncertain.
    trials = 1 / (1 / len(_distinct(rows)) + 2 * (share < 1) / len(others))
    is_plain = share == 1 and not twins and len(others) >= _FEWEST_IDENTITIES
    return share, chance, bool(is_plain or trials * _divergence(share, chance) >= _EVIDENCE)


def _likeness(rows: Hashes) -> float:
    """The chance that two of these rows are the same."""
    counts = np.unique(rows, return_counts=True)[1]
    return float(counts @ (counts - 1) + 1) / len(rows) ** 2


def _divergence(share: Any, chance: Any) -> Any:
    """The evidence, for each trial, that a share exceeds a chance (the Chernoff bound)."""
    share = np.clip(share, chance, 1 - 1e-12)
    return share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance))


def _cell_prints(people: Hashes, cells: Hashes) -> Hashes:
    """Rows x columns, and 0 for an empty cell."""
    values = mix(cells ^ people[:, None]) >> (np.uint64(64) - _VALUE_BITS)
    return np.where(cells == 0, np.uint64(0), _prefix(people)[:, None] | values)


def _prefix(hashes: Hashes) -> Hashes:
    return hashes >> _VALUE_BITS << _VALUE_BITS


def _sharing(identities: Hashes, kind: str, how: str) -> str:
    return f"{len(_distinct(identities)):,} of the identifiers in {kind} {how}"


def _thinned(values: Any) -> Any:
    return values[:: max(math.ceil(len(values) / _SAMPLE), 1)]


def _distinct(hashes: Hashes) -> Hashes:
    """Sorted, and without the 0 of an empty cell."""
    ascending = np.sort(hashes)
    is_new: Bools = ascending != np.append(np.uint64(0), ascending[:-1])
    return ascending[is_new]
