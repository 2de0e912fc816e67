"""No user, however odd, moves any sum by more than the clip, whatever the query holds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from trustveil.arrays.rows import Rows
from trustveil.privacy.clipping import UNIT, outer_sum, second_moment_sum
from trustveil.recommend.answers import Profiles
from trustveil.recommend.model.queries import ItemQuery, Statistic, clipped_sum

pytestmark = pytest.mark.rule("R5")

ITEMS, USERS = 9, 5
finite = st.floats(-2, 2, width=32) | st.floats(width=32, allow_nan=False, allow_infinity=False)
anything = finite | st.sampled_from([np.nan, np.inf, -np.inf])
clip_norms = arrays(np.float64, USERS, elements=st.floats(0, 1) | st.just(1))


def squared_norm(integers):
    return sum(value * value for value in integers.ravel().tolist())


def answer(query, ratings, norms):
    return clipped_sum(query, Profiles(np.arange(len(ratings)), ratings), norms)


def rows_of(values, present):
    return Rows.from_cells(*np.nonzero(present), values[present], *present.shape)


@st.composite
def queries(draw):
    weights = draw(arrays(np.float32, ITEMS, elements=finite).filter(np.any))
    shape = draw(st.sampled_from([(0, 0), *((int(np.count_nonzero(weights)), k) for k in (1, 3))]))
    return ItemQuery(
        draw(st.sampled_from(Statistic)),
        draw(arrays(np.float32, ITEMS, elements=finite)),
        weights,
        draw(arrays(np.float32, shape, elements=finite)),
    )


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    queries(),
    arrays(np.float32, (USERS, ITEMS + 1), elements=st.floats(-0.5, 0.5, width=32) | anything),
    arrays(bool, (USERS, ITEMS + 1)),
    arrays(bool, (USERS, ITEMS + 1)),
    clip_norms,
)
def test_a_sum_is_exactly_its_users_own_terms_and_each_is_clipped(query, values, has, met, norm):
    strengths = np.nan_to_num(values[::-1])
    users = Profiles(np.arange(USERS), rows_of(values, has), rows_of(strengths, met))
    terms = [clipped_sum(query, users.take(np.array([u])), norm[[u]]) for u in range(USERS)]
    assert np.array_equal(clipped_sum(query, users, norm), sum(terms))
    for term, limit, size in zip(terms, norm, users.history.sizes, strict=True):
        assert term.shape == (query.size,)
        assert squared_norm(term) <= (UNIT * limit) ** 2 * (size > 0)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(arrays(np.float32, (1, ITEMS), elements=anything), arrays(np.float64, (1, 4)))
def test_the_clip_does_not_rely_on_its_caller_to_normalise(row, vector):
    rows = rows_of(row, np.ones(row.shape, bool))
    assert squared_norm(outer_sum(rows, vector, np.ones(1))) <= UNIT**2
    assert squared_norm(second_moment_sum(row, np.ones(1))) <= UNIT**2


@pytest.mark.parametrize("statistic", Statistic)
@pytest.mark.parametrize("norm", [1, 0.3])
def test_someone_who_rates_everything_comes_close_to_the_clip_but_not_past_it(statistic, norm):
    count = 1000
    extremes = (
        np.full(count, 0.5) if statistic is Statistic.HEAD_COUNT else np.resize([0.5, -0.5], count)
    )
    row = Rows.from_sizes([count], np.arange(count), extremes, count)
    term = answer(ItemQuery(statistic, np.zeros(count), np.ones(count)), row, np.array([norm]))
    assert 0.98 < squared_norm(term) ** 0.5 / (UNIT * norm) <= 1


def test_a_users_term_is_the_same_wherever_they_stand_even_if_the_query_magnifies_rounding():
    count, rng = 301, np.random.default_rng(0)
    rows = rows_of(np.zeros((37, count), np.float32), np.ones((37, count), bool))
    weights = rng.random(count).astype(np.float32)
    query = ItemQuery(
        Statistic.SECOND_MOMENTS, 0 * weights, weights, (weights / np.linalg.norm(weights))[:, None]
    )
    one = answer(query, rows.take(np.array([0])), np.ones(1))
    assert one.any()
    assert np.array_equal(answer(query, rows, np.ones(37)), 37 * one)


def test_an_item_that_was_only_rejected_is_not_counted_as_chosen():
    users = Profiles(np.arange(1), Rows.empty(1, 3), Rows.from_sizes([2], [0, 2], [0, 1], 3))
    assert users.chosen.items.tolist() == [2]
    assert users.history.items.tolist() == [0, 2]
