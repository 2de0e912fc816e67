"""Which pairs of columns to count, and in what groups. Nothing here reads a true row.

A `signal` is a number of rows divided by the deviation of the noise on a count.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from trustveil.tables.resolution import Doubles
from trustveil.tables.synthetic.budget import Counts
from trustveil.tables.synthetic.columns import CodedColumn
from trustveil.tables.synthetic.facts import Axis
from trustveil.tables.synthetic.steps import Domain

_MOST_PAIRS = 300
_MOST_CELLS = 30_000
_MOST_VALUES = 60
_FEWEST_ORDERED = 8
_WEAKEST, _FAIR, _GOOD = 15, 50, 120
"""The least signal for a pair: to join all columns; to count every pair; to add a chosen one."""


def affordable(signal: float, columns: int) -> int:
    """How many pairs to count, given the signal that one pair would get from the whole budget."""
    every = math.comb(columns, 2)
    if every <= min((signal / _FAIR) ** 2, _MOST_PAIRS):
        return every
    joining_all = min(columns - 1, (signal / _WEAKEST) ** 2)
    return int(min(max(joining_all, (signal / _GOOD) ** 2), _MOST_PAIRS, every))


def strongest(
    candidates: Sequence[tuple[str, str]], scores: Counts, count: int
) -> list[tuple[str, str]]:
    """Maximum spanning forests one after another, so that no column is left unrelated."""
    left = [candidates[at] for at in np.argsort(-scores, kind="stable")]
    chosen: list[tuple[str, str]] = []
    while len(chosen) < count:
        forest = DisjointSet(name for pair in left for name in pair)
        joined = [forest.merge(*pair) for pair in left]
        chosen += [pair for pair, joins in zip(left, joined, strict=True) if joins]
        left = [pair for pair, joins in zip(left, joined, strict=True) if not joins]
    return chosen[:count]


def coarse_axis(domain: Domain, signal: float, count: int) -> Axis:
    """Groups that are large enough to show above the noise, in each of `count` pairs."""
    axis, sizes = domain.axis, np.array(domain.sizes[1:-1]) / sum(domain.sizes)
    ranges = min(max(math.sqrt(signal) / 2, 3), 16, math.sqrt(_MOST_CELLS / count))
    if axis.edges:
        edges = _merged(np.array(axis.edges), sizes, ranges)
        return Axis(axis.column, edges=edges, clamped=True)
    if (numbers := ordered_values(domain)) is not None and not domain.has_others:
        order = np.argsort(numbers)
        edges = _merged(np.append(numbers[order], numbers.max() + 1), sizes[order], ranges)
        return Axis(axis.column, edges=edges, clamped=True)
    commonest = np.argsort(-sizes)[: min(_MOST_VALUES, int(3 * math.sqrt(_MOST_CELLS / count)))]
    kept = sorted(commonest[(sizes[commonest] > 1.5 / signal) | (commonest == commonest[0])])
    return Axis(axis.column, tuple(axis.values[at] for at in kept))


def ordered_values(domain: Domain) -> Doubles | None:
    """The listed values as numbers, if they are many and all numbers, as ages in years are."""
    numbers = CodedColumn.of_texts(domain.axis.values).numbers()
    is_ordered = len(np.unique(numbers)) == len(numbers) >= _FEWEST_ORDERED
    return numbers if is_ordered and not np.isnan(numbers).any() else None


def membership(domain: Domain, axis: Axis) -> Doubles | None:
    """For each group of `axis`, its share of each of the domain's groups, if the two compare."""
    table = np.zeros((len(axis), len(domain.axis)))
    table[0, 0] = table[-1, -1] = 1
    if not domain.axis.edges:
        groups = CodedColumn.of_texts(domain.axis.values).groups(axis)
        table[groups, np.arange(1, len(domain.axis) - 1)] = 1
    elif axis.edges:
        fine, edges = np.array(domain.axis.edges), np.array([-np.inf, *axis.edges[1:-1], np.inf])
        below = ((edges[:, None] - fine[:-1]) / np.diff(fine)).clip(0, 1)
        table[1:-1, 1:-1] = np.diff(below, axis=0)
    else:
        return None
    return table


def shares(domain: Domain, axis: Axis) -> Doubles:
    """The rough share of the rows in each group of an axis that was made from this domain."""
    table = membership(domain, axis)
    assert table is not None
    result: Doubles = table @ domain.sizes / sum(domain.sizes)
    return result


def _merged(edges: Doubles, sizes: Doubles, ranges: float) -> tuple[float, ...]:
    """The edges nearest to equal shares of the rows."""
    below = np.append(0, np.cumsum(sizes)) / sizes.sum()
    wanted = np.linspace(0, 1, max(round(ranges * math.sqrt(sizes.sum())), 2) + 1)
    nearest = np.abs(below[:, None] - wanted).argmin(axis=0)
    return tuple(edges[np.unique([0, *nearest, len(sizes)])].tolist())
