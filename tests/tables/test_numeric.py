import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

from tests.support.tables import appended, linear_error, matrix, numeric_model, release_of
from trustveil.errors import InvalidInput
from trustveil.tables.findings import batch_notes, table_notes
from trustveil.tables.levels import Level
from trustveil.tables.rank_scale import normal_scores
from trustveil.tables.resolution import Resolution

ROWS = 20_000
SCALES = ["rank", "linear"]


def correlated(rng, rows=ROWS):
    a, b, c = rng.normal(size=(3, rows))
    return {"a": 1e6 + 1e5 * a, "b": 0.001 * (0.9 * a + 0.44 * b), "c": c - b}


def noisy(release, noise, rng):
    return release.copy(Level(noise=noise), rng)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.rule("R7")
def test_any_copies_pooled_are_no_better_than_the_best_of_them(scale, seed):
    rng = np.random.default_rng(seed)
    release = release_of(correlated(rng), "numeric", scale=scale)
    truth = matrix(release.truth())
    copies = {s: matrix(noisy(release, s, rng)) for s in rng.uniform(0.2, 3, 6).tolist()}
    ordered = sorted(copies)
    for at, best in enumerate(ordered):
        pooled = linear_error(truth, *(copies[s] for s in ordered[at:]))
        assert pooled == pytest.approx(best / (1 + best), rel=0.05)
    independent = [matrix(noisy(release.undrawn(), s, rng)) for s in ordered]
    assert linear_error(truth, *independent).max() < 0.8 * ordered[0] / (1 + ordered[0])


def test_linear_copies_have_the_corner_wave_covariance(rng):
    release = release_of(correlated(rng), "numeric", scale="linear")
    truth, levels = matrix(release.truth()), [2.0, 0.5, 1.0]
    noises = np.hstack([(matrix(noisy(release, s, rng)) - truth) / truth.std(0) for s in levels])
    expected = np.kron(np.minimum.outer(levels, levels), np.corrcoef(truth.T))
    assert np.cov(noises.T) == pytest.approx(expected, abs=0.07)


def test_the_rank_scale_hides_the_tail_that_the_linear_scale_shows(rng):
    gains = np.where(rng.random(ROWS) < 0.05, rng.integers(5000, 9000, ROWS), 0)
    found = {}
    for scale in SCALES:
        release = release_of({"gain": gains}, "numeric", scale=scale)
        truth, copy = release.truth()["gain"].to_numpy(), noisy(release, 1, rng)["gain"].to_numpy()
        found[scale] = (truth[copy > 5000] > 0).mean(), copy.min()
    assert found["linear"][0] > 0.9 and found["linear"][1] < 0
    assert found["rank"][0] < 0.5 and found["rank"][1] == 0


@pytest.mark.parametrize("rows", [6, 19, 103, 5000])
def test_the_rank_scale_publishes_no_single_value(rows, rng):
    values = rng.lognormal(0, 2, rows)
    copy = noisy(release_of({"x": values}, "numeric"), 0.01, rng)["x"].to_numpy()
    assert not np.isin(copy.round(10), values.round(10)).any()
    third_highest = np.sort(values)[-3:].mean()
    assert values.min() < copy.min() and copy.max() <= third_highest * (1 + 1e-9)


def test_the_rank_scale_keeps_distributions_and_correlations(rng):
    columns = {name: np.exp(stats.zscore(x)) for name, x in correlated(rng).items()}
    release = release_of(columns, "numeric")
    truth, copy = matrix(release.truth()), matrix(noisy(release, 2, rng))
    assert stats.ks_2samp(truth, copy).statistic.max() < 0.02
    assert stats.spearmanr(copy).statistic == pytest.approx(stats.spearmanr(truth)[0], abs=0.03)


@pytest.mark.parametrize(
    ("values", "step"),
    [
        ([1, 2, 40], 1),
        ([0.1 + 0.2, 4.44, 7.0], 0.02),
        ([0.5, 1.5, 4.0, 5.0], 0.5),
        ([1000, 25_000, 61_000], 1000),
        ([0, 0, 0, 99_999], 1),
        ([1.0] * 2000 + [1.001, 3.0], 0.001),
        ([1.1e-20, 2e-20, 7e-20], 1e-21),
    ],
)
def test_resolution(values, step):
    assert Resolution.of(np.array(values, float)).step == pytest.approx(step, rel=1e-9, abs=0)


def test_single_precision_has_the_resolution_it_was_written_in():
    release = release_of({"x": np.array([0.1, 0.7, 2.3, 2.4, 3, 4], np.float32)}, "numeric")
    assert numeric_model(release).resolution(0).step == 0.1


@pytest.mark.parametrize("scale", SCALES)
def test_copies_are_written_like_their_source_with_nothing_under_an_empty_cell(scale, rng):
    cents = pa.array(rng.normal(0, 1, 500).round(2), mask=rng.random(500) < 0.2)
    counts = pa.array(rng.integers(100, size=500), mask=rng.random(500) < 0.2)
    release = release_of({"cents": cents, "counts": counts}, "numeric", scale=scale)
    copy = noisy(release, 1, rng)
    assert copy["counts"].type == pa.int64()
    assert all(str(x) == str(round(x, 2)) != "-0.0" for x in copy["cents"].drop_null().to_pylist())
    for name in copy.column_names:
        empty = copy[name].is_null().to_numpy()
        assert not np.frombuffer(copy[name].chunk(0).buffers()[1], np.int64)[empty].any()


@pytest.mark.parametrize("scale", SCALES)
def test_constant_columns_and_exact_relations_are_reported(scale, rng):
    a, b, other = rng.integers(1000, size=(3, 300))
    columns = {"a": a, "b": b, "total": a + b, "other": other, "flat": [0.1] * 300}
    release = release_of(columns | {"none": pa.nulls(300)}, "numeric", scale=scale)
    copy, notes = noisy(release, 1, rng), " ".join(table_notes(release))
    assert "as one value: 'flat', 'none'." in notes
    assert "relation among 'a', 'b', 'total'." in notes
    assert set(copy["flat"].to_pylist()) == {0.1} and copy["none"].null_count == 300
    assert (matrix(copy, ["total"]) != matrix(release.truth(), ["total"])).mean() > 0.95


def test_one_column_in_two_units_gives_no_second_look(rng):
    monthly = np.where(rng.random(ROWS) < 0.8, 0, rng.integers(1, 4, ROWS))
    columns = {"monthly": monthly, "yearly": 12 * monthly, "owed": -monthly}
    copy = matrix(noisy(release_of(columns, "numeric"), 1, rng))
    assert np.abs(np.corrcoef(copy.T)).min() > 0.99


@pytest.mark.parametrize("scale", SCALES)
def test_empty_cells_do_not_weaken_the_noise_on_close_columns(scale, rng):
    base = rng.normal(size=ROWS)
    columns = {
        name: pa.array(base + 0.2 * rng.normal(size=ROWS), mask=rng.random(ROWS) < 0.3)
        for name in "abc"
    }
    release = release_of(columns, "numeric", scale=scale)
    truth, copy = matrix(release.truth()), matrix(noisy(release, 1, rng))
    filled = ~np.isnan(truth + copy).any(axis=1)
    assert linear_error(truth[filled], copy[filled]).min() > 0.46


def test_contradictory_pairwise_correlations_leave_no_direction_without_noise(rng):
    x, gap = rng.normal(size=300), np.full(300, np.nan)
    free = rng.normal(size=(3, 30))
    blocks = [[x, gap, x], [x, x, gap], [gap, x, -x]]
    columns = {n: np.concatenate([*b, f]) for n, b, f in zip("abc", blocks, free, strict=True)}
    model = numeric_model(release_of(columns, "numeric", scale="linear"))
    assert np.linalg.eigvalsh(model.correlation).min() > 0.005


def test_noise_leaves_the_span_of_a_few_wide_rows(rng):
    release = release_of(
        {f"c{at}": rng.normal(size=10) for at in range(30)}, "numeric", scale="linear"
    )
    both = np.vstack([matrix(release.truth()), matrix(noisy(release, 1, rng))])
    assert np.linalg.matrix_rank(both, tol=1e-2) == 20


def test_rotation_keeps_distances_and_is_the_same_at_every_level(rng):
    columns = {name: rng.normal(50, 10, 200).round(3) for name in "abcd"}
    release = release_of(columns, "numeric", scale="linear", rotate=True)
    turns = []
    for level in (Level(noise=0.5), Level(noise=2)):
        before, after = (matrix(release.copy(level, rng, rotate)) for rotate in (False, True))
        assert pdist(after) == pytest.approx(pdist(before), abs=0.01)
        turns.append(np.linalg.lstsq(before, after, rcond=None)[0])
    assert turns[0] == pytest.approx(turns[1], abs=1e-3)
    assert np.abs(turns[0] - np.eye(4)).max() > 0.3


@pytest.mark.parametrize("scale", SCALES)
def test_appended_rows_get_the_noise_that_was_frozen(scale, rng):
    release = release_of(correlated(rng), "numeric", scale=scale)
    release = appended(release, pa.table(correlated(rng)), rng)
    truth, copy = matrix(release.truth())[ROWS:], matrix(noisy(release, 1, rng))[ROWS:]
    assert linear_error(truth, copy) == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize("scale", SCALES)
def test_rows_that_the_frozen_noise_would_not_hide_are_refused(scale, rng):
    billed = rng.normal(100, 20, 300).round(2)
    columns = {"billed": billed, "paid": billed, "fee": [5.0] * 300}
    release = release_of(columns, "numeric", scale=scale)
    new = {"billed": [90.0, 120.0], "paid": [90.0, 120.0], "fee": [5.0, None]}
    assert len(appended(release, pa.table(new), rng).truth()) == 302
    with pytest.raises(InvalidInput, match="'billed', 'paid' break a relation"):
        appended(release, pa.table(new | {"paid": [90.0, 100.0]}), rng)
    with pytest.raises(InvalidInput, match="'fee' was constant"):
        appended(release, pa.table(new | {"fee": [5.0, 6.0]}), rng)


def test_appended_values_beyond_the_quantiles_are_reported(rng):
    release = release_of({"x": np.arange(100)}, "numeric")
    release = appended(release, pa.table({"x": [500] * 5}), rng)
    assert "'x' lie outside" in batch_notes(release, {})[0]
    assert noisy(release, 0.1, rng)["x"][100].as_py() < 100


@pytest.mark.parametrize("payslips", [[12] * 8, [120] + [12] * 200, [900] + [1] * 300])
def test_the_rank_scale_publishes_no_value_that_one_person_repeats(payslips, rng):
    salaries = np.sort(rng.lognormal(10, 0.5, len(payslips)))[::-1].round(4)
    table = {"who": np.arange(len(payslips)).repeat(payslips), "pay": salaries.repeat(payslips)}
    release = release_of(table, {"who": "identifier", "pay": "numeric"}, person="who")
    shown = matrix(noisy(release, 1.0, rng))
    assert not np.isin(shown, salaries).any()
    assert salaries[-1] < shown.min() < shown.max() <= salaries[:3].mean() + 1e-4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", SCALES)
def test_a_table_whose_only_numbers_are_empty_is_released_and_extended(scale, rng):
    table = pa.table({"score": pa.nulls(40, pa.float64())})
    release = appended(release_of(table, "numeric", scale=scale), table, rng)
    assert noisy(release, 1, rng)["score"].null_count == 80


def test_numbers_of_one_or_two_people_are_refused():
    table = {"who": [1, 2, 3] * 20, "pay": [10.5, 20.5, None] * 20}
    with pytest.raises(InvalidInput, match="'pay' has a number for only 2 of its people"):
        release_of(table, {"who": "identifier", "pay": "numeric"}, person="who")


@pytest.mark.parametrize(("rows", "decimals"), [(5000, 2), (200_000, 2), (200_000, 12)])
def test_a_column_gets_the_scores_of_its_ranks(rng, rows, decimals):
    values = (rng.normal(size=rows) ** 3).round(decimals)
    scores = normal_scores(values, np.sort(values), np.full(len(values), 0.5, np.float32))
    exact = stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))
    assert np.abs(scores - exact).max() < 2e-4


@pytest.mark.rule("R10")
@pytest.mark.parametrize("rows", [8, 30, 200, 5000])
@pytest.mark.parametrize("sign", [1, -1])
def test_one_outlier_moves_no_released_value_far(rows, sign, rng):
    wages = rng.integers(20_000, 90_000, rows)
    copies = []
    for extreme in (90_000, 5_000_000):
        release = release_of({"pay": sign * np.append(wages, extreme)}, "numeric")
        copies.append(matrix(noisy(release, 1, np.random.default_rng(0))))
    assert np.abs(copies[1]).max() < 90_000
    assert np.array_equal(*copies)
