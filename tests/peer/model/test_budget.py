import sqlite3
from contextlib import closing

import numpy as np
import pytest

from trustveil.errors import StorageFault
from trustveil.peer.engines.model import budget
from trustveil.peer.engines.model.budget import Budgets, allowance_of
from trustveil.privacy.accounting import mu_squared_of
from trustveil.recommend.model import ModelSettings
from trustveil.storage.database import Database

pytestmark = pytest.mark.rule("R6")

USER = np.array([3000])
SPREAD = ModelSettings(trainings=3)


@pytest.fixture
def database(tmp_path):
    return Database.create(tmp_path / "peer.db")


def take_part(budgets, size, settings=SPREAD, part=1.0, scheduled=False):
    """The user's clip norm in a training, of which `part` is run."""
    whole, sizes = settings.training_mu_squared, np.array([size])
    clip_norms = budgets.first_clip_norms(USER, sizes, whole, scheduled)
    budgets.enrol(USER, clip_norms, sizes)
    budgets.charge(USER, budgets.clip_norms(USER), part * whole)
    if part == 1:
        budgets.finish_training()
    return clip_norms[0]


def test_by_default_one_training_takes_the_epsilon_of_a_whole_life(database):
    settings = allowance_of(ModelSettings(), database)
    budgets = Budgets(database, settings)
    assert [take_part(budgets, size, settings) for size in (5, 500)] == [1, 0]
    status = budgets.status(USER)
    assert (status.epsilon_spent, status.epsilon_lifetime, status.trainings_allowed) == (8, 8, 1)


def test_a_budget_spread_over_three_trainings_needs_ten_new_items_for_each(database):
    budgets = Budgets(database, SPREAD)
    joined = [take_part(budgets, size) for size in (0, 1, 10, 11, 21, 500)]
    assert joined == pytest.approx([0, 1, 0, 1, 1, 0])
    status = budgets.status(USER)
    assert (status.trainings, status.epsilon_spent, status.epsilon_remaining) == (3, 8, 0)
    assert budgets.count_used_up(np.array([1, *USER, 9000])) == 1


def test_a_scheduled_training_waits_for_a_longer_history(database):
    budgets = Budgets(database, SPREAD)
    assert take_part(budgets, 14, scheduled=True) == budgets.status(USER).epsilon_spent == 0
    assert take_part(budgets, 15, scheduled=True) == 1


def test_an_abandoned_training_is_paid_for_and_the_last_is_joined_with_a_smaller_clip(database):
    budgets = Budgets(database, SPREAD)
    take_part(budgets, 5, part=0.36)
    assert [take_part(budgets, size) for size in (5, 15, 25)] == pytest.approx([1, 1, 0.8])


@pytest.mark.parametrize("seed", range(3))
def test_no_run_of_trainings_gets_more_than_the_lifetime_budget(database, seed):
    budgets, rng, released = Budgets(database, SPREAD), np.random.default_rng(seed), 0
    for step in range(30):
        part = rng.uniform(0.01, 0.9)
        released += take_part(budgets, 10 * step + 1, part=part) ** 2 * part
        if rng.random() < 0.2:
            budgets.forget(USER)
    assert 2.9 < released <= 3 + 1e-12


def test_spending_outlasts_forgetting_and_restarts(database):
    budgets = Budgets(database, SPREAD)
    take_part(budgets, 50)
    budgets.forget(USER)
    reopened = Budgets(Database(database.path), SPREAD)
    assert reopened.status(USER) == budgets.status(USER)
    assert reopened.status(USER).epsilon_spent > 4


@pytest.mark.rule("R12")
def test_a_peer_of_the_first_release_keeps_its_spending_and_its_allowance(tmp_path):
    with closing(sqlite3.connect(tmp_path / "peer.db")) as old, old:
        old.executescript(f"PRAGMA user_version = 1; {budget._FIRST_SCHEMA}")
        row = [int(USER[0]), mu_squared_of(8, 1e-5)]
        old.execute("INSERT INTO model_budgets VALUES (?, ?, 1, 20, NULL, 20)", row)
    database = Database(tmp_path / "peer.db")
    settings = allowance_of(ModelSettings(), database)
    budgets = Budgets(database, settings)
    status = budgets.status(USER)
    assert (status.epsilon_spent, status.epsilon_per_training, status.trainings) == (8, 8, 1)
    assert status.epsilon_lifetime == pytest.approx(15.86, abs=0.01)
    joined = [take_part(budgets, size, settings) for size in (29, 30, 40, 50)]
    assert joined == pytest.approx([0, 1, 1, 0])
    chosen = allowance_of(ModelSettings(epsilon_covers="life"), database)
    assert Budgets(database, chosen).status(USER).epsilon_lifetime == 8


@pytest.mark.rule("R17")
def test_damaged_accounts_are_not_read_as_unspent(database):
    budgets = Budgets(database, SPREAD)
    take_part(budgets, 50)
    with database.transaction() as sql:
        sql.execute("UPDATE budget_pages SET accounts = zeroblob(length(accounts))")
    with pytest.raises(StorageFault, match=r"peer\.db is damaged"):
        take_part(budgets, 60)
