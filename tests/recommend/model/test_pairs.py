import numpy as np
import pytest

from trustveil.cluster.generated import generate_ratings
from trustveil.lab.runs.model import network_model, pair_counts
from trustveil.privacy.clipping import UNIT
from trustveil.privacy.pair_counts import count_pairs, pair_total
from trustveil.recommend.answers import Profiles
from trustveil.recommend.model.pairs import PairCounts, holds_signal
from trustveil.recommend.model.queries import among_items
from trustveil.recommend.settings import Settings


def noisy(items, level, rng):
    return PairCounts.from_total(items, level + rng.normal(size=pair_total(len(items))), 1.0)


def test_a_member_holds_the_others_counts_with_the_stated_noise():
    ratings, _ = generate_ratings(900, 100)
    rows, rng, member = ratings.rows(), np.random.default_rng(0), np.arange(900) % 3
    users = Profiles(np.arange(900), rows)
    model = network_model(users, ratings.scale, Settings(), rng)
    held = pair_counts(users, member, model, Settings(), rng)(1)
    truth = count_pairs(among_items(rows.take(np.flatnonzero(member != 1)), held.items)) / UNIT
    assert np.mean((held.triangle - truth) ** 2) == pytest.approx(held.noise_variance, rel=0.1)


def test_equal_trainings_add_up_and_a_newly_counted_item_has_less_noise():
    rng = np.random.default_rng(0)
    both = noisy(np.arange(200), 5, rng).merged(noisy(np.arange(100, 300), 5, rng))
    assert both.items.tolist() == list(range(100, 300))
    assert both.variances == pytest.approx([2] * 100 + [1] * 100, rel=0.02)
    old, mixed = both.triangle[: pair_total(100)], both.counts[:100, 100:]
    assert (old.mean(), old.var()) == pytest.approx((10, 2), rel=0.05)
    assert (mixed.mean(), mixed.var()) == pytest.approx((5, 1), rel=0.05)


def test_a_training_with_few_events_adds_next_to_no_noise():
    rng, items = np.random.default_rng(0), np.arange(200)
    both = noisy(items, 5, rng).merged(noisy(items, 0.1, rng))
    assert both.noise_variance < 1.05
    assert both.triangle.var() == pytest.approx(both.noise_variance, rel=0.05)


def test_noise_alone_is_no_signal():
    noise = np.random.default_rng(0).normal(size=10_000)
    assert not holds_signal(noise, 1)
    assert holds_signal(noise + 0.1, 1)
