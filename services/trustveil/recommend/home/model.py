"""A peer's home model: all of its sources, weighed, as one `Recommender`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from trustveil.arrays.lookup import among, positions
from trustveil.arrays.rows import Ints, Rows, Scale
from trustveil.arrays.sparse import cell_keys, with_rows
from trustveil.recommend.answers import NO_ITEM, Predictions, Profiles, RankingRequest, Rankings
from trustveil.recommend.home import benefit
from trustveil.recommend.home.benefit_report import BenefitRow
from trustveil.recommend.home.network import model_signals
from trustveil.recommend.home.own_users import OwnUsers
from trustveil.recommend.home.preferences import Preferences
from trustveil.recommend.home.ranker import Ranker, filled, usable
from trustveil.recommend.home.ratings import OwnRatings, RatingBlend, listed_predictions
from trustveil.recommend.home.signals import Signal
from trustveil.recommend.model.item_model import ItemModel, own_means
from trustveil.recommend.provenance import Provenance


@dataclass(frozen=True, eq=False)
class HistoryBatch:
    """The users' histories as they stood at one time, and what is learned from them alone."""

    profiles: Profiles
    """In order of slot."""
    scale: Scale
    users: OwnUsers
    ratings: OwnRatings | None

    @classmethod
    def fit(cls, profiles: Profiles, scale: Scale) -> Self:
        users = OwnUsers.fit(Preferences.of(profiles, scale))
        return cls(profiles, scale, users, OwnRatings.fit(profiles, scale))

    @classmethod
    def of_nobody(cls, item_count: int, scale: Scale) -> Self:
        return cls.fit(Profiles(np.zeros(0, np.int64), Rows.empty(0, item_count)), scale)

    def reduced_to(self, remaining: Profiles) -> Self:
        """Without the entries that these users no longer offer. Nothing new enters that way."""
        rows = positions(self.profiles.slots, remaining.slots)
        remaining, rows = remaining.take(np.flatnonzero(rows >= 0)), rows[rows >= 0]
        before = self.profiles.take(rows)
        pairs = [(before.ratings, remaining.ratings), (_events(before), _events(remaining))]
        ratings, events = (now.where(among(cell_keys(now), cell_keys(old))) for old, now in pairs)
        if len(ratings.items) + len(events.items) == sum(len(old.items) for old, _ in pairs):
            return self
        profiles = Profiles(
            self.profiles.slots,
            with_rows(self.profiles.ratings, rows, ratings),
            with_rows(_events(self.profiles), rows, events),
        )
        users = self.users.reduced_to(Preferences.of(profiles, self.scale), remaining.slots)
        return type(self)(profiles, self.scale, users, OwnRatings.fit(profiles, self.scale))


def _events(profiles: Profiles) -> Rows:
    ratings = profiles.ratings
    return (
        Rows.empty(len(ratings), ratings.item_count) if profiles.events is None else profiles.events
    )


@dataclass(frozen=True, eq=False)
class HomeModel:
    batch: HistoryBatch
    signals: Sequence[Signal]
    """All that were on offer. The ranker has those that proved helpful."""
    ranker: Ranker
    network: ItemModel | None
    rating_blend: RatingBlend | None
    absence: str
    """Why there is no model from the network, if there is none."""

    @classmethod
    def weighed(
        cls,
        batch: HistoryBatch,
        others: Sequence[Signal] = (),
        network: ItemModel | None = None,
        absence: str = "there is no model from the network",
    ) -> Self:
        """`others` are the signals of text and of pair counts."""
        signals = usable(
            [*batch.users.signals, *others, *(model_signals(network) if network else ())]
        )
        ratings = (
            RatingBlend.weighed(batch.ratings, network, batch.scale) if batch.ratings else None
        )
        ranker = Ranker.weighed(signals, batch.users.histories)
        return cls(batch, signals, ranker, network, ratings, absence)

    def predict(self, profiles: Profiles, rows: Ints, items: Ints) -> Predictions:
        if self.rating_blend:
            predictions = self.rating_blend.predict(profiles.ratings, rows, items)
            return replace(predictions, provenance=self.provenance)
        if self.network:
            return listed_predictions(self.network, profiles.ratings, rows, items)
        return own_means(profiles, rows, self.batch.scale, self.absence)

    def recommend(self, request: RankingRequest) -> Rankings:
        askers = Preferences.of(request.profiles, self.batch.scale)
        lists = self.ranker.lists(askers, request.count, request.allowed)
        reasons = self.ranker.reasons(askers, lists, request.reasons) if request.reasons else None
        return ranked(lists, request, self.provenance, reasons)

    @cached_property
    def provenance(self) -> Provenance:
        if self.network:
            return Provenance()
        basis = "items come in the catalogue's order"
        if self.batch.users.signals:
            basis = "answers are learned from this peer's own users"
        elif self.signals:
            basis = "items are ranked by what the catalogue says of them"
        return Provenance(notes=(f"{self.absence}, so {basis}",))

    @cached_property
    def benefit(self) -> tuple[int, list[BenefitRow]]:
        return benefit.measure(self.signals, self.batch.users.histories)


def ranked(
    lists: Ints, request: RankingRequest, provenance: Provenance, reasons: Ints | None
) -> Rankings:
    """A score is one over its rank, since the blend's own numbers would tell more (R19)."""
    lists = filled(lists, request)
    scores = np.where(lists == NO_ITEM, -np.inf, 1 / np.arange(1, lists.shape[1] + 1))
    return Rankings(lists, scores.astype(np.float32), provenance, reasons)
