"""Columns that depend on each other, and the combinations of their values that may be shown.

If such columns were randomised one by one, their agreement would mark the true cells. So a group of
them is replaced as a whole, by a combination that several people really have.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from trustveil.arrays.rows import Floats, Ints
from trustveil.tables.generalisation.grouping import group, joint_keys
from trustveil.tables.generalisation.stored import Arrays

DEPENDENT = 0.5
_NEARLY_FIXED = 0.9
_MOST_MADE_RARE = 0.03
"""The share of rows whose combination may become too rare to show, unless it is nearly fixed."""
_CELLS_COMPARED = 30_000_000
_FEWEST_ROWS_COMPARED = 2000
_FEWEST_REPEATS = 10


@dataclass(frozen=True, eq=False)
class ColumnGroup:
    columns: list[int]
    combinations: Ints
    """Columns x combinations, each a code of that column's."""

    @classmethod
    def of(cls, columns: list[int], codes: Ints, people: Ints | None, fewest: int) -> Self:
        """With the combinations that at least `fewest` people have in `codes` (columns x rows)."""
        numbers, firsts = group(joint_keys(codes, codes.shape[1]))
        return cls(columns, codes[:, firsts[headcounts(numbers, people) >= fewest]])

    def __len__(self) -> int:
        return int(self.combinations.shape[1])

    def find(self, codes: Ints) -> Ints:
        """The place of each row's combination, or -1."""
        if not len(self):
            return np.full(codes.shape[1], -1)
        keys = joint_keys(np.hstack([self.combinations, codes]), len(self) + codes.shape[1])
        order = np.argsort(keys[: len(self)])
        places = order.take(np.searchsorted(keys[order], keys[len(self) :]), mode="clip")
        return np.where(keys[places] == keys[len(self) :], places, -1)

    @property
    def coarsest(self) -> int:
        """The column with the fewest values."""
        return self.columns[int(np.argmin([len(set(codes)) for codes in self.combinations]))]

    def alike(self, places: Ints, chances: Floats) -> Ints:
        """For each combination, one with the same coarsest value, picked by a number below 1."""
        values = self.combinations[self.columns.index(self.coarsest)]
        order = np.argsort(values, kind="stable")
        first, last = (np.searchsorted(values[order], values[places], s) for s in ("left", "right"))
        picked: Ints = order[first + (chances * (last - first)).astype(np.int64)]
        return picked

    def including(self, codes: Ints) -> Self:
        new = np.unique(codes[:, self.find(codes) < 0], axis=1)
        return type(self)(self.columns, np.hstack([self.combinations, new]))


def pack_groups(groups: Sequence[ColumnGroup]) -> dict[str, NDArray[Any]]:
    return {
        f"group_{at}": np.column_stack([each.columns, each.combinations]).astype(np.int32)
        for at, each in enumerate(groups)
    }


def unpack_groups(arrays: Arrays) -> list[ColumnGroup]:
    stored = (arrays[f"group_{at}"] for at in range(sum(n.startswith("group_") for n in arrays)))
    return [ColumnGroup(each[:, 0].tolist(), each[:, 1:]) for each in stored]


def headcounts(codes: Ints, people: Ints | None) -> Ints:
    """How many people have each code."""
    if people is not None:
        codes = codes[group(joint_keys((codes, people), len(codes)))[1]]
    return np.bincount(codes)


def dependence(one: Ints, other: Ints) -> float:
    """How well either column foretells the other, from 0 (no better than chance) to 1.

    It is Goodman and Kruskal's tau, with each row foretold by the other rows alone, so that a
    column of many rare values foretells nothing.
    """
    width = int(other.max()) + 1
    pairs, counts = np.unique(one.astype(np.int64) * width + other, return_counts=True)
    left, right = np.divmod(pairs, width)
    return max(_foretold(left, right, counts), _foretold(right, left, counts))


def dependent_pairs(columns: Sequence[Ints]) -> list[tuple[float, int, int]]:
    """The most dependent first. Rows are in random order, so of a large table the first do."""
    rows = max(2 * _CELLS_COMPARED // max(len(columns), 1) ** 2, _FEWEST_ROWS_COMPARED)
    found = [
        (dependence(columns[one][:rows], columns[other][:rows]), one, other)
        for one, other in combinations(range(len(columns)), 2)
    ]
    return sorted((pair for pair in found if pair[0] >= DEPENDENT), reverse=True)


def grouped(
    pairs: Iterable[tuple[float, int, int]], codes: Sequence[Ints], people: Ints | None, fewest: int
) -> list[list[int]]:
    """The columns in groups. A looser pair is left apart if joining it would hide many rows."""

    def rare_share(columns: list[int]) -> float:
        numbers = group(joint_keys((codes[at] for at in columns), len(codes[0])))[0]
        return float(np.mean(headcounts(numbers, people)[numbers] < fewest))

    groups = {at: [at] for at in range(len(codes))}
    for strength, one, other in pairs:
        if groups[one] is groups[other]:
            continue
        joined = sorted(groups[one] + groups[other])
        allowed = _MOST_MADE_RARE + (max(rare_share([at]) for at in (one, other)))
        if strength >= _NEARLY_FIXED or rare_share(joined) <= allowed:
            groups |= dict.fromkeys(joined, joined)
    return [columns for at, columns in groups.items() if columns[0] == at]


def _foretold(known: Ints, sought: Ints, counts: Ints) -> float:
    totals = np.bincount(known, counts)[known]
    repeated = totals > 1
    sought, counts, totals = sought[repeated], counts[repeated], totals[repeated]
    rows = counts.sum()
    if rows < _FEWEST_REPEATS:
        return 0.0
    overall = np.bincount(sought, counts)
    by_chance = overall @ (overall - 1) / (rows * (rows - 1))
    agreeing = counts @ ((counts - 1) / (totals - 1)) / rows
    return float((agreeing - by_chance) / (1 - by_chance)) if by_chance < 1 else 0.0
