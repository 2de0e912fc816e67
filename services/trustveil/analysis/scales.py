"""Undoing Gaussian noise on one numeric column, in expectation.

On the rank scale a true value is f(z) and a released one is f(u), where z and u are standard normal
scores with correlation 1 / sqrt(1 + noise), and f is the quantile function, which the copy shows.
Noise shrinks the degree-m Hermite part of any function by that correlation to the power m (Mehler's
formula). Inverting this gives a function of the released value whose expectation is f(z). The
inverse is taken among a few smooth functions of the value, since a full one would amplify the noise
without limit. Being functions of the value, they are also right for columns with many ties.
"""

import math
from functools import cache
from typing import Protocol

import numpy as np
from numpy.polynomial import hermite_e
from scipy.special import factorial, ndtr, ndtri

from trustveil.tables.resolution import Doubles

_SCORES = np.linspace(-8, 8, 4001)
_DENSITY = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()
_DEGREES = 40
_SMOOTH_DEGREES = 3
_STRONGEST_DEGREE = 5
"""No part of a value is amplified more than a Hermite polynomial of this degree would be."""


class NoiseScale(Protocol):
    true: Doubles
    """The Hermite coefficients of the true value, from degree 1, and then the size of the rest."""
    stretched: Doubles
    """The same for the unbiased value."""

    def at_score(self, scores: Doubles) -> Doubles:
        """The released values with these scores."""

    def unbiased(self, values: Doubles) -> Doubles: ...

    def plausible(self, values: Doubles) -> Doubles:
        """Values that are spread like the true ones."""


class RankScale:
    def __init__(self, values: Doubles, weights: Doubles, noise: float) -> None:
        """`values` with their signed `weights` are the released cells that are truly filled."""
        order = np.argsort(values)
        below = np.maximum.accumulate(np.cumsum(weights[order])) / weights.sum()
        places = np.searchsorted(below, ndtr(_SCORES)).clip(max=len(values) - 1)
        self._quantiles: Doubles = values[order][places]
        self._values, ties = np.unique(self._quantiles, return_inverse=True)

        centred = self._quantiles - _DENSITY @ self._quantiles
        smooth = [
            (np.bincount(ties, _DENSITY * polynomial) / np.bincount(ties, _DENSITY))[ties]
            for polynomial in _hermite()[:_SMOOTH_DEGREES]
        ]
        basis = _orthonormal(np.array([centred / (np.abs(centred).max() or 1), *smooth]))
        parts = (basis * _DENSITY) @ _hermite().T
        correlation = (1 + noise) ** -0.5
        shrinkage = (parts * correlation ** np.arange(1, _DEGREES + 1)) @ parts.T
        shrinkage += correlation ** (_DEGREES + 1) * (np.eye(len(basis)) - parts @ parts.T)
        factors, axes = np.linalg.eigh(shrinkage)
        modes = axes.T @ basis
        floor = min(correlation**_STRONGEST_DEGREE, factors.max(initial=0))
        stretched = ((modes * _DENSITY) @ centred / factors.clip(min=floor)) @ modes

        self.true, self.stretched = _coefficients(centred), _coefficients(stretched)
        self._stretched = stretched[np.searchsorted(self._quantiles, self._values)]
        # The noise keeps the column's distribution, so its mean is right as it stands.
        self._stretched += weights @ (values - self.unbiased(values)) / weights.sum()

    def at_score(self, scores: Doubles) -> Doubles:
        return self._quantiles.take(np.searchsorted(_SCORES, scores), mode="clip")

    def unbiased(self, values: Doubles) -> Doubles:
        return np.asarray(np.interp(values, self._values, self._stretched))

    def plausible(self, values: Doubles) -> Doubles:
        return values


class LinearScale:
    def __init__(
        self, values: Doubles, weights: Doubles, noise: float, deviation: float | None
    ) -> None:
        self._mean, self._growth = weights @ values / weights.sum(), math.sqrt(1 + noise)
        self._deviation = float(values.std() / self._growth) if deviation is None else deviation
        self.true = self._deviation * np.eye(_DEGREES + 1)[0]
        self.stretched = self._growth * self.true

    def at_score(self, scores: Doubles) -> Doubles:
        return np.asarray(self._mean + self._growth * self._deviation * scores)

    def unbiased(self, values: Doubles) -> Doubles:
        return values

    def plausible(self, values: Doubles) -> Doubles:
        return np.asarray(self._mean + (values - self._mean) / self._growth)


def excess(first: NoiseScale, second: NoiseScale, correlation: float) -> float:
    """How far the product of two unbiased values exceeds the true product, through shared noise."""
    powers = correlation ** np.arange(1, _DEGREES + 2)
    return float(powers @ (first.stretched * second.stretched - first.true * second.true))


def uneven_excess(
    first: NoiseScale, second: NoiseScale, correlation: float, noise: float, scores: Doubles
) -> float:
    """What to add to `excess` where the two rows of `scores` are not jointly normal.

    By Wick's formula the excess is a series in the products of the two values' derivatives. This is
    how far their mean over the scores is from their mean under a normal distribution.
    """
    degrees = np.arange(_SMOOTH_DEGREES)
    a, b = (hermite_e.hermevander(row, _SMOOTH_DEGREES - 1) for row in scores)
    departure = a.T @ b / len(a) - np.diag(factorial(degrees) * correlation**degrees)
    series = [
        np.append(0, scale.stretched[:_SMOOTH_DEGREES] / np.sqrt(factorial(degrees + 1)))
        for scale in (first, second)
    ]
    total, shared = 0.0, correlation * noise / (1 + noise)
    for order in range(1, _SMOOTH_DEGREES):
        left, right = (hermite_e.hermeder(terms, order) for terms in series)
        product = left @ departure[: len(left), : len(right)] @ right
        total -= (-shared) ** order / math.factorial(order) * product
    return total


def normal_scores(values: Doubles) -> Doubles:
    """Each value's expected score among the filled ones. NaN stays NaN."""
    scores, filled = np.full(len(values), np.nan), ~np.isnan(values)
    _, ties, counts = np.unique(values[filled], return_inverse=True, return_counts=True)
    below = np.append(0, np.cumsum(counts)) / max(len(ties), 1)
    densities = np.exp(-(ndtri(below) ** 2) / 2) / math.sqrt(2 * math.pi)
    scores[filled] = (-np.diff(densities) / np.diff(below))[ties]
    return scores


@cache
def _hermite() -> Doubles:
    """The polynomials from degree 1, scaled to unit variance."""
    table = hermite_e.hermevander(_SCORES, _DEGREES).T[1:]
    return np.asarray(table / np.sqrt(factorial(np.arange(1, _DEGREES + 1)))[:, None])


def _coefficients(function: Doubles) -> Doubles:
    parts = _hermite() @ (_DENSITY * function)
    return np.append(parts, math.sqrt(max(_DENSITY @ function**2 - parts @ parts, 0)))


def _orthonormal(functions: Doubles) -> Doubles:
    """A basis of what these functions span. A column of few values has few such functions."""
    sizes, axes = np.linalg.eigh((functions * _DENSITY) @ functions.T)
    kept = sizes > 1e-9
    return np.asarray((axes[:, kept] / np.sqrt(sizes[kept])).T @ functions)
