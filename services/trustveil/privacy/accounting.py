"""Exact accounting for Gaussian noise (Balle and Wang 2018; Dong, Roth and Su 2022).

A sum that one user can move by at most 1, released with Gaussian noise of deviation 1 / mu, is
mu-Gaussian differentially private. Budgets are kept as mu^2, because that adds up over releases,
even when each is chosen after seeing the others, and converts to (epsilon, delta) with no slack.
"""

import math
from collections.abc import Callable

from scipy.special import log_ndtr


def delta_of(mu_squared: float, epsilon: float) -> float:
    """The smallest delta that holds with this epsilon."""
    mu = math.sqrt(mu_squared)
    above = math.exp(log_ndtr(mu / 2 - epsilon / mu))
    return above - math.exp(epsilon + log_ndtr(-mu / 2 - epsilon / mu))


def mu_squared_of(epsilon: float, delta: float) -> float:
    """The largest mu^2 that is (epsilon, delta)-private."""
    return _crossing(lambda mu_squared: delta_of(mu_squared, epsilon) > delta)[0]


def epsilon_of(mu_squared: float, delta: float) -> float:
    """The smallest epsilon that holds at this mu^2."""
    if mu_squared <= 0:
        return 0.0
    return _crossing(lambda epsilon: delta_of(mu_squared, epsilon) <= delta)[1]


def _crossing(passed: Callable[[float], bool]) -> tuple[float, float]:
    """Both sides of the point where `passed` turns true, so that a caller can take the safe one."""
    low, high = 0.0, 1.0
    while not passed(high):
        low, high = high, 2 * high
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (low, middle) if passed(middle) else (middle, high)
    return low, high
