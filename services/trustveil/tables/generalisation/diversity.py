"""Whether a class gives its members' secret away: l-diversity, t-closeness, one minority value.

The tests are those of Machanavajjhala and others (2007, distinct l-diversity) and of Li, Li and
Venkatasubramanian (2007, with all values equally far apart). They are made on the true values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.tables.batch import Batch
from trustveil.tables.cells import decode_dictionary, number_values
from trustveil.tables.generalisation.rungs import rung_for
from trustveil.tables.generalisation.stored import Arrays, narrowed
from trustveil.tables.levels import Level
from trustveil.tables.policy import Policy

Counts: TypeAlias = "csr_array[Any]"
"""Classes x values of all the sensitive columns: how many rows of each class have each."""


class Demand(NamedTuple):
    """What a level asks of its classes."""

    rung: int
    l: int  # noqa: E741
    t: float

    @classmethod
    def of(cls, level: Level) -> Self:
        return cls(rung_for(level.k), level.l, level.t)

    def is_within(self, other: "Demand") -> bool:
        return self.rung <= other.rung and self.l <= other.l and self.t >= other.t


@dataclass(frozen=True, eq=False)
class SensitiveValues:
    """A batch's sensitive columns, with the values of them all numbered in one sequence."""

    values: Ints
    """Columns x rows."""
    column_of: Ints
    shares: Floats
    """Of each value in the batch."""
    minority: Bools
    """The values, other than an empty cell, that under half of the table's first rows have."""
    varied: Bools
    """The columns that are not constant in the table's first rows; l asks nothing of the rest."""
    erased: Bools
    """Rows that were overwritten. Their classes are in no copy."""

    @classmethod
    def of(cls, names: Sequence[str], rows: pa.Table, first: pa.Table) -> Self:
        codes, sizes, minority, varied = [], [0], [], []
        for name in names:
            values, own = number_values(rows[name])
            known, usual = (values, own) if first is rows else number_values(first[name])
            majority = known.filter(pa.array(2 * np.bincount(usual) >= len(first)))
            minority.append(
                pc.and_not(
                    values.is_valid(),
                    pc.is_in(decode_dictionary(values), decode_dictionary(majority)),
                )
            )
            varied.append(len(known) > 1)
            codes.append(own + sum(sizes))
            sizes.append(len(values))
        numbered = np.stack(codes)
        return cls(
            values=narrowed(numbered),
            column_of=np.repeat(np.arange(len(names)), sizes[1:]),
            shares=np.bincount(numbered.ravel()) / len(rows),
            minority=np.concatenate(minority),
            varied=np.array(varied),
            erased=np.zeros(len(rows), bool),
        )

    def to_arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def diversity(self) -> NDArray[np.int64]:
        """The highest l that each column allows."""
        return np.where(self.varied, np.bincount(self.column_of), np.iinfo(np.int32).max)

    def count(self, class_of_row: Ints) -> Counts:
        places = np.tile(class_of_row, len(self.values)), self.values.ravel()
        shape = int(class_of_row.max()) + 1, len(self.shares)
        return csr_array((np.ones(self.values.size, np.int32), places), shape)

    def meets(self, class_of_row: Ints, demand: Demand) -> Bools:
        meets: Bools = self.shortfall(self.count(class_of_row), demand) == 0
        return meets

    def shortfall(self, counts: Counts, demand: Demand) -> Floats:
        """Zero for a class that passes, and otherwise how far it is from that, times its rows."""
        sizes, classes, shares = self._entries(counts)
        shortfall = np.zeros(len(sizes))
        if demand.rung > 1:
            uniform = (shares == 1) & self.minority[counts.indices]
            shortfall += np.bincount(classes, uniform, len(sizes))
        if demand.l > 1:
            distinct = self._by_column(counts, classes, np.ones(len(classes)))
            shortfall += (demand.l - distinct).clip(min=0) @ self.varied
        if demand.t < 1:
            # The margin keeps a class on the safe side of anybody else's rounding.
            excess = self._distances(counts, classes, shares) - demand.t * (1 - 1e-9)
            shortfall += excess.clip(min=0).sum(axis=1)
        return shortfall * sizes

    def nearness(self, counts: Counts, demand: Demand) -> Floats:
        """How much each class looks like one that fails, from 0 to 1."""
        sizes, classes, shares = self._entries(counts)
        telling = self.minority | (self.varied[self.column_of] & (demand.l > 1))
        nearness = np.zeros(len(sizes))
        np.maximum.at(nearness, classes, shares * telling[counts.indices])
        if demand.t < 1:
            distances = self._distances(counts, classes, shares).max(axis=1)
            nearness = np.maximum(nearness, distances / demand.t)
        return nearness.clip(max=1)

    def _entries(self, counts: Counts) -> tuple[Floats, Ints, Floats]:
        """Each class's rows; and for each count that is not zero, its class and its share there."""
        classes = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        sizes = np.bincount(classes, counts.data, counts.shape[0]) / len(self.values)
        return sizes, classes, counts.data / sizes[classes]

    def _distances(self, counts: Counts, classes: Ints, shares: Floats) -> Floats:
        """The total variation distance of each class from the batch, in each column."""
        above = shares - self.shares[counts.indices]
        return self._by_column(counts, classes, above.clip(min=0))

    def _by_column(self, counts: Counts, classes: Ints, terms: Floats) -> Floats:
        shape = counts.shape[0], len(self.values)
        cells = classes * shape[1] + self.column_of[counts.indices]
        return np.asarray(np.bincount(cells, terms, shape[0] * shape[1]), float).reshape(shape)


def sensitive_values(policy: Policy, batch: Batch, first: Batch) -> SensitiveValues:
    """As they were stored, since an erasure overwrites rows; or else as the rows give them."""
    if "sensitive" in batch.parts:
        return SensitiveValues(**batch.arrays("sensitive"))
    return SensitiveValues.of(policy.sensitive, batch.truth, first.truth)
