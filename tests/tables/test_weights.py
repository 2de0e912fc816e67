import numpy as np
import pytest

from tests.support.tables import linear_error, release_of
from trustveil.errors import InvalidInput
from trustveil.tables.levels import Level

ROLES = {"w": "weight", "y": "keep"}
ROWS = 40_000


def survey(rng, zeros=0.0):
    """Heavy weights go with high answers, so an unweighted mean is far off."""
    logs = rng.normal(size=ROWS)
    weights = np.exp(9 + 0.8 * logs).round(2) * (rng.random(ROWS) >= zeros)
    return release_of({"w": weights, "y": logs + rng.normal(size=ROWS)}, ROLES)


@pytest.mark.parametrize("zeros", [0, 0.05])
def test_weighted_means_and_totals_stay_right(zeros, rng):
    release = survey(rng, zeros)
    true, y = release.truth()["w"].to_numpy(), release.truth()["y"].to_numpy()
    shown = release.copy(Level(noise=0.5), rng)["w"].to_numpy()
    assert shown.sum() == pytest.approx(true.sum(), rel=0.02)
    assert np.average(y, weights=shown) == pytest.approx(np.average(y, weights=true), abs=0.04)
    assert np.average(y, weights=true) > y.mean() + 0.7
    assert np.mean(shown[true > 0] == 0) == pytest.approx(1 / 6 if zeros else 0, abs=0.01)
    assert not shown[true == 0].any()


@pytest.mark.rule("R10")
def test_a_known_weight_finds_no_row_and_an_extreme_one_does_not_stand_out(rng):
    weights = [*rng.lognormal(9, 0.5, 999), 5e9]
    release = release_of({"w": weights}, "weight")
    true, shown = (
        release.truth()["w"].to_numpy(),
        release.copy(Level(noise=0.25), rng)["w"].to_numpy(),
    )
    assert np.mean(np.abs(true[:, None] - shown).argmin(axis=1) == np.arange(1000)) < 0.02
    assert shown.max() < 1e5


@pytest.mark.rule("R7")
def test_pooled_copies_are_no_better_than_the_best(rng):
    release = survey(rng)
    copies = [np.log(release.copy(Level(noise=s), rng)["w"].to_numpy()) for s in (1, 0.5, 2, 0.7)]
    true = np.log(release.truth()["w"].to_numpy())[:, None]
    assert linear_error(true, *copies) == pytest.approx(1 / 3, rel=0.05)


@pytest.mark.parametrize(
    ("weights", "message"), [([1, 2, 3, -1], "negative"), ([0, 0, 0, 7], "for only 1 people")]
)
def test_weights_that_cannot_be_are_refused(weights, message):
    with pytest.raises(InvalidInput, match=f"'w' .*{message}"):
        release_of({"w": weights}, "weight")
