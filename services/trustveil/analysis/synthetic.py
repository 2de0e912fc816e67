"""Estimates from a synthetic copy, tied back to the noisy counts that it was made from.

To first order, an estimate is a sum over the rows of their influences. Most of an influence is a
function of the cells that were counted, and for that part the copy can be replaced by the counts,
whose noise is known exactly. This also undoes the pull of the model towards independence. What is
left of the influence was never measured, and the interval gets a fixed allowance for it. So do the
tails of numeric columns, which were too thin to be measured.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

import numpy as np
import pyarrow as pa
from scipy import sparse

from trustveil.analysis.cells import Labels, NoValidAnswer, identity
from trustveil.analysis.moments import Moments
from trustveil.errors import LimitExceeded, listed
from trustveil.tables.resolution import Doubles
from trustveil.tables.synthetic.columns import CodedColumn, Groups
from trustveil.tables.synthetic.facts import Axis, Marginal, SyntheticFacts

_TRUST_IN_MEASURED, _TRUST_IN_UNMEASURED = 25, 200
"""The copy is taken to be as near the table as a random sample of so many rows would be."""
_SMOOTHED = 0.8
"""How far the covariance inside the counted cells may be off, as a share of itself."""
_TAIL = 2
"""A tail with fewer rows than so many deviations of the noise may have been cut off."""
_MOST_CELLS = 6000


def require_measured(cohorts: Sequence[SyntheticFacts], columns: Sequence[str]) -> None:
    for cohort in cohorts:
        measured = {frozenset(axis.column for axis in m.axes) for m in cohort.marginals}
        for name in columns:
            if frozenset([name]) not in measured:
                raise NoValidAnswer(f"{name!r} was not measured for all the people in the table")
        for first, second in combinations(columns, 2):
            if frozenset([first, second]) not in measured:
                raise NoValidAnswer(
                    f"{first!r} and {second!r} were never counted together, so their relation in "
                    f"this synthetic copy is the model's guess. {first!r} was counted with "
                    f"{listed(cohort.counted_with(first), 30) or 'no other column'}, and the "
                    "codebook lists every pair. A larger epsilon or fewer columns would give more"
                )


def correct(
    table: pa.Table,
    cohorts: Sequence[SyntheticFacts],
    columns: Collection[str],
    influences: Doubles,
) -> tuple[Doubles, Doubles]:
    """What to add to each estimate, and its variance from sampling and privacy noise together."""
    shift, variance, start = np.zeros(influences.shape[1]), np.zeros(influences.shape[1]), 0
    for cohort in cohorts:
        rows = slice(start, start := start + cohort.rows)
        own = influences[rows]
        cells, counts, noise = _counted_cells(table[rows], _among(cohort, columns))
        gram, sums = np.asarray((cells.T @ cells).toarray()), np.asarray(cells.T @ own)
        prior = cohort.rows / _TRUST_IN_MEASURED
        gains = np.linalg.solve(gram + np.diag(noise / prior), sums)
        unused = np.square(own - cells @ gains).sum(axis=0)
        projection = np.linalg.solve(gram + 1e-6 * np.eye(len(gram)), sums)
        unmeasured = np.square(own - cells @ projection).sum(axis=0)
        moved = (counts - cells.sum(axis=0)) @ gains
        shift += moved
        # A copy that is this far off between the counted cells may be off inside them too.
        variance += (_SMOOTHED * moved) ** 2
        variance += (
            noise @ gains**2
            + prior * (unused - unmeasured).clip(min=0)
            + cohort.rows / _TRUST_IN_UNMEASURED * unmeasured
            + cohort.rows_per_person * np.square(own).sum(axis=0)
            + sum(_lost_tails(table[rows], marginal, own) for marginal in _among(cohort, columns))
        )
    return shift, variance


def doubts(table: pa.Table, cohort: SyntheticFacts, moments: Moments) -> Iterator[Doubles]:
    """For each pair, part of the covariance that lies inside its counted cells.

    The model fills that in by smoothness, and tends to make it too weak.
    """
    weights = moments.weights
    centred = moments.means - weights @ moments.means / weights.sum()

    def coarse(axis: Axis) -> Doubles:
        groups, columns = _groups(table, axis), centred[:, moments.places(axis.column)]
        sums = np.array([np.bincount(groups, weights * column) for column in columns.T])
        return np.asarray(sums / np.bincount(groups, weights).clip(min=1e-300)).T[groups]

    for marginal in _among(cohort, moments.columns):
        if len(marginal.axes) == 2:
            down, across = (moments.places(axis.column) for axis in marginal.axes)
            first, second = map(coarse, marginal.axes)
            error = np.zeros(moments.total.shape)
            error[np.ix_(down, across)] = (centred[:, down].T * weights) @ centred[:, across]
            error[np.ix_(down, across)] -= (first.T * weights) @ second
            yield _SMOOTHED * (error + error.T)


def cell_noise(cohorts: Sequence[SyntheticFacts], columns: Collection[str]) -> float:
    """The deviation of the noise on one count of this pair of columns."""
    variances = (min(m.variance for m in _among(c, columns) if len(m.axes) > 1) for c in cohorts)
    return float(np.sqrt(sum(variances)))


def is_in_ranges(cohorts: Sequence[SyntheticFacts], column: str) -> bool:
    return any(m.axes[0].edges for m in _among(cohorts[0], [column]))


def _lost_tails(table: pa.Table, marginal: Marginal, influences: Doubles) -> Doubles | float:
    """The variance for rows beyond a column's ranges, which may be like those just inside."""
    axis, *others = marginal.axes
    if others or not axis.edges:
        return 0.0
    labels = Labels.of(table[axis.column])
    numbers = CodedColumn.of_texts(labels.texts).numbers()[labels.codes]
    order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
    if not len(order):
        return 0.0
    low, middle, high = numbers[order[[0, len(order) // 2, -1]]]
    counts, edges = np.nan_to_num(np.array(marginal.counts[1:-1], float)), np.array(axis.edges)
    variance = np.zeros(influences.shape[1])
    for outwards, reach, beyond in (
        (order, middle - low, edges[1:] <= low),
        (order[::-1], high - middle, edges[:-1] > high),
    ):
        # The longer side of a skewed column is the one that goes on.
        length = 2 * reach / (high - low or 1)
        rows = _TAIL * np.sqrt(marginal.variance) * length + max(counts[beyond].sum(), 0)
        variance += (length * influences[outwards[: int(min(rows, len(order) / 4))]].sum(0)) ** 2
    return variance


def _among(cohort: SyntheticFacts, columns: Collection[str]) -> list[Marginal]:
    return [m for m in cohort.marginals if all(axis.column in columns for axis in m.axes)]


def _counted_cells(
    table: pa.Table, marginals: Sequence[Marginal]
) -> tuple["sparse.csr_array[np.float64]", Doubles, Doubles]:
    """Which rows are in each counted cell, with the cells' noisy counts and their variances."""
    if sum(len(marginal.counts) for marginal in marginals) > 10 * _MOST_CELLS:
        raise LimitExceeded("these columns have too many counted cells; name fewer")
    groups = {axis: _groups(table, axis) for m in marginals for axis in m.axes}
    starts = np.cumsum([0, *(len(marginal.counts) for marginal in marginals)])
    places = [
        start + np.ravel_multi_index([groups[axis] for axis in m.axes], list(map(len, m.axes)))
        for start, m in zip(starts, marginals, strict=False)
    ]
    rows = np.tile(np.arange(len(table)), len(marginals))
    cells = sparse.csr_array(
        (np.ones(len(rows)), (rows, np.concatenate(places))), (len(table), starts[-1])
    )
    counts = np.array([count for marginal in marginals for count in marginal.counts], float)
    noise = np.repeat([marginal.variance for marginal in marginals], np.diff(starts))
    usable = np.flatnonzero(~np.isnan(counts) & (cells.sum(axis=0) > 0))
    if len(usable) > _MOST_CELLS:
        raise LimitExceeded("these columns have too many counted cells; name fewer")
    return sparse.csr_array(cells[:, usable]), counts[usable], noise[usable]


def _groups(table: pa.Table, axis: Axis) -> Groups:
    labels = Labels.of(table[axis.column])
    spelling = {identity(value): value for value in axis.values}
    texts = [spelling.get(identity(text), text) for text in labels.texts]
    return CodedColumn.of_texts(texts).groups(axis)[labels.codes]
