import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from tests.support.tastes import CIRCLE, ITEMS, circles, listed, model_of, profiles_of, rows_of
from trustveil.lab.plain_ease import PlainEase
from trustveil.lab.runs.home import NO_RATINGS
from trustveil.recommend.answers import UNKNOWN_USER
from trustveil.recommend.home import contributions, many_users, own_users
from trustveil.recommend.home.algebra import inverse
from trustveil.recommend.home.contributions import Contributions
from trustveil.recommend.home.model import HistoryBatch
from trustveil.recommend.home.own_users import OwnUsers
from trustveil.recommend.home.preferences import Preferences

BASKET, SECRETS = list(range(340, 348)), list(range(390, 400))


@pytest.fixture(params=["dual", "large"])
def form(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(own_users, "DUAL_USERS", 0)
    return request.param


def test_the_inverse_by_halves_is_the_inverse():
    root = np.random.default_rng(0).normal(size=(301, 301)).astype(np.float32)
    matrix = root @ root.T + 50 * np.eye(301, dtype=np.float32)
    assert np.abs(inverse(matrix) @ matrix - np.eye(301)).max() < 1e-4


def test_the_inverse_bears_with_many_users_who_are_nearly_alike():
    held = (np.random.default_rng(0).random((8, 600)) < 0.5).repeat(100, axis=0).astype(np.float32)
    matrix = held @ held.T + 25 * np.eye(800, dtype=np.float32)
    assert inverse(matrix) == pytest.approx(np.linalg.inv(matrix.astype(np.float64)), abs=1e-4)


@pytest.mark.rule("R19")
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(-8, 3))
def test_a_score_never_holds_its_largest_contribution(seed, size):
    rng = np.random.default_rng(seed)
    held = (rng.uniform(0.05, 2, (30, 12)) * (rng.random((30, 12)) < 0.2)).astype(np.float32)
    weights = (rng.lognormal(0, 4, (3, 12)) * 10**size).astype(np.float32)
    terms = np.sort(weights[:, None] * held, axis=2)
    scores = Contributions(csr_array(held)).without_largest(weights)
    assert (scores <= terms[..., :-1].sum(axis=2) * 1.001).all()
    assert not scores[:, (held > 0).sum(axis=1) < 2].any()


def test_an_asker_gets_the_scores_of_ease_fitted_without_them(form, monkeypatch):
    monkeypatch.setattr(contributions, "_MARGIN", 0)
    monkeypatch.setattr(many_users, "_FEWEST_HOLDERS", 1)
    histories = circles(120)
    everyone = Preferences(np.arange(120), rows_of(histories))
    signal = OwnUsers.fit(everyone).signals[0]
    asker = Preferences(np.array([7]), rows_of([histories[7][:8]]))
    user_ridges, item_ridges = many_users.ridge_shares(everyone.rows)
    ridge = own_users._BROAD_RIDGE if form == "dual" else many_users._HEAD_RIDGE
    dense = everyone.rows.dense() / np.sqrt(user_ridges)[:, None]
    others, penalty = np.delete(dense, 7, 0), np.diag(ridge * item_ridges)
    solution = asker.rows.dense()[0] @ np.linalg.inv(others.T @ others + penalty)
    expected = np.maximum(-solution / np.linalg.inv(dense.T @ dense + penalty).diagonal(), 0)
    unseen = ~np.isin(signal.items, asker.rows.items)
    assert expected.max() > 0
    assert signal.scores(asker)[0, unseen] == pytest.approx(
        expected[signal.items][unseen], abs=1e-5
    )


def test_a_basket_gets_items_of_its_own_circle(form):
    model = model_of(circles(400))
    assert {item // CIRCLE for item in listed(model, [80, 85, 90])} == {2}


@pytest.mark.rule("R19")
@pytest.mark.parametrize("accounts", [0, 2, 10, 50, 250])
def test_no_item_is_listed_on_one_persons_word_whatever_accounts_are_made(form, accounts):
    # Each secret has one other holder, who shares nothing with the basket.
    bystanders = [[secret, 360 + at] for at, secret in enumerate(SECRETS)]
    histories = [*circles(200), *bystanders, BASKET + SECRETS, *[BASKET] * accounts]
    plain = PlainEase(rows_of(histories)).lists(100, 10, rows_of([BASKET]))[0]
    assert accounts > 10 or set(plain) & set(SECRETS), "the control must leak"
    assert not set(listed(model_of(histories), BASKET, 20)) & set(SECRETS)


def test_an_item_on_several_peoples_word_is_listed(form):
    model = model_of([*circles(200), *[[340, 341, 399]] * 3])
    assert listed(model, [340, 341])[0] == 399


@pytest.mark.rule("R4", "R19")
def test_a_withdrawal_gives_the_fit_that_never_had_those_entries(form, monkeypatch):
    monkeypatch.setattr(many_users, "_FEWEST_HOLDERS", 1)
    histories = circles(400)
    batch = HistoryBatch.fit(profiles_of(histories), NO_RATINGS)
    kept = histories[9][:5]
    # Item 399 is new, and must wait for the next batch.
    reduced = batch.reduced_to(profiles_of([[], [*kept, 399], [1]], [8, 9, 1000]))
    fresh = HistoryBatch.fit(profiles_of([*histories[:8], [], kept, *histories[10:]]), NO_RATINGS)
    askers = Preferences(np.full(2, UNKNOWN_USER), rows_of(histories[8:10]))
    assert np.array_equal(reduced.profiles.history.items, fresh.profiles.history.items)
    for ours, theirs in zip(reduced.users.signals, fresh.users.signals, strict=True):
        _, at, theirs_at = np.intersect1d(ours.items, theirs.items, return_indices=True)
        assert ours.scores(askers)[:, at] == pytest.approx(
            theirs.scores(askers)[:, theirs_at], abs=1e-4
        )
    assert batch.reduced_to(profiles_of([[*histories[3], ITEMS - 1]], [3])) is batch
