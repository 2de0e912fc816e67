"""Exact draws from the discrete Gaussian, in which P(x) is proportional to exp(-x^2 / 2 variance).

The method is rejection sampling. A magnitude is proposed from a staircase with whole-number
heights that lies above the bell curve, using random bits alone. It is kept if a uniform real number
falls below the ratio of curve to staircase. The first 32 bits of that number nearly always settle
the comparison by a margin far wider than any rounding error, so floats can make it for whole
arrays at once. The few close calls are settled with more bits and as many digits as they need.
No float ever becomes part of a draw, so the low bits are as random as the high ones.
"""

import math
from dataclasses import dataclass
from decimal import Context
from fractions import Fraction
from itertools import count
from typing import Self

import numpy as np
from numpy.typing import NDArray

MAX_VARIANCE = 2**100
"""Beyond this, a step's width would need more bits than one random word has to spare."""

_STEPS = 384
"""Each is over 1/32 of a deviation wide, so they reach past 12 deviations. From there on, steps
that halve in height stay above the curve for ever."""
_TICKET_BITS = 16
_UNIFORM_BITS = 32
_CLOSE_CALL = 2.0
"""In units of the uniform number's last bit. The floats err by less than a thousandth of one."""
_BATCH = 1 << 15


def discrete_gaussian(
    variance: float | Fraction, size: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Independent draws. `rng` must give 64 random bits a word, as `secure_generator` does."""
    if not 0 < variance <= MAX_VARIANCE:
        raise ValueError(f"the variance must be above 0 and at most 2^100, not {variance}")
    staircase = _Staircase.above(Fraction(variance))
    draws, filled = np.empty(size, np.int64), 0
    while filled < size:
        kept = staircase.draw(min(_BATCH, size - filled + 64), rng)[: size - filled]
        draws[filled : filled + len(kept)] = kept
        filled += len(kept)
    return draws


@dataclass(frozen=True, eq=False)
class _Staircase:
    variance: Fraction
    width_bits: int
    peak: int
    """The height of the bell curve at zero."""
    heights: NDArray[np.int64]
    step_of_ticket: NDArray[np.int16]
    """Each step has as many tickets as it is high. The one ticket left over is for the tail."""

    @classmethod
    def above(cls, variance: Fraction) -> Self:
        width_bits = max(0, math.isqrt(int(variance)).bit_length() - 5)
        starts = np.arange(_STEPS) * 2.0**width_bits
        curve = np.exp(-(starts**2) / float(2 * variance))
        tickets = 2**_TICKET_BITS - 1
        peak = int((tickets - _STEPS - 1) / curve.sum())
        heights = np.append((peak * curve * (1 + 1e-9)).astype(np.int64) + 1, 1)
        heights[0] += tickets + 1 - heights.sum()
        steps = np.repeat(np.arange(_STEPS + 1, dtype=np.int16), heights)
        return cls(variance, width_bits, peak, heights, steps)

    def draw(self, proposals: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """The proposals that are kept: nearly all, unless the variance is tiny."""
        words = rng.bit_generator.random_raw(proposals).view(np.int64)
        uniforms = rng.integers(2**_UNIFORM_BITS, size=proposals, dtype=np.uint32)
        steps = self.step_of_ticket[words & (2**_TICKET_BITS - 1)].astype(np.int64)
        offsets = (words >> _TICKET_BITS) & (2**self.width_bits - 1)
        magnitudes, negative = (steps << self.width_bits) | offsets, words < 0

        curve = np.exp(np.square(magnitudes, dtype=np.float64) / float(-2 * self.variance))
        margins = curve * (self.peak * 2.0**_UNIFORM_BITS / self.heights)[steps] - uniforms
        kept = margins > 0
        for at in np.flatnonzero((np.abs(margins) < _CLOSE_CALL) | (steps == _STEPS)).tolist():
            height = Fraction(int(self.heights[steps[at]]))
            if steps[at] == _STEPS:
                further = next(flips for flips in count() if rng.integers(2))
                magnitudes[at] += further << self.width_bits
                height /= 2 ** (further + 1)
            exponent = int(magnitudes[at]) ** 2 / (2 * self.variance)
            kept[at] = _is_below(int(uniforms[at]), self.peak / height, exponent, rng)
        # Zero would otherwise be proposed twice, once with each sign.
        kept &= ~negative | (magnitudes != 0)
        draws: NDArray[np.int64] = np.where(negative, -magnitudes, magnitudes)[kept]
        return draws


def _is_below(prefix: int, factor: Fraction, exponent: Fraction, rng: np.random.Generator) -> bool:
    """Whether a uniform real that begins with these bits is below factor * exp(-exponent)."""
    bits = _UNIFORM_BITS
    while True:
        if exponent > bits + int(factor).bit_length():
            low, high = Fraction(0), Fraction(1, 2**bits)
        else:
            # A decimal digit for each bit is ample: `divide` and `exp` both round correctly.
            digits = Context(prec=bits)
            power = digits.exp(digits.divide(-exponent.numerator, exponent.denominator))
            bound, error = factor * Fraction(power), Fraction(1, 4**bits)
            low, high = bound * (1 - error), bound * (1 + error)
        if Fraction(prefix + 1, 2**bits) <= low:
            return True
        if Fraction(prefix, 2**bits) >= high:
            return False
        prefix = prefix << _UNIFORM_BITS | int(rng.integers(2**_UNIFORM_BITS))
        bits += _UNIFORM_BITS
