"""Ranges of numbers and dates on a fixed, nested grid.

Each range starts at a multiple of its width, and each width is a multiple of the one before. So no
end is somebody's value, two labels never overlap in part, and a recipient can tabulate by them.
The widest range is about as wide as most of the column: one that stretched to an outlier would
show how far out that person is, so such a class reads `*`.
"""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.rows import Ints
from trustveil.tables.generalisation.grouping import changes
from trustveil.tables.generalisation.tree import HIDDEN, Texts, Tree
from trustveil.tables.resolution import Doubles

Unit: TypeAlias = Literal["number", "date", "time"]
_MONTHS = {"day": 1, "month": 1, "quarter": 3, "year": 12}
_CALENDAR = (1, 3, 12, 60, 120)
_CLOCK = (60, 300, 900, 3600, 10800, 21600, 43200)
_DAYS_IN_MONTH = 30.44
_EPOCH = 1970 * 12
"""In months. Counting from the year 0 starts decades and their doubles at round years."""
_MOST_WIDTHS = 20
_OFF_GRID = 2**60
"""In place of the band of an empty cell, or of a number too large to have one."""


@dataclass(frozen=True)
class Bands:
    unit: Unit
    widths: tuple[float, ...]
    """Ascending; for dates in months, and for times of day in seconds."""
    exact: bool
    """Whether a class that shares one value shows it."""
    daily: bool
    """Whether single days come before the widths."""
    whole: bool
    """Whether a range can name its last value, as in 30 to 39, or only the next range's first."""
    ends: tuple[float, float] | None
    """Values beyond these count as these, and the ranges that hold them are open."""

    @classmethod
    def fit(
        cls,
        cells: Texts,
        width: float | str | None = None,
        bounds: tuple[Any, Any] | None = None,
        censored: bool = False,
    ) -> Self:
        """The grid for a column. Of its values, only their rough spread and kind matter."""
        unit, positions = unit_of(cells.type), _positions(cells)
        positions = np.sort(positions[np.isfinite(positions)])
        ends = None
        if bounds is not None:
            low, high = _positions(
                pa.array(bounds, None).cast(pa.date32() if unit == "date" else "f8")
            )
            ends = float(low), float(high)
        elif censored and len(positions):
            ends = float(positions[0]), float(positions[-1])
        spread = _spread(positions.clip(*ends) if ends else positions)
        whole = unit == "date" or (unit == "number" and not np.any(positions % 1))
        if unit == "date":
            widths, spread = _months(width), spread / _DAYS_IN_MONTH
        elif unit == "time":
            widths, spread = list(_CLOCK), 0
        else:
            widths = _decimal_widths(spread, whole) if width is None else [float(width)]
        while widths[-1] < spread and len(widths) < _MOST_WIDTHS:
            widths.append(2 * widths[-1])
        daily = width == "day" or (width is None and pa.types.is_timestamp(cells.type))
        return cls(unit, tuple(widths), width is None, daily, whole and not widths[0] % 1, ends)

    def tree(self, values: Texts, names: Texts) -> tuple[Tree, Ints]:
        """The tree over ascending `values` that read as `names`, and each value's leaf."""
        positions = _positions(values)
        if self.ends:
            positions = positions.clip(*self.ends)
        levels = [
            self._level(positions, width, names) for width in [0] * self.daily + [*self.widths]
        ]
        if self.exact:
            levels.insert(0, self._exact_level(positions, names))
        firsts = np.flatnonzero(changes(levels[0][0]))
        return Tree.from_codes([(codes[firsts], texts) for codes, texts in levels]), levels[0][0]

    def _exact_level(self, positions: Doubles, names: Texts) -> tuple[Ints, Texts]:
        for end, word in zip(self.ends or (), ("less", "more"), strict=False):
            names = pc.if_else(pa.array(positions == end), f"{self._text(end)} or {word}", names)
        return np.arange(len(names)), names

    def _level(self, positions: Doubles, width: float, names: Texts) -> tuple[Ints, Texts]:
        bands = self._bands(positions, width)
        begins = changes(bands) | (bands == _OFF_GRID)
        lowest, highest = self._bands(np.array(self.ends or (np.nan, np.nan)), width).tolist()
        labels = [
            (None if names[at].as_py() is None else HIDDEN)
            if band == _OFF_GRID
            else self._label(band, width, band == lowest, band == highest)
            for at, band in zip(
                np.flatnonzero(begins).tolist(), bands[begins].tolist(), strict=True
            )
        ]
        return np.cumsum(begins) - 1, pa.array(labels, pa.string())

    def _bands(self, positions: Doubles, width: float) -> Ints:
        """Which band of this width each position is in; a width of 0 is a day."""
        on_grid = np.abs(positions) < self.widths[0] * 1e15
        positions = np.where(on_grid, positions, 0)
        if not width:
            bands = np.floor(positions).astype(np.int64)
        elif self.unit == "date":
            days = np.floor(positions).astype(np.int64).astype("datetime64[D]")
            bands = (days.astype("datetime64[M]").astype(np.int64) + _EPOCH) // int(width)
        else:
            # 0.3 / 0.1 falls just short of 3. Wider bands follow by whole numbers, so they nest.
            steps = positions / self.widths[0]
            finest = np.floor(steps + np.abs(steps) * 4e-16).astype(np.int64)
            bands = finest // round(width / self.widths[0])
        return np.where(on_grid, bands, _OFF_GRID)

    def _label(self, band: int, width: float, is_lowest: bool, is_highest: bool) -> str:
        start, end = (self._edge(edge, width) for edge in (band, band + 1))
        first, last = self._text(start), self._text(end - self.whole)
        if is_lowest and is_highest:
            return HIDDEN
        if is_lowest or is_highest:
            return f"{last} or less" if is_lowest else f"{first} or more"
        return first if first == last else f"{first} to {last}"

    def _edge(self, band: int, width: float) -> Decimal:
        if self.unit != "date" or not width:
            return band * Decimal(f"{width or 1:.15g}")
        month = np.datetime64(band * int(width) - _EPOCH, "M")
        return Decimal(int(month.astype("datetime64[D]").astype(np.int64)))

    def _text(self, position: Decimal | float) -> str:
        if self.unit == "date":
            return str(np.datetime64(int(position), "D"))
        if self.unit == "time":
            return "{:02}:{:02}:00".format(*divmod(int(position) // 60, 60))
        return f"{Decimal(str(position)).normalize():f}"


def is_ordered(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_temporal
    return any(test(kind) for test in tests)


def unit_of(kind: pa.DataType) -> Unit:
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return "date"
    return "time" if pa.types.is_time(kind) else "number"


def _positions(cells: Any) -> Doubles:
    """Numbers as they are, dates as days and times as seconds, with NaN for an empty cell."""
    unit, scale = unit_of(cells.type), 1.0
    if unit == "date":
        cells = cells.cast(pa.date32(), safe=False).cast(pa.int32())
    elif unit == "time":
        cells, scale = cells.cast(pa.time64("ns")).cast(pa.int64()), 1e9
    elif pa.types.is_duration(cells.type):
        cells = cells.cast(pa.int64())
    elif pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())  # the nearest double, which a direct cast may miss
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / scale)


def _spread(ascending: Doubles) -> float:
    """The width of the values without their extremes."""
    if not len(ascending):
        return 0.0
    cut = min(max(len(ascending) // 100, 2), len(ascending) // 4)
    return min(float(ascending[-1 - cut]) - float(ascending[cut]), 1e300)


def _decimal_widths(spread: float, whole: bool) -> list[float]:
    """Such as 5 and 10 for ages, or 100, 500, 1,000, 5,000 and 10,000 for wages."""
    power = max(math.floor(math.log10(spread / 4)), -290) if spread / 4 else 0
    widths = [float(f"{w}e{max(power, 1) if whole else power}") for w in (0.01, 0.05, 0.1, 0.5, 1)]
    return [width for width in widths if width > 1 or not whole]


def _months(width: float | str | None) -> list[float]:
    if isinstance(width, float | int):
        return [max(round(12 * width), 1)]
    return [months for months in _CALENDAR if months >= _MONTHS[width or "day"]]
