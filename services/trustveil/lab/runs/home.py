"""The default engine in one process: members that each learn at home, around the masked sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trustveil.arrays.rows import Ints, Rows, Scale
from trustveil.lab.runs import PEERS, model
from trustveil.lab.runs.routing import RoutedRecommender
from trustveil.privacy.masking import MIN_NODES
from trustveil.recommend.answers import Profiles, Recommender
from trustveil.recommend.home.model import HistoryBatch, HomeModel
from trustveil.recommend.home.pairs import pair_signals
from trustveil.recommend.home.signals import Signal
from trustveil.recommend.model.item_model import ItemModel
from trustveil.recommend.model.pairs import PairCounts
from trustveil.recommend.settings import Settings

NO_MODEL = "there are too few users or members for the network to train at this epsilon"
NO_RATINGS = Scale(1, 5)
"""Events have no scale, so any will do."""


def dealt(users: int, members: int, rng: np.random.Generator) -> Ints:
    """Each user's member, at random and evenly."""
    return rng.permutation(users) % members


@dataclass(frozen=True, eq=False)
class SimulatedMembers:
    """Each user's slot is their row in `users`."""

    users: Profiles
    member_of_user: Ints
    scale: Scale
    settings: Settings
    rng: np.random.Generator
    private: bool = True

    @property
    def count(self) -> int:
        return int(self.member_of_user.max()) + 1

    @cached_property
    def network(self) -> ItemModel | None:
        if self.count < MIN_NODES:
            return None
        arguments = (self.scale, self.settings, self.rng, self.count, self.private)
        return model.network_model(self.users, *arguments)

    def batch(self, member: int) -> HistoryBatch:
        return HistoryBatch.fit(
            self.users.take(np.flatnonzero(self.member_of_user == member)), self.scale
        )

    def pair_signals(self, member: int) -> list[Signal]:
        return pair_signals(self._pair_counts(member)) if self._pair_counts else []

    def recommender(self, text: Sequence[Signal] = (), joined: bool = True) -> Recommender:
        network = self.network if joined else None
        models = [
            HomeModel.weighed(self.batch(member), text, network, NO_MODEL)
            for member in range(self.count)
        ]
        return RoutedRecommender(self.member_of_user, models.__getitem__)

    @cached_property
    def _pair_counts(self) -> Callable[[int], PairCounts] | None:
        if self.network is None:
            return None
        return model.pair_counts(
            self.users, self.member_of_user, self.network, self.settings, self.rng
        )


def fit(
    train: Rows,
    scale: Scale,
    settings: Settings,
    rng: np.random.Generator,
    private: bool = True,
    *,
    members: int = PEERS,
    text: Sequence[Signal] = (),
    joined: bool = True,
) -> Recommender:
    """Ratings dealt among members who grant `sums` or, unless `joined`, share nothing."""
    users, homes = Profiles(np.arange(len(train)), train), dealt(len(train), members, rng)
    return SimulatedMembers(users, homes, scale, settings, rng, private).recommender(text, joined)
