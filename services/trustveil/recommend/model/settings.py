"""The limits that a node puts on what trainings may learn about its users."""

from pydantic import Field

from trustveil.common.validation import Validated


class ModelSettings(Validated):
    """The `[model]` section. Each node enforces its own, whatever a trainer asks."""

    epsilon: float = Field(
        8.0,
        ge=0.01,
        le=1000,
        description="The privacy loss of one training for one whole user. Three trainings at 8 "
        "come to 16 in all. A training runs at the strictest limit among its nodes.",
    )
    delta: float = Field(
        1e-5, ge=1e-15, le=0.01, description="The delta that goes with every stated epsilon."
    )
    trainings: int = Field(
        3, ge=1, le=1000, description="How many trainings one user may ever take part in."
    )
    new_ratings: int = Field(
        10,
        ge=1,
        description="How many ratings a user must have added since their last training to take "
        "part in another.",
    )
