"""A user's privacy budget, as an operator sees it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BudgetStatus:
    epsilon_spent: float
    """The epsilon of all that the user has added to the model, failed trainings included."""
    epsilon_remaining: float
    """The lifetime epsilon less that."""
    epsilon_per_training: float
    epsilon_lifetime: float
    delta: float
    trainings: int
    trainings_allowed: int
    pair_events: int
    """How many of the user's events are in the pair counts, which have a budget of their own."""
    epsilon_per_pair_event: float
