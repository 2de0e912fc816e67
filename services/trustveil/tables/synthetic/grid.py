"""The epsilons at which a table's private steps end, and what each costs.

Costs are the rho of zero-concentrated differential privacy, which adds up even when each
measurement is chosen after seeing the others. A discrete Gaussian of variance v on counts that one
person moves by at most d costs d^2 / 2v. That, and the conversion to (epsilon, delta), are from
Canonne, Kamath and Steinke, "The Discrete Gaussian for Differential Privacy" (2020).

Stored steps were paid for on this grid, so none of these figures may ever change.
"""

import math
from bisect import bisect_right
from functools import cache

from trustveil.errors import InvalidInput

EPSILONS = (0.1, 0.25, 0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 10.0, 16.0)
DELTA = 1e-9
THRESHOLD_DELTA = DELTA / 4
"""The part of delta that is the chance of ever listing a value which one person alone holds."""
CENSUS_RHO = 5e-5
"""Set aside from every person's budget, for the count that decides when new people are measured."""


def afforded(epsilon: float) -> int:
    """How many steps a level with this epsilon may read."""
    if not epsilon >= EPSILONS[0]:
        raise InvalidInput(
            f"epsilon {epsilon:g} is below {EPSILONS[0]:g}, the least that a synthetic level "
            "can have"
        )
    return bisect_right(EPSILONS, epsilon)


@cache
def rho_of(epsilon: float) -> float:
    """A rho that gives this epsilon. Every order of Renyi divergence gives one; take the best."""
    log_delta = math.log(DELTA - THRESHOLD_DELTA)
    return max(
        (epsilon - math.log1p(-1 / order) + (log_delta + math.log(order)) / (order - 1)) / order
        for order in (1 + 1.01**power for power in range(-100, 700))
    )
