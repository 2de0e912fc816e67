"""The limits that a peer puts on what trainings may learn about its users."""

import math
from typing import Literal

from pydantic import Field

from trustveil.common.validation import Validated
from trustveil.privacy.accounting import mu_squared_of
from trustveil.privacy.masking import MIN_NODES
from trustveil.privacy.pair_counts import MAX_ITEMS

_TRAININGS_AT_EPSILON_EACH = 3


class ModelSettings(Validated):
    """The `[model]` section. Each peer enforces its own, whatever a trainer asks."""

    epsilon: float = Field(
        8.0,
        ge=0.01,
        le=1000,
        description="The privacy loss of all that one user ever adds to the network's model. "
        "A training runs at the strictest limit among its peers.",
    )
    delta: float = Field(
        1e-5, ge=1e-15, le=0.01, description="The delta that goes with every stated epsilon."
    )
    trainings: int | None = Field(
        None,
        ge=1,
        le=1000,
        description="How many trainings a user's budget is spread over. Unset, it is 1, or 3 "
        'where `epsilon_covers` is "training".',
    )
    epsilon_covers: Literal["life", "training"] | None = Field(
        None,
        description='Whether `epsilon` bounds a user\'s whole "life" or each "training". Unset, '
        'it is "life", or "training" on a peer that was made by Trustveil 0.1.0.',
    )
    new_ratings: int = Field(
        10,
        ge=1,
        description="By how many items, rated or not, a user's history must have grown since "
        "their last training for them to take part in another.",
    )
    scheduled_history: int = Field(
        15,
        ge=1,
        description="How many items a user's history must hold before a scheduled training "
        "spends their budget.",
    )
    quorum: float = Field(
        0.5,
        ge=0,
        lt=1,
        description="A sum must include more than this share of the peers that have granted its "
        "kind, and always at least three.",
    )
    pairs_epsilon: float = Field(
        8.0,
        ge=0.01,
        le=1000,
        description="The privacy loss of one event in the pair counts, where they are granted.",
    )
    pair_items: int = Field(
        3000, ge=2, le=MAX_ITEMS, description="The most items whose pairs are counted."
    )

    @property
    def trainings_allowed(self) -> int:
        each = self.epsilon_covers == "training"
        return self.trainings or (_TRAININGS_AT_EPSILON_EACH if each else 1)

    @property
    def training_mu_squared(self) -> float:
        parts = 1 if self.epsilon_covers == "training" else self.trainings_allowed
        return mu_squared_of(self.epsilon, self.delta) / parts

    @property
    def lifetime_mu_squared(self) -> float:
        return self.trainings_allowed * self.training_mu_squared

    @property
    def pairs_mu_squared(self) -> float:
        return mu_squared_of(self.pairs_epsilon, self.delta)

    def quorum_of(self, granting_peers: int) -> int:
        return max(MIN_NODES, math.floor(self.quorum * granting_peers) + 1)
