import statistics
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from trustveil.arrays.lookup import among
from trustveil.arrays.rows import Rows, Scale
from trustveil.errors import NotReady
from trustveil.privacy.decoys import cell_keys, draw_items
from trustveil.privacy.disguise import DisguiseSettings, disguise
from trustveil.privacy.obfuscation import obfuscate
from trustveil.privacy.zscores import zscores

SCALE = Scale(1, 5)
STANDARD = DisguiseSettings()
PAPER = DisguiseSettings(**DisguiseSettings.PAPER)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def ratings_of(rng, users=400, size=100, items=1000):
    rated = [np.sort(rng.choice(items, size, replace=False)) for _ in range(users)]
    values = rng.integers(1, 6, users * size)
    return Rows.from_sizes([size] * users, np.concatenate(rated), values, items)


def one_row(values, items=50):
    return Rows.from_sizes([len(values)], range(len(values)), values, items)


def parts(ratings, seen):
    """The noise on the real cells, a user to a line, and the decoys."""
    real = among(cell_keys(seen), cell_keys(ratings))
    noise = seen.values[real] - zscores(ratings).values
    return noise.reshape(len(ratings), -1), seen.where(~real)


def test_zscores_of_a_worked_example():
    # The mean is 5 and the deviation 2.
    scores = zscores(one_row([2, 4, 4, 4, 5, 5, 7, 9])).values
    assert scores.tolist() == [-1.5, -0.5, -0.5, -0.5, 0, 0, 1, 2]


def test_zscores_agree_with_a_loop(rng):
    ratings = ratings_of(rng, users=20, size=30)
    for user in range(20):
        row = ratings.row(user)[1].tolist()
        expected = [(value - statistics.mean(row)) / statistics.pstdev(row) for value in row]
        assert zscores(ratings).row(user)[1] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("row", [[4], [3.3] * 7, [0.1] * 1000])
def test_zscores_of_equal_ratings_are_zero(row):
    assert not zscores(one_row(row)).values.any()


def test_a_row_of_equal_ratings_looks_like_any_other(rng):
    varied = ratings_of(rng, size=20)
    flat = varied.with_values(np.full(len(varied.values), 5))
    spreads = [disguise(rows, SCALE, STANDARD, rng).deviations() for rows in (varied, flat)]
    assert stats.ks_2samp(*spreads).pvalue > 0.01


@pytest.mark.parametrize("beta", [0.5, 1, 3])
def test_everyone_gets_the_full_gaussian_noise(rng, beta):
    ratings = ratings_of(rng)
    noise, _ = parts(ratings, disguise(ratings, SCALE, DisguiseSettings(beta=beta), rng))
    assert stats.kstest(noise.ravel(), "norm", (0, beta)).pvalue > 0.001
    assert stats.kstest(noise.ravel(), "norm", (0, 0.7 * beta)).pvalue < 1e-9
    assert noise.std(axis=1).min() > 0.7 * beta


def test_the_papers_deviation_is_uniform_up_to_beta(rng):
    ratings = ratings_of(rng, size=400)
    gaussian = PAPER.model_copy(update={"theta": 0, "beta": 2})
    noise, _ = parts(ratings, disguise(ratings, SCALE, gaussian, rng))
    assert stats.kstest(noise.std(axis=1), "uniform", (0, 2)).pvalue > 0.001


def test_theta_is_the_share_of_users_with_uniform_noise_within_delta(rng):
    ratings = ratings_of(rng)
    mixed = DisguiseSettings(beta=0, theta=0.3, delta=3)
    noise, _ = parts(ratings, disguise(ratings, SCALE, mixed, rng))
    uniform = noise[noise.std(axis=1) > 0.01]
    assert len(uniform) / len(noise) == pytest.approx(0.3, abs=0.07)
    assert stats.kstest(uniform.ravel(), "uniform", (-3, 6)).pvalue > 0.001


@pytest.mark.parametrize(("fill", "highest"), [(0.5, 5), (1, 10), (2, 20)])
def test_the_papers_decoys_are_a_whole_percentage_of_the_unrated_items(rng, fill, highest):
    ratings = ratings_of(rng)  # The density is 10%, and 1% of the unrated items is 9.
    noiseless = PAPER.model_copy(update={"fill": fill, "beta": 0, "delta": 0})
    _, decoys = parts(ratings, disguise(ratings, SCALE, noiseless, rng))
    assert set(decoys.sizes) == {9 * percent for percent in range(highest + 1)}
    assert not decoys.values.any()


def test_standard_decoys_are_a_random_count_valued_like_ratings(rng):
    ratings = ratings_of(rng)
    seen = disguise(ratings, SCALE, STANDARD, rng)
    _, decoys = parts(ratings, seen)
    assert decoys.sizes.mean() == pytest.approx(50, abs=2)
    assert 25 <= decoys.sizes.min() < 30 < 70 < decoys.sizes.max() <= 75
    real = seen.values[among(cell_keys(seen), cell_keys(ratings))]
    assert stats.ks_2samp(decoys.values, real).pvalue > 0.001


def test_a_user_may_ask_for_more_noise(rng):
    ratings = ratings_of(rng)
    extra = np.tile([0.0, 3.0], 200)
    noise, _ = parts(ratings, disguise(ratings, SCALE, STANDARD, rng, extra_noise=extra))
    assert (noise[::2].var(), noise[1::2].var()) == pytest.approx((1, 4), rel=0.05)


def test_counting_popularity_needs_twenty_users(rng):
    assert disguise(ratings_of(rng, users=20), SCALE, STANDARD, rng).sizes.all()
    few = ratings_of(rng, users=19)
    with pytest.raises(NotReady, match="only 19 of the 20 users"):
        disguise(few, SCALE, STANDARD, rng)
    assert disguise(few, SCALE, STANDARD, rng, popularity=np.ones(1000)).sizes.all()
    assert disguise(few, SCALE, PAPER, rng).sizes.all()


def test_decoy_items_are_drawn_by_weight_without_replacement(rng):
    weights = np.array([20, 4, 2, 1, 1.0])  # The first is taken, so many draws are wasted.
    users = 20_000
    taken = Rows.from_sizes([1] * users, [0] * users, [0] * users, 5)
    keys = draw_items(taken, np.full(users, 2), weights, rng)
    expected = np.zeros(5)
    for first, second in permutations(range(1, 5), 2):
        expected[[first, second]] += weights[first] / 8 * weights[second] / (8 - weights[first])
    assert len(np.unique(keys)) == 2 * users
    assert np.bincount(keys % 5, minlength=5) / users == pytest.approx(expected, abs=0.012)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 2**32), st.sampled_from([STANDARD, PAPER]))
def test_a_batch_has_five_new_ratings_or_none_and_leaves_published_items_alone(seed, chosen):
    rng = np.random.default_rng(seed)

    def sparse():
        rows, items = np.nonzero(rng.random((6, 16)) < rng.random((6, 1)))
        return Rows.from_cells(rows, items, rng.integers(1, 6, len(rows)), 6, 16)

    ratings, published = sparse(), sparse()
    batch = disguise(ratings, SCALE, chosen, rng, np.arange(16.0), published)
    assert np.isfinite(batch.values).all()
    for user in range(6):
        rated, old, new = (set(rows.row(user)[0]) for rows in (ratings, published, batch))
        assert not new & old
        assert new >= rated - old if len(rated - old) >= 5 else not new


@pytest.mark.parametrize(("policy", "value"), [("positive", 10), ("negative", -10), ("neutral", 0)])
def test_fixed_obfuscation_replaces_ratings_at_the_rate(rng, policy, value):
    ratings = ratings_of(rng)
    values = obfuscate(ratings, Scale(-10, 10), policy, 0.3, rng).values
    changed = values != ratings.values
    assert changed.mean() == pytest.approx(0.3, abs=0.01)
    assert set(values[changed]) == {value}


def test_random_obfuscation_is_uniform_and_distribution_follows_the_ratings(rng):
    ratings = one_row(rng.choice([1, 4, 5], 20_000, p=[0.1, 0.3, 0.6]), 20_000)
    uniform = obfuscate(ratings, SCALE, "random", 1, rng).values
    assert stats.kstest(uniform, "uniform", (1, 4)).pvalue > 0.001
    alike = obfuscate(ratings, SCALE, "distribution", 1, rng).values
    assert (alike.mean(), alike.var()) == pytest.approx((4.3, 1.41), abs=0.06)
    assert abs(np.corrcoef(alike, ratings.values)[0, 1]) < 0.03


def test_obfuscation_comes_before_zscores():
    ratings = one_row([1, 2, 3, 4, 1, 2, 3, 4, 1, 2])
    bare = DisguiseSettings(beta=0, fill=0, obfuscation="positive", obfuscation_rate=0.5)
    seen = disguise(ratings, SCALE, bare, np.random.default_rng(1))
    raw = obfuscate(ratings, SCALE, "positive", 0.5, np.random.default_rng(1))
    assert 5 in raw.values
    assert seen.values == pytest.approx(zscores(raw).values)


def test_an_item_in_only_one_of_a_nodes_rows_may_well_be_a_decoy(rng):
    ratings = ratings_of(rng, users=20, size=50, items=5000)
    seen = disguise(ratings, SCALE, STANDARD, rng)
    alone = seen.item_sizes()[seen.items] == 1
    assert among(cell_keys(seen), cell_keys(ratings))[alone].mean() < 0.8
