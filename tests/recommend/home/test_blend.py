from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.tastes import (
    CIRCLE,
    ITEMS,
    asked,
    circles,
    listed,
    model_of,
    profiles_of,
    rows_of,
)
from trustveil.arrays.rows import Rows, Scale
from trustveil.cluster.generated import generate_ratings
from trustveil.lab import metrics
from trustveil.lab.runs.home import NO_RATINGS, SimulatedMembers
from trustveil.lab.splits import random_split
from trustveil.recommend.answers import NO_ITEM, Profiles, RankingRequest
from trustveil.recommend.home import own_users
from trustveil.recommend.home.model import HistoryBatch, HomeModel
from trustveil.recommend.home.pairs import pair_signals
from trustveil.recommend.home.preferences import Preferences
from trustveil.recommend.home.signals import Source
from trustveil.recommend.home.text import text_signals
from trustveil.recommend.model.pairs import PairCounts
from trustveil.recommend.settings import Settings

TITLES = [f"circle{item // CIRCLE} number{item}" for item in range(ITEMS)]


@pytest.fixture(scope="module")
def model():
    return model_of(circles(300), text_signals(TITLES, {}))


def counts_of(histories, noise=0.6):
    dense = rows_of(histories).dense()
    counts = np.triu(
        dense.T @ dense / 12**0.5 + np.random.default_rng(0).normal(0, noise, (ITEMS,) * 2), 1
    )
    return PairCounts(np.arange(ITEMS), np.float32(counts + counts.T), np.full(ITEMS, noise**2))


def sources_of(model):
    return {signal.source for signal in model.ranker.proposers.signals}


@pytest.mark.rule("R19")
def test_scores_are_ranks(model):
    assert asked(model, [1, 2], 4).scores[0] == pytest.approx([1, 1 / 2, 1 / 3, 1 / 4])


def test_a_longer_list_starts_as_a_shorter_one_and_ends_when_the_items_do(model):
    whole = listed(model, [1, 2], 1000)
    assert all(listed(model, [1, 2], count) == whole[:count] for count in (1, 10, 33, 200))
    assert sorted(whole[: ITEMS - 2]) == [0, *range(3, ITEMS)]
    assert set(whole[ITEMS - 2 :]) == {NO_ITEM}


def test_a_narrow_filter_still_fills_the_list_with_its_best_first(model):
    allowed = np.isin(np.arange(ITEMS), [1, 5, 200, 201, 398, 399])
    found = listed(model, [1, 2], 6, allowed=allowed)
    assert found[0] == 5 and sorted(found) == [NO_ITEM, 5, 200, 201, 398, 399]


def test_many_askers_at_once_get_the_lists_that_each_gets_alone(model):
    users = profiles_of(circles(70))
    together = model.recommend(RankingRequest(users, 5)).items
    apart = [model.recommend(RankingRequest(users.take(np.array([u])), 5)).items for u in range(70)]
    assert np.mean(together == np.vstack(apart)) > 0.98


def test_a_stranger_gets_the_most_popular_items(model):
    holders = rows_of(circles(300)).item_sizes()
    assert holders[listed(model, [])].tolist() == sorted(holders, reverse=True)[:10]


def test_an_item_that_nobody_has_chosen_is_found_by_its_text():
    tags = {"tags": [("rare",) if item in (3, 398, 399) else () for item in range(ITEMS)]}
    model = model_of(circles(300), text_signals(TITLES, tags))
    assert 398 in listed(model, [399], 5)
    assert 399 in listed(model_of([], text_signals(TITLES, tags)), [3], 2)


@pytest.mark.rule("R19")
def test_reasons_are_the_askers_own_items_that_matter(model):
    answer = asked(model, [0, 1, 200, 201], 20, reasons=2)
    for item, reasons in zip(answer.items[0], answer.reasons[0], strict=True):
        assert set(reasons) <= {0, 1, 200, 201, NO_ITEM}
        assert reasons[0] // CIRCLE == item // CIRCLE


def test_a_strong_preference_counts_for_more_and_a_dislike_for_nothing(model):
    def circles_listed(strengths):
        events = rows_of([[0, 200]]).with_values(strengths)
        request = RankingRequest(Profiles(np.array([-1]), Rows.empty(1, ITEMS), events), 5)
        return set(model.recommend(request).items[0] // CIRCLE)

    assert circles_listed([4, 0.3]) == circles_listed([1, 0]) == {0}
    assert circles_listed([0.3, 4]) == {5}


def test_a_rating_overrules_an_event_with_the_same_item():
    both = Profiles(np.array([0]), rows_of([[1, 2]]).with_values([1, 5]), rows_of([[1, 3]]))
    low, high, event = Preferences.of(both, Scale(1, 5)).rows.values
    assert low < 0.3 and high > event == 1


def test_pair_counts_teach_a_small_member_what_its_own_users_cannot():
    model = model_of(circles(6), pair_signals(counts_of(circles(2000, seed=1))))
    assert {item // CIRCLE for item in listed(model, [280, 285])} == {7}


@pytest.mark.parametrize("counts", [0, np.nan, 1e30], ids=["noise", "nan", "huge"])
def test_pair_counts_that_hold_nothing_do_no_harm(counts):
    noise = counts_of([[]])
    signals = pair_signals(replace(noise, counts=noise.counts + np.float32(counts)))
    assert {item // CIRCLE for item in listed(model_of(circles(300), signals), [80, 85])} == {2}


def test_a_poisoned_source_gets_no_weight():
    histories, shuffle = circles(300), np.random.default_rng(0).permutation(ITEMS)
    honest = circles(2000, seed=1)
    everyone = profiles_of([shuffle[own].tolist() for own in honest])
    rng = np.random.default_rng(0)
    network = SimulatedMembers(everyone, everyone.slots % 3, NO_RATINGS, Settings(), rng)
    poisoned = model_of(histories, network.pair_signals(0), network.network)
    assert {signal.source for signal in poisoned.signals} == {
        Source.OWN_USERS,
        Source.SUMS,
        Source.PAIRS,
    }
    assert sources_of(poisoned) == {Source.OWN_USERS}
    assert Source.PAIRS in sources_of(model_of(histories, pair_signals(counts_of(honest))))


def test_benefit_sees_the_source_that_helps_and_not_the_one_that_does_not():
    junk = [f"word{number}" for number in np.random.default_rng(0).integers(40, size=ITEMS)]
    others = [*pair_signals(counts_of(circles(3000, seed=1))), *text_signals(junk, {})]
    users, rows = model_of(circles(32), others).benefit
    found = {row.name: row for row in rows}
    assert users == 32 and list(found) == ["popularity", "alone", "text", "pairs", "all"]
    assert found["popularity"].gain_high < 0 < found["pairs"].gain_low
    assert found["text"].gain_low <= 0
    assert all(row.low < row.ndcg < row.high for row in rows[1:])
    assert model_of(circles(10)).benefit == (10, [])


def test_predictions_gain_from_own_ratings_and_ignore_a_poisoned_model():
    ratings, rng = generate_ratings(900, 100)[0], np.random.default_rng(0)
    split, scale = random_split(ratings.rows(), ratings.scale, 0.2, rng), ratings.scale

    def network_of(rows):
        users = Profiles(np.arange(len(rows)), rows)
        return SimulatedMembers(users, users.slots % 3, scale, Settings(), rng).network

    honest, poisoned = (
        network_of(split.train),
        network_of(split.train.with_values(6 - split.train.values)),
    )
    poisoned = replace(poisoned, effects=poisoned.effects * 5)
    batch = HistoryBatch.fit(Profiles(np.arange(900), split.train), scale)
    alone, joined, misled = (
        metrics.mae(HomeModel.weighed(batch, (), network), split)
        for network in (None, honest, poisoned)
    )
    assert joined < metrics.mae(honest, split) - 0.01
    assert max(joined, misled) < alone + 0.005


@pytest.mark.rule("R14")
@pytest.mark.parametrize("number", [np.nan, np.inf, 1e38, 0])
def test_a_model_with_wild_numbers_cannot_spoil_the_lists(number):
    users = profiles_of(circles(600))
    rng = np.random.default_rng(0)
    honest = SimulatedMembers(users, users.slots % 3, NO_RATINGS, Settings(), rng).network
    names = ("projection", "item_factors", "popularity")
    wild = replace(honest, **{name: np.full_like(getattr(honest, name), number) for name in names})
    assert {item // CIRCLE for item in listed(model_of(circles(300), (), wild), [80, 85])} == {2}


_CELLS = st.lists(st.tuples(st.integers(0, 13), st.integers(0, 5), st.integers(0, 5)), max_size=80)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(_CELLS, _CELLS, st.integers(1, 6), st.booleans())
@pytest.mark.filterwarnings("error")
def test_any_tiny_peer_lists_each_unseen_item_once(ratings, events, item_count, is_large):
    def rows(cells):
        users, items, values = np.array(cells, np.int64).reshape(-1, 3).T
        return Rows.from_cells(users, items % item_count, values, 14, item_count)

    users = Profiles(np.arange(14), rows(ratings), rows(events))
    with patch.object(own_users, "DUAL_USERS", 0 if is_large else 14):
        batch = HistoryBatch.fit(users, Scale(0, 5))
    model = HomeModel.weighed(batch, text_signals(["a b", "a", "b", "", "c", "c"][:item_count], {}))
    answer = model.recommend(RankingRequest(users, 7, reasons=2))
    for user, (items, reasons) in enumerate(zip(answer.items, answer.reasons, strict=True)):
        seen = users.history.row(user)[0].tolist()
        assert sorted([*seen, *items[items != NO_ITEM]]) == list(range(item_count))
        assert set(reasons.ravel()) <= {*seen, NO_ITEM}
    values = model.predict(users, users.slots, users.slots % item_count).values
    assert ((values >= 0) & (values <= 5)).all()
