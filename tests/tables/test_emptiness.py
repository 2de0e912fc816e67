import numpy as np
import pyarrow as pa
import pytest

from tests.support.tables import appended, matrix, release_of
from trustveil.tables.levels import Level

pytestmark = pytest.mark.rule("R10")
ROWS = 20_000


def gappy(rng, empty):
    return pa.array(rng.normal(50, 10, len(empty)).round(1), mask=empty)


def nulls(table, name):
    return table[name].is_null().to_numpy()


@pytest.mark.parametrize("scale", ["rank", "linear"])
@pytest.mark.parametrize("level", [Level(noise=1), Level(replace=0.5)])
def test_a_filled_cell_does_not_prove_the_diagnosis_that_it_goes_with(scale, level, rng):
    ill = rng.random(ROWS) < 0.1
    table = {"lab": gappy(rng, ~ill), "full": rng.normal(size=ROWS), "ill": ill}
    release = release_of(table, {"lab": "numeric", "full": "numeric", "ill": "keep"}, scale=scale)
    copy = release.copy(level, rng)
    ill, filled = copy["ill"].to_numpy(), ~nulls(copy, "lab")
    assert [filled[ill].mean(), filled[~ill].mean()] == pytest.approx([0.75, 0.25], abs=0.03)
    assert not copy["full"].null_count
    real, invented = (copy["lab"].to_numpy()[filled & rows] for rows in (ill, ~ill))
    assert [invented.mean(), invented.std()] == pytest.approx([real.mean(), real.std()], abs=1)


def test_a_panel_that_is_empty_together_cannot_outvote_its_randomisation(rng):
    empty = rng.random(ROWS) < 0.5
    release = release_of({name: gappy(rng, empty) for name in "abcde"}, "numeric")
    copy = release.copy(Level(noise=1), rng)
    majority = sum(nulls(copy, name).astype(int) for name in "abcde") >= 3
    assert np.mean(majority == nulls(release.truth(), "a")) == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("scale", ["rank", "linear"])
def test_an_invented_number_fits_its_row(scale, rng):
    base = rng.normal(size=ROWS)
    close = pa.array(base + 0.3 * rng.normal(size=ROWS), mask=rng.random(ROWS) < 0.3)
    release = release_of({"base": base, "close": close}, "numeric", scale=scale)
    copy, invented = matrix(release.copy(Level(noise=1), rng)), nulls(release.truth(), "close")
    filled = ~np.isnan(copy[:, 1])
    fits = [np.corrcoef(copy[filled & rows].T)[0, 1] for rows in (invented, ~invented)]
    assert fits[0] == pytest.approx(fits[1], abs=0.03)


@pytest.mark.rule("R7")
def test_a_less_trusted_copy_tells_no_more_of_emptiness(rng):
    release = release_of({"x": gappy(rng, rng.random(60_000) < 0.5)}, "numeric")
    true = nulls(release.truth(), "x")

    def telling(other):
        far, near = (
            nulls(r.copy(Level(noise=s), rng), "x") for r, s in ((other, 1), (release, 0.5))
        )
        return abs(far[near & true].mean() - far[near & ~true].mean())

    assert telling(release) < 0.02 < 0.4 < telling(release.undrawn())


def test_what_one_person_alone_has_empty_or_filled_never_shows(rng):
    rows = np.arange(400)
    release = release_of({"a": gappy(rng, rows == 0), "b": gappy(rng, rows > 2)}, "numeric")
    copy = release.copy(Level(noise=0.25), rng)
    assert [copy["a"].null_count, copy["b"].null_count] == [0, 400]


def test_a_column_that_gets_its_first_gaps_in_an_append_is_randomised_there(rng):
    release = release_of({"x": gappy(rng, np.zeros(100, bool))}, "numeric")
    release = appended(release, pa.table({"x": gappy(rng, np.arange(2000) < 1997)}), rng)
    empty = nulls(release.copy(Level(noise=1), rng), "x")
    assert [empty[:100].mean(), empty[100:].mean()] == pytest.approx([0, 0.75], abs=0.04)
