"""l-diversity, t-closeness and the rule against classes of one minority value."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from tests.support.ladders import adult_release
from tests.support.tables import QUASI, appended, release_of
from trustveil.errors import InvalidInput
from trustveil.tables.findings import level_figures
from trustveil.tables.levels import Level

pytestmark = pytest.mark.rule("R18")
ROLES = {"who": "identifier", "age": "quasi", "city": "quasi", "ill": "category", "pay": "category"}


def patients(rng, rows):
    """The old are nearly all ill, and one city is nearly all rich."""
    age, city = rng.integers(18, 90, rows), rng.choice(list("ABCDE"), rows)
    ill = np.where(
        rng.random(rows) < (age / 85) ** 5, "gout", rng.choice(["no", "no", "flu"], rows)
    )
    rich = rng.random(rows) < np.where(city == "A", 0.9, 0.15)
    pay = np.where(rich, "high", rng.choice(["low", "mid"], rows))
    return pa.table(
        {"who": rng.integers(rows, size=rows), "age": age, "city": city} | {"ill": ill, "pay": pay}
    )


def classes(*copies):
    """The rows that look alike in the copies joined."""
    found = defaultdict(list)
    columns = [copy[name].to_pylist() for copy in copies for name in QUASI]
    for row, labels in enumerate(zip(*columns, strict=True)):
        found[labels].append(row)
    return list(found.values())


def check(copies, truth, level):
    for name in ("ill", "pay"):
        values = truth[name].to_pylist()
        overall = {value: count / len(values) for value, count in Counter(values).items()}
        for rows in classes(*copies):
            held = Counter(values[row] for row in rows)
            assert len(rows) >= level.k and len(held) >= level.l
            assert len(held) > 1 or overall[values[rows[0]]] >= 0.5
            assert sum(abs(held[v] / len(rows) - p) for v, p in overall.items()) / 2 <= level.t


@pytest.mark.rule("R7")
@pytest.mark.parametrize("seed", range(12))
def test_levels_made_in_any_order_are_diverse_alone_and_pooled(seed):
    rng = np.random.default_rng(seed)
    policy = {"method": ("partition", "datafly")[seed % 2], "person": "who" if seed % 3 else None}
    release = release_of(patients(rng, int(rng.integers(200, 1200))), ROLES, **policy)
    settings = rng.integers(2, 40, 5), rng.integers(1, 4, 5), -rng.uniform(0.15, 1.4, 5).clip(max=1)
    ordered = zip(*(np.sort(values).tolist() for values in settings), strict=True)
    levels = [Level(k=k, l=least, t=-t) for k, least, t in ordered]
    copies = {at: release.copy(levels[at], rng) for at in rng.permutation(5)}
    for at, level in enumerate(levels):
        check([copies[n] for n in range(at, 5)], release.truth(), level)
        check([copies[at]], release.truth(), level)


def test_the_check_fails_where_the_columns_are_not_sensitive(rng):
    exempt = {name: {"role": "category", "sensitive": False} for name in ("ill", "pay")}
    release = release_of(patients(rng, 1000), ROLES | exempt)
    with pytest.raises(AssertionError):
        check([release.copy(Level(k=5), rng)], release.truth(), Level(k=5))


def test_a_merge_does_not_prove_that_a_class_failed(rng):
    """Even one in which nearly everyone has the value: passing classes are merged as well."""
    table = {"age": np.repeat(np.arange(2000), 5), "rich": rng.random(10_000) < 0.45}
    release = release_of(table, {"age": "quasi", "rich": "category"})
    copies = [each.copy(Level(k=5), rng) for each in (release, release.undrawn())]
    age, rich = (release.truth()[name].to_numpy() for name in table)
    failed = np.bincount(age, rich) == 5
    merged = [np.bincount(age, np.array(copy["age"]) != age.astype(str)) > 0 for copy in copies]
    assert failed.sum() > 20 and merged[0][failed].all()
    assert merged[0].sum() > 3 * failed.sum()
    assert (merged[0] != merged[1]).sum() > failed.sum()


@pytest.mark.rule("R9")
@pytest.mark.parametrize(
    ("ill", "level", "is_in"),
    [
        (["no", "flu"] * 2, Level(), False),
        (["flu"] * 8, Level(), False),
        (["no"] * 8, Level(), True),
        (["no"] * 8, Level(l=2), False),
        (["no", "flu"] * 4, Level(l=2, t=0.1), True),
    ],
)
def test_an_appended_batch_must_hide_its_rows_even_with_no_quasi_column(ill, level, is_in, rng):
    release = release_of({"ill": ["no"] * 60 + ["flu"] * 40}, "category")
    copy = appended(release, pa.table({"ill": ill}), rng).copy(level, rng)
    assert len(copy) == 100 + is_in * len(ill)


def test_an_impossible_l_names_its_column(rng):
    levels = {"a": {"k": 5, "replace": 0.1, "l": 4}}
    with pytest.raises(InvalidInput, match=r"'a' has l = 4, .* 'ill' has only 3 values"):
        release_of(patients(rng, 200), ROLES, levels=levels)


@pytest.mark.rule("R20")
def test_a_finer_level_can_still_be_drawn_after_an_erasure(rng):
    release = release_of(patients(rng, 1500), ROLES)
    release.draw(Level(k=10, l=2), rng)
    erased, level = rng.random(1500) < 0.05, Level(k=5, l=2)
    later = replace(release, batches=(release.blanked(release.batches[0], erased),))
    copy, own = later.copy(level, rng), later.classes(later.batches[0], level)
    kept = ~np.isin(own, own[erased])
    assert kept.sum() > 500
    truth = release.truth().filter(pa.array(kept))
    for rows in classes(copy.filter(pa.array(kept))):
        assert len(truth["ill"].take(rows).unique()) >= 2


@pytest.mark.extended
def test_on_adult_no_class_is_all_rich_and_little_is_lost(data_dir, rng):
    release = adult_release(data_dir)
    rich = np.array(release.truth()["salary-class"]) == ">50K"
    for k, most in {5: 0.058, 10: 0.087, 50: 0.152}.items():
        release.draw(level := Level(k=k), rng)
        own = release.classes(release.batches[0], level)
        assert (np.bincount(own, rich) < np.bincount(own)).all()
        assert level_figures(release, "", level).loss <= most
