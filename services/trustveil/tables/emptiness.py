"""Whether a number is there at all can tell a secret, so that is randomised like a category.

A row's pattern of empty cells in a group of columns is replaced by another that several people
have. A cell that this fills needs a number which fits the rest of its row, or it would be spotted.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from trustveil.arrays.rows import Bools, Ints
from trustveil.privacy.nested_noise import Noise
from trustveil.tables.combinations import ColumnGroup, dependent_pairs, grouped
from trustveil.tables.generalisation.grouping import group, joint_keys
from trustveil.tables.levels import Level
from trustveil.tables.numeric import Scores
from trustveil.tables.resolution import Doubles

_RIDGE = 1e-6
_CELLS_AT_ONCE = 2**21


def rate_of(level: Level) -> float:
    """The chance that a pattern is replaced: the share of a number that noise hides, at least."""
    return max(level.replace, level.noise / (1 + level.noise))


def pattern_groups(
    empty: Mapping[int, Bools],
    people: Ints | None,
    fewest: int,
    first: Sequence[ColumnGroup] | None,
) -> list[ColumnGroup]:
    """A batch's groups, given its columns with an `empty` cell and the `first` batch's groups."""
    known = {at for each in first or () for at in each.columns}
    new = [at for at in empty if at not in known]
    codes = [empty[at].astype(np.int8) for at in new]
    filled = int(first is not None)  # The first batch had such columns filled throughout.
    groups = [*(first or ())] + [
        ColumnGroup([new[at] for at in columns], np.zeros((len(columns), filled), np.int8))
        for columns in grouped(dependent_pairs(codes), codes, people, fewest)
    ]
    widened = []
    for each in groups:
        if empty.keys() & each.columns:
            patterns = _patterns(each, empty, len(next(iter(empty.values()))))
            each = each.including(
                ColumnGroup.of(each.columns, patterns, people, fewest).combinations
            )
        widened.append(each if len(each) else each.including(np.zeros((len(each.columns), 1), int)))
    return widened


def pattern_codes(columns: ColumnGroup, empty: Mapping[int, Bools], rows: int) -> Ints:
    """Each row's pattern or, if that is too rare to be shown, the nearest that is not."""
    patterns = _patterns(columns, empty, rows)
    numbers, firsts = group(joint_keys(patterns, rows))
    own, shown = (2.0 * some - 1 for some in (patterns[:, firsts], columns.combinations))
    nearest: Ints = (own.T @ shown).argmax(axis=1)[numbers]
    return nearest


def invent(scores: Scores, empty: Bools, correlation: Doubles, noise: Noise) -> None:
    """Give each empty cell a score, drawn as if normal given the rest of its row.

    `noise` has a row, with this correlation, for each table row; conditioning shifts it.
    """
    precision = np.linalg.inv(correlation + _RIDGE * np.eye(len(correlation)))
    gaps = empty.sum(axis=0)
    for size in np.unique(gaps[gaps > 0]).tolist():
        alike = np.flatnonzero(gaps == size)
        step = max(_CELLS_AT_ONCE // max(size**2, len(scores)), 1)
        for rows in np.split(alike, range(step, len(alike), step)):
            gap, drawn = empty[:, rows].T, noise[rows]
            columns = np.nonzero(gap)[1].reshape(len(rows), size)
            pull = (np.where(gap, 0, scores[:, rows].T - drawn) @ precision)[gap]
            block = precision[columns[:, :, None], columns[:, None, :]]
            shift = np.linalg.solve(block, pull.reshape(len(rows), size, 1))[..., 0]
            scores[columns, rows[:, None]] = drawn[gap].reshape(len(rows), size) - shift


def _patterns(columns: ColumnGroup, empty: Mapping[int, Bools], rows: int) -> Ints:
    return np.array([empty.get(at, np.zeros(rows, bool)) for at in columns.columns], np.int8)
