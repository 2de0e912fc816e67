"""A column's true distribution and its released ones, in bins that show nobody's rare value."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from trustveil.arrays.rows import Floats, Ints
from trustveil.tables.cells import Cells, decode_dictionary, value_type
from trustveil.tables.risk.labels import OrderedValues, as_text, is_date, positions

_MOST_BINS = 8
_FEWEST_PEOPLE = 5


class ColumnHistogram:
    """Ranges of one width, or the commonest values. Then come the others, and empty."""

    def __init__(
        self,
        truth: Cells,
        people: Ints,
        is_category: bool,
        hierarchy: Sequence[Sequence[str | None]] = (),
    ) -> None:
        self._truth, self._hierarchy = truth, hierarchy
        self._edges: Floats | None = None
        numbers = None if is_category else positions(truth)
        if numbers is not None and not np.isnan(numbers).all():
            self._edges, names = _ranges(numbers[~np.isnan(numbers)], is_date(value_type(truth)))
        else:
            ranks, count = self._values.ranks, len(self._values.values)
            holders = np.bincount(np.unique(people.astype(np.int64) * count + ranks) % count)
            holders[np.asarray(self._values.values.is_null())] = 0
            common = np.argsort(-np.bincount(ranks) * (holders >= _FEWEST_PEOPLE))[:_MOST_BINS]
            common = np.sort(common[holders[common] >= _FEWEST_PEOPLE])
            self._common = as_text(self._values.values.take(common))
            names = list(map(str, self._common.to_pylist()))
        self.bins = (*names, "(others)", "(empty)")
        self.true_shares = self.shares(truth)

    @cached_property
    def _values(self) -> OrderedValues:
        return OrderedValues(self._truth, self._hierarchy)

    def shares(self, cells: Cells) -> Floats:
        return np.bincount(self._bin_of(cells), minlength=len(self.bins)) / len(cells)

    def label_shares(self, labels: Cells) -> Floats:
        """Each label's share is spread evenly over the distinct true values that it covers."""
        values = self._values.values
        first, beyond = self._values.runs(labels)
        each, size = 1 / np.maximum(beyond - first, 1) / len(labels), len(values) + 1
        spread = np.cumsum(np.bincount(first, each, size) - np.bincount(beyond, each, size))[:-1]
        shares = np.bincount(self._bin_of(values), spread.clip(0), len(self.bins)).astype(float)
        shares[-2] += np.mean(first == beyond)
        return shares

    def _bin_of(self, cells: Cells) -> Ints:
        others = len(self.bins) - 2
        if self._edges is None:
            found = np.asarray(pc.index_in(as_text(cells), self._common).fill_null(others))
        elif (numbers := positions(cells)) is not None:
            found = np.searchsorted(self._edges, numbers, "right")
        else:
            found = np.full(len(cells), others)
        return np.where(np.asarray(decode_dictionary(cells).is_null()), others + 1, found)


def _ranges(numbers: Floats, dates: bool) -> tuple[Floats, list[str]]:
    """Rounded edges and the ranges' names. Those at the ends are open, to show no extreme."""
    ordered, tail = np.sort(numbers), max(len(numbers) // 50, _FEWEST_PEOPLE)
    if len(ordered) <= 2 * tail:
        return np.zeros(0), ["any value"]
    low, high = ordered[tail], ordered[-1 - tail]
    if dates:
        unit = "Y" if high - low > 2000 else "M" if high - low > 150 else "D"
        ends = np.array([low, high]).astype("datetime64[D]").astype(f"datetime64[{unit}]")
        first, last = ends.astype(np.int64)
        starts = _round_steps(first, last, least=1).astype(np.int64).astype(ends.dtype)
        edges, texts = starts.astype("datetime64[D]").astype(float), list(map(str, starts))
    else:
        edges = _round_steps(low, high, least=float((numbers % 1 == 0).all()))
        texts = [f"{edge:,.12g}" for edge in edges]
    if not texts:
        return edges, ["any value"]
    between = [f"{low} to under {high}" for low, high in pairwise(texts)]
    return edges, [f"under {texts[0]}", *between, f"{texts[-1]} and over"]


def _round_steps(low: float, high: float, least: float) -> Floats:
    """The multiples of 1, 2 or 5 times a power of ten that lie above `low` and up to `high`."""
    width = max((high - low) / _MOST_BINS, least) or 1
    power = int(np.floor(np.log10(width)))
    step = next(size * 10.0**power for size in (1, 2, 5, 10) if size * 10.0**power >= width)
    return np.round(np.arange(low // step + 1, high // step + 1) * step, -power)
