"""The gate between true counts and everything else: no count passes without being paid for."""

import math
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trustveil.privacy.discrete_gaussian import discrete_gaussian

Counts: TypeAlias = NDArray[np.int64]
_MARGIN = 1 + 1e-9
"""On each variance, so that rounding can only ever add noise."""


@dataclass(frozen=True)
class Charge:
    """One discrete Gaussian mechanism."""

    sensitivity: float
    """How far one person can move the counts, as a Euclidean distance."""
    variance: float

    @property
    def rho(self) -> float:
        return self.sensitivity**2 / (2 * self.variance)


@dataclass
class Budget:
    """What one step has left to spend, and what it has spent."""

    left: float
    rng: np.random.Generator
    charges: list[Charge] = field(default_factory=list)

    def noised(self, counts: ArrayLike, sensitivity: float, rho: float) -> tuple[Counts, float]:
        """Whole-number `counts` with noise that costs `rho`, and the variance of that noise."""
        charge = Charge(sensitivity, _MARGIN * deviation(sensitivity, rho) ** 2)
        if charge.rho > self.left:
            raise AssertionError("a synthetic step tried to spend more than its budget")
        self.left -= charge.rho
        self.charges.append(charge)
        exact = np.asarray(counts).astype(np.int64, casting="safe")
        return exact + discrete_gaussian(charge.variance, len(exact), self.rng), charge.variance


def deviation(sensitivity: float, rho: float) -> float:
    """The standard deviation of the noise that costs `rho`."""
    return sensitivity / math.sqrt(2 * rho)


def rho_for(sensitivity: float, noise_deviation: float) -> float:
    """The cost of noise with this standard deviation."""
    return (sensitivity / noise_deviation) ** 2 / 2
