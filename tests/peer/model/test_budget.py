import numpy as np
import pytest

from trustveil.peer.engines.model.budget import Budgets
from trustveil.peer.store import open_database
from trustveil.recommend.model import ModelSettings
from trustveil.storage.database import Database

USER = np.array([1])


@pytest.fixture
def budgets(tmp_path):
    return Budgets(Database.create(tmp_path / "peer.db"), ModelSettings())


def take_part(budgets, ratings, training, parts=(0.25, 0.75), finished=True):
    """The user's reach in each round of a training."""
    whole = left = budgets.training_cost
    reaches = []
    for part in parts:
        reaches.append(budgets.charge(USER, np.array([ratings]), training, part * whole, left)[0])
        left -= part * whole
    if finished:
        budgets.settle([training])
    return reaches


def test_a_later_training_needs_ten_new_ratings_and_there_are_at_most_three(budgets):
    sizes = [0, 1, 10, 11, 21, 500]
    joined = [take_part(budgets, size, bytes([n]))[0] for n, size in enumerate(sizes)]
    assert joined == pytest.approx([0, 1, 0, 1, 1, 0])
    standing = budgets.standing(USER)
    assert (standing.trainings, standing.epsilon_remaining) == (3, 0)
    assert budgets.count_used_up(np.array([1, 2])) == 1


def test_a_failed_training_is_paid_for_and_the_last_one_is_joined_with_a_smaller_clip(budgets):
    take_part(budgets, 5, b"failed", parts=[0.36], finished=False)
    assert budgets.standing(USER).epsilon_spent > 4
    assert take_part(budgets, 5, b"a") == take_part(budgets, 15, b"b") == [1, 1]
    assert take_part(budgets, 25, b"c") == pytest.approx([0.8, 0.8])


@pytest.mark.parametrize("seed", range(5))
def test_no_order_of_rounds_gets_more_than_the_lifetime_budget(budgets, seed):
    rng, released = np.random.default_rng(seed), 0
    left = np.full(8, budgets.training_cost)
    for step in range(60):
        training = rng.integers(len(left))
        cost = left[training] * rng.uniform(0.01, 0.9)
        size = np.array([10 * step + 1])
        (reach,) = budgets.charge(USER, size, bytes([training]), cost, left[training])
        released += reach**2 * cost
        left[training] -= cost
        if rng.random() < 0.1:
            budgets.forget(USER)
    assert 2.9 < released / budgets.training_cost <= 3 + 1e-12


def test_spending_outlasts_forgetting_and_restarts(tmp_path, budgets):
    take_part(budgets, 50, b"a")
    budgets.forget(USER)
    reopened = Budgets(open_database(tmp_path), ModelSettings())
    assert reopened.standing(USER).epsilon_spent == 8
    assert take_part(reopened, 1, b"b") == [1, 1]
