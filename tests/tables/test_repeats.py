"""A person's repeated value is drawn once, within a batch and from one to the next."""

from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest

from tests.support.tables import appended, linear_error, matrix, release_of
from trustveil.tables import replacement
from trustveil.tables.findings import batch_notes
from trustveil.tables.levels import Level
from trustveil.tables.repeats import PersonDraws

ROLES = {"who": "identifier", "id": "keep", "illness": "category", "w": "weight"}
ROLES |= {"pulse": "numeric", "height": "numeric"}
ROWS = 40_000


def month(rng, people=400):
    """Only the pulse changes."""
    fixed, ids = np.random.default_rng(0), np.arange(people)
    heights = fixed.normal(170, 9, people).round()
    columns = {"who": [f"p{n}" for n in ids], "id": ids, "height": heights}
    columns |= {"illness": fixed.choice(list("abc"), people), "w": fixed.lognormal(8, 1, people)}
    return pa.table(columns | {"pulse": rng.normal(70, 9, people).round(1)})


@pytest.fixture
def draws():
    return PersonDraws(bytes(16), np.arange(ROWS, dtype=np.uint64))


@pytest.mark.rule("R7")
@pytest.mark.parametrize("scale", ["rank", "linear"])
def test_later_months_give_no_second_look(scale, rng):
    release = release_of(month(rng), ROLES, person="who", scale=scale)
    near, far = Level(noise=0.3, replace=0.3), Level(noise=1, replace=0.6)
    release.copy(far, rng)
    for _ in range(3):
        release = appended(release, pa.concat_tables([month(rng), month(rng)]), rng)
    for level in (near, far):
        copy = release.copy(level, rng)
        counted = ["illness", "height", "w", "pulse"]
        seen = copy.group_by("id").aggregate([(name, "count_distinct") for name in counted])
        assert (matrix(seen)[:, 1:4] == 1).all() and matrix(seen)[:, 4].mean() > 4
        assert np.mean(np.array(copy["illness"]) != np.array(release.truth()["illness"])) > 0.1
    assert not release.undrawn().copy(far, rng).equals(copy)
    assert len(release.people().unique()) == 400


@pytest.mark.rule("R7")
def test_noise_by_person_has_the_corner_wave_covariance(draws):
    seeds, levels = draws.seeds("x", np.zeros(ROWS)), [0.01, 0.25, 0.3, 0.7, 1, 2.5, 4]
    paths = np.array([draws.brownian(seeds, level) for level in levels])
    scale = np.sqrt(np.outer(levels, levels))
    assert np.cov(paths) / scale == pytest.approx(
        np.minimum.outer(levels, levels) / scale, abs=0.03
    )


@pytest.mark.rule("R7")
def test_replacement_by_person_is_one_history(draws):
    seeds, true = draws.seeds("x", np.zeros(ROWS)), np.zeros(ROWS, int)
    shown = {0: true} | {
        rate: replacement.apply(true, replacement.by_person(rate, [3], [seeds], draws)[0])
        for rate in (0.2, 0.5, 1)
    }
    for before, after in permutations(shown, 2):
        if before < after:
            changed = (after - before) / (1 - before) * 2 / 3
            assert np.mean(shown[before] != shown[after]) == pytest.approx(changed, abs=0.01)


def test_what_returning_people_still_risk_is_reported(rng):
    release = release_of(month(rng), ROLES | {"height": "quasi"}, person="who")
    assert "intersect those classes" in batch_notes(appended(release, month(rng), rng), {})[0]


def test_correlated_columns_keep_their_promised_error(rng):
    a, b, c = rng.normal(size=(3, 20_000))
    table = {"who": np.arange(20_000), "a": a, "b": a + 0.2 * b, "sum": 2 * a + 0.2 * b, "c": c}
    roles = dict.fromkeys(table, "numeric") | {"who": "identifier"}
    release = release_of(table, roles, person="who", scale="linear")
    copies = [matrix(release.copy(Level(noise=noise), rng)) for noise in (2, 1)]
    assert linear_error(matrix(release.truth()), *copies) == pytest.approx(0.5, rel=0.05)
