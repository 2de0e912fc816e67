"""The step in which a column's numbers are written, so that noisy ones look the same."""

import math
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Doubles: TypeAlias = NDArray[np.float64]
_DIGITS = 13
"""Significant digits beyond which a double holds only the dust of earlier arithmetic."""
_FIRST_LOOK = 1000


@dataclass(frozen=True)
class Resolution:
    """A step of `multiple` / 10 ** `decimals`."""

    decimals: int
    multiple: int = 1

    @classmethod
    def of(cls, values: Doubles, finest: float = 0.0) -> Self:
        """The coarsest step that writes all `values`, but not far below `finest`."""
        largest = float(np.abs(values).max(initial=0))
        if not largest:
            return cls(0)
        most = min(-math.floor(math.log10(max(finest, largest / 10**_DIGITS))), 300)
        decimals = min(0, most)
        for part in (values[:_FIRST_LOOK], values):
            while decimals < most and not _is_whole(part * 10.0**decimals):
                decimals += 1
        if decimals == most:
            return cls(decimals)
        steps = np.rint(values * 10.0**decimals).astype(np.int64)
        multiple = int(np.gcd.reduce(steps[:_FIRST_LOOK]))
        if multiple != 1:
            multiple = int(np.gcd.reduce(steps))
        # A step wider than the spread is chance, not habit, and would round the noise away.
        return cls(decimals, multiple if multiple == 1 or multiple <= steps.std() else 1)

    @property
    def step(self) -> float:
        return self.multiple / 10.0**self.decimals

    def round(self, values: Doubles) -> Doubles:
        rounded: Doubles = np.rint(values * (10.0**self.decimals / self.multiple))
        # Whole numbers until the last operation, so that 0.3 is not 0.30000000000000004.
        rounded *= self.multiple * 10.0 ** max(-self.decimals, 0)
        rounded /= 10.0 ** max(self.decimals, 0)
        rounded += 0.0  # a negative zero would give away the side it was rounded from
        return rounded


def significant(values: Doubles, digits: int) -> Doubles:
    """Numbers of zero or more, each rounded to so many significant digits."""
    powers = np.floor(np.log10(np.where(values > 0, values, 1))).astype(int)
    rounded = np.empty_like(values)
    for power in np.unique(powers).tolist():
        rounded[powers == power] = Resolution(digits - 1 - power).round(values[powers == power])
    return rounded


def _is_whole(values: Doubles) -> bool:
    return bool(np.all(np.abs(values - np.rint(values)) <= 1e-14 * np.abs(values)))
