"""A user's privacy budget, as an operator sees it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BudgetStatus:
    epsilon_spent: float
    """The epsilon of everything the user has taken part in, failed trainings included."""
    epsilon_remaining: float
    """The lifetime epsilon less that."""
    epsilon_per_training: float
    epsilon_lifetime: float
    delta: float
    trainings: int
    trainings_allowed: int
