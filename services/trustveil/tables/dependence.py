"""How numeric columns move together. Noise must follow suit, or it can be filtered out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from trustveil.arrays.rows import Floats
from trustveil.tables.resolution import Doubles

_EXACT = 1e-10
_WEAK = 0.3
_PART_OF_DIRECTION = 1e-4
_UNCOVERED = 30
"""How many times its frozen spread a direction may take on before its noise counts as absent."""
_CELLS_AT_ONCE = 2**17
_FEWEST_ROWS_AT_ONCE = 2**12


@dataclass(frozen=True, eq=False)
class Standardised:
    """Columns less their means and over their deviations, with NaN for an empty cell.

    They are worked out a block of rows at a time, each column in a row of the block.
    """

    columns: Sequence[Floats]
    means: Doubles
    deviations: Doubles

    @classmethod
    def already(cls, scores: Floats) -> Self:
        return cls(list(scores), np.zeros(len(scores)), np.ones(len(scores)))

    def __iter__(self) -> Iterator[Doubles]:
        factors = _ratio(np.ones_like(self.deviations), self.deviations)
        step = max(_CELLS_AT_ONCE // len(self.columns), _FEWEST_ROWS_AT_ONCE)
        for start in range(0, len(self.columns[0]), step):
            block = np.array([column[start : start + step] for column in self.columns], np.float64)
            block -= self.means[:, None]
            block *= factors[:, None]
            yield block

    @cached_property
    def moments(self) -> "PairwiseMoments":
        return PairwiseMoments.of(self, len(self.columns))


@dataclass(frozen=True, eq=False)
class PairwiseMoments:
    """For each two columns, sums over the rows that have both."""

    rows: int
    counts: Doubles
    sums: Doubles
    squares: Doubles
    products: Doubles

    @classmethod
    def of(cls, blocks: Iterable[Doubles], width: int) -> Self:
        rows, (counts, sums, squares, products) = 0, np.zeros((4, width, width))
        for block in blocks:
            rows += block.shape[1]
            empty = np.isnan(block)
            if empty.any():
                block, filled = np.where(empty, 0.0, block), (~empty).astype(np.float64)
                counts += filled @ filled.T
                sums += block @ filled.T
                squares += block**2 @ filled.T
                products += block @ block.T
            else:
                own = block @ block.T
                counts += block.shape[1]
                sums += block.sum(axis=1, keepdims=True)
                squares += np.diag(own)[:, None]
                products += own
        return cls(rows, counts, sums, squares, products)

    @cached_property
    def correlation(self) -> Doubles:
        """Zero where it is undefined."""
        spreads = (self.counts * self.squares - self.sums**2).clip(min=0)
        scale = np.sqrt(spreads * spreads.T)
        defined = (scale > _EXACT * self.counts**2) & (self.counts > 2)
        result = _ratio(self.counts * self.products - self.sums * self.sums.T, scale * defined)
        np.fill_diagonal(result, 1)
        return result.clip(-1, 1)

    @property
    def is_complete(self) -> bool:
        return bool(self.counts.min() == self.rows)

    @property
    def has_too_few_rows(self) -> bool:
        return self.rows < 2 * len(self.counts)


def noise_correlation(columns: Standardised) -> Doubles:
    """Their correlation, made safe: no direction in which the columns vary is left noiseless."""
    moments = columns.moments
    estimate = moments.correlation
    if moments.has_too_few_rows:
        # Noise confined to the span of the rows would show exactly who is in the table.
        return (estimate + np.eye(len(estimate))) / 2
    if moments.is_complete:
        return estimate
    # Pairwise estimates can contradict each other, and the usual repair, clipping negative
    # eigenvalues to zero, would publish those directions exactly. So clip to a floor instead.
    floor = moments.products / (2 * moments.rows)
    excess, axes = np.linalg.eigh(estimate - floor)
    repaired = floor + (axes * excess.clip(min=0)) @ axes.T
    deviations = np.sqrt(np.diag(repaired))
    result: Doubles = repaired / np.outer(deviations, deviations)
    return result


def in_blocks(correlation: Doubles, related: NDArray[np.intp]) -> Doubles:
    """Zero between sets of columns that are at most weakly correlated with each other."""
    linked = np.abs(correlation) >= _WEAK
    linked[np.ix_(related, related)] = True
    blocks = connected_components(linked, directed=False)[1]
    return np.where(blocks[:, None] == blocks, correlation, 0)


def exactly_related(columns: Standardised) -> NDArray[np.intp]:
    """The columns that are a linear function of others."""
    moments = columns.moments
    related = (np.abs(moments.correlation) > 1 - _EXACT).sum(axis=1) > 1
    usual = np.flatnonzero(np.diag(moments.counts) > moments.rows / 2)
    if not moments.is_complete:
        # A relation among three or more shows only in the rows that have them all.
        blocks = (block[usual] for block in columns)
        moments = PairwiseMoments.of((b[:, ~np.isnan(b).any(axis=0)] for b in blocks), len(usual))
    if len(usual) and not moments.has_too_few_rows:
        variances, axes = np.linalg.eigh(moments.correlation)
        related[usual] |= (np.abs(axes[:, variances < _EXACT]) > _PART_OF_DIRECTION).any(axis=1)
    return np.flatnonzero(related)


def twins(columns: Standardised) -> NDArray[np.intp]:
    """For each column, 1 + the first that is the same up to units; negative if it is reversed."""
    estimate = columns.moments.correlation
    first = np.argmax(np.abs(estimate) > 1 - _EXACT, axis=1)
    return np.asarray(np.sign(estimate[np.arange(len(first)), first]) * (first + 1), np.intp)


def uncovered(columns: Standardised, covariance: Doubles) -> NDArray[np.intp]:
    """The columns of new rows that vary in a direction to which `covariance` gives no noise."""
    variances, axes = np.linalg.eigh(covariance)
    involved = np.abs(axes) > _PART_OF_DIRECTION
    squares, counts = np.zeros((2, len(variances)))
    for block in columns:
        known = involved.T.astype(np.float32) @ np.isnan(block) == 0
        squares += (np.where(known, axes.T @ np.nan_to_num(block), 0) ** 2).sum(axis=1)
        counts += known.sum(axis=1)
    exposed = _ratio(squares, counts) > _UNCOVERED**2 * variances.clip(min=_EXACT)
    return np.flatnonzero(involved[:, exposed].any(axis=1))


def _ratio(above: Doubles, below: Doubles) -> Doubles:
    quotients: Doubles = np.divide(above, below, np.zeros_like(below), where=below > 0)
    return quotients
