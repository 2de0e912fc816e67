import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from trustveil.arrays.rows import Rows
from trustveil.privacy.clipping import UNIT
from trustveil.privacy.pair_counts import MAX_ITEMS, count_pairs, pair_weight, symmetric

pytestmark = pytest.mark.rule("R5")


def rows_of(met):
    return Rows.from_cells(*np.nonzero(met), np.arange(met.sum()), *met.shape)


def squared_change(before, after):
    change = count_pairs(rows_of(after)) - count_pairs(rows_of(before))
    return sum(value * value for value in change.tolist())


def test_one_more_event_moves_the_counts_by_less_than_one_at_every_size():
    for n in range(MAX_ITEMS):
        old, new = pair_weight(n), pair_weight(n + 1)
        assert n * new**2 + n * (n - 1) // 2 * (old - new) ** 2 < UNIT**2


@settings(max_examples=100, deadline=None, derandomize=True)
@given(arrays(bool, (4, 12)), st.integers(0, 3), st.integers(0, 11))
def test_adding_or_removing_any_event_stays_within_the_bound(met, user, item):
    other = met.copy()
    other[user, item] ^= True
    assert squared_change(met, other) < UNIT**2


def test_a_long_history_comes_close_to_the_bound():
    met = np.ones((1, 300), bool)
    assert 0.99 < squared_change(met, met & (np.arange(300) > 0)) / UNIT**2 < 1


def test_the_counts_are_the_weighted_co_occurrences():
    met = np.random.default_rng(0).random((40, 600)) < 0.1
    expected = (met.T / np.sqrt(met.sum(axis=1))) @ met
    np.fill_diagonal(expected, 0)
    assert np.allclose(symmetric(count_pairs(rows_of(met)) / UNIT, 600), expected, atol=1e-5)
