"""Sparse rows of values over the catalogue: true ratings, z-scores or disguised cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trustveil.errors import InvalidInput

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Scale:
    """The lowest and the highest rating."""

    low: float
    high: float

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def width(self) -> float:
        return self.high - self.low

    def excludes(self, ratings: Floats) -> Bools:
        """Which are outside it or not numbers, compared as float32, in which ratings are kept."""
        single = ratings.astype(np.float32, copy=False)
        return ~((single >= np.float32(self.low)) & (single <= np.float32(self.high)))

    def check(self, ratings: Floats) -> None:
        if np.isnan(ratings).any():
            raise InvalidInput("a rating is missing or not a number")
        if self.excludes(ratings).any():
            raise InvalidInput(f"a rating is outside the network's scale, {self}", "widen-scale")

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


@dataclass(frozen=True, eq=False)
class Rows:
    """Compressed sparse rows. Unlike in SciPy's, a stored zero is a cell like any other.

    Row r holds `items[starts[r]:starts[r + 1]]`, ascending, with the same slice of `values`.
    """

    starts: Ints
    items: Ints
    values: Floats
    item_count: int

    @classmethod
    def from_sizes(
        cls, sizes: ArrayLike, items: ArrayLike, values: ArrayLike, item_count: int
    ) -> Self:
        """Rows from cells that are already in row and item order."""
        starts = np.concatenate(([0], np.asarray(sizes).cumsum(dtype=np.int64)))
        return cls(starts, np.asarray(items, np.int32), np.asarray(values, np.float32), item_count)

    @classmethod
    def from_cells(
        cls, rows: Ints, items: Ints, values: Floats, row_count: int, item_count: int
    ) -> Self:
        """Rows from cells in any order. Of a cell given twice, the last wins."""
        keys = rows.astype(np.int64) * item_count + items
        order = np.argsort(keys, kind="stable")
        kept = order[np.diff(keys[order], append=-1) != 0]
        sizes = np.bincount(rows[kept], minlength=row_count)
        return cls.from_sizes(sizes, items[kept], values[kept], item_count)

    @classmethod
    def empty(cls, row_count: int, item_count: int) -> Self:
        return cls.from_sizes(np.zeros(row_count, np.int64), [], [], item_count)

    @classmethod
    def stack(cls, parts: Sequence["Rows"]) -> Self:
        """The rows of one or more parts, one below the other."""
        return cls.from_sizes(
            np.concatenate([part.sizes for part in parts]),
            np.concatenate([part.items for part in parts]),
            np.concatenate([part.values for part in parts]),
            max(part.item_count for part in parts),
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def sizes(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def row_of_cell(self) -> Ints:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    def row(self, index: int) -> tuple[Ints, Floats]:
        cells = slice(self.starts[index], self.starts[index + 1])
        return self.items[cells], self.values[cells]

    def take(self, indices: Ints) -> Self:
        """The given rows, in the given order."""
        sizes = self.sizes[indices]
        shifts = self.starts[indices] - (np.cumsum(sizes) - sizes)
        cells = np.repeat(shifts, sizes) + np.arange(sizes.sum())
        return self.from_sizes(sizes, self.items[cells], self.values[cells], self.item_count)

    def where(self, kept: Bools) -> Self:
        """The same rows with only the cells that `kept` marks."""
        sizes = np.bincount(self.row_of_cell[kept], minlength=len(self))
        return self.from_sizes(sizes, self.items[kept], self.values[kept], self.item_count)

    def with_values(self, values: ArrayLike) -> Self:
        return replace(self, values=np.asarray(values, np.float32))

    def row_sums(self, values: ArrayLike) -> Floats:
        """Add up one number a cell, row by row."""
        return np.bincount(self.row_of_cell, values, len(self)).astype(np.float64, copy=False)

    def item_sums(self, values: ArrayLike) -> Floats:
        """Add up one number a cell, item by item."""
        return np.bincount(self.items, values, self.item_count).astype(np.float64, copy=False)

    def item_sizes(self) -> Ints:
        return np.bincount(self.items, minlength=self.item_count)

    def means(self, default: float = 0.0) -> Floats:
        """Each row's mean, or `default` for an empty row."""
        means = self.row_sums(self.values) / np.maximum(self.sizes, 1)
        return np.where(self.sizes > 0, means, default)

    def deviations(self) -> Floats:
        """Each row's population standard deviation."""
        squares = (self.values - self.means()[self.row_of_cell]) ** 2
        return np.sqrt(self.row_sums(squares) / np.maximum(self.sizes, 1))

    def dense(self, fill: float = 0.0) -> Floats:
        """A rows x items array; for a block of rows, never for all of them."""
        block = np.full((len(self), self.item_count), fill, np.float32)
        block[self.row_of_cell, self.items] = self.values
        return block
