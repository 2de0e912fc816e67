"""Small made-up histories for the tests of learning at home."""

import numpy as np

from trustveil.arrays.rows import Rows
from trustveil.lab.runs.home import NO_RATINGS
from trustveil.recommend.answers import UNKNOWN_USER, Profiles, RankingRequest
from trustveil.recommend.home.model import HistoryBatch, HomeModel

ITEMS, CIRCLE = 400, 40
"""Items 0 to 319 form eight circles of 40. Nobody chooses the rest."""


def circles(users, seed=0):
    """Each user chooses twelve items of one circle, its first ones most often."""
    rng, odds = np.random.default_rng(seed), 1 / np.arange(5, 5 + CIRCLE)
    picks = [rng.choice(CIRCLE, 12, replace=False, p=odds / odds.sum()) for _ in range(users)]
    return [(own + user % 8 * CIRCLE).tolist() for user, own in enumerate(picks)]


def rows_of(histories):
    items = [item for history in histories for item in sorted(history)]
    return Rows.from_sizes([len(h) for h in histories], items, np.ones(len(items)), ITEMS)


def profiles_of(histories, slots=None):
    slots = np.arange(len(histories)) if slots is None else np.array(slots)
    return Profiles(slots, Rows.empty(len(histories), ITEMS), rows_of(histories))


def model_of(histories, others=(), network=None):
    return HomeModel.weighed(HistoryBatch.fit(profiles_of(histories), NO_RATINGS), others, network)


def asked(model, basket, count=10, **options):
    return model.recommend(RankingRequest(profiles_of([basket], [UNKNOWN_USER]), count, **options))


def listed(model, basket, count=10, **options):
    return asked(model, basket, count, **options).items[0].tolist()
