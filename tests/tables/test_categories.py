"""Rare values, and columns that depend on each other."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from tests.support.tables import appended, release_of
from trustveil.errors import InvalidInput
from trustveil.tables.findings import batch_notes, level_notes, table_notes
from trustveil.tables.levels import Level

pytestmark = pytest.mark.rule("R10")


def diagnoses(rng, rows=6000):
    """A code that fixes the diagnosis, and a column that has nothing to do with either."""
    code = rng.integers(12, size=rows)
    diagnosis = np.array(["flu", "gout", "asthma", "none"])[code // 3]
    return {"diagnosis": diagnosis, "code": code, "hand": rng.choice(["left", "right"], rows)}


@pytest.mark.parametrize("rate", [0, 0.5])
def test_a_value_that_under_k_people_hold_never_shows(rate, rng):
    values = ["flu"] * 500 + ["gout"] * 30 + ["mumps"] * 4 + ["bitten by a swan"]
    release = release_of({"c": values}, "category")
    for k, shown in {1: {"flu", "gout"}, 30: {"flu", "gout"}, 31: {"flu"}}.items():
        copy = release.copy(Level(k=k, replace=rate), rng)
        assert set(copy["c"].to_pylist()) == {*shown, "*"}


def test_one_amount_among_zeros_never_shows_in_either_role(rng):
    for role, shown in {"category": {0, None}, "numeric": {0}}.items():
        release = release_of({"amount": [0.0] * 1999 + [1234.56]}, role)
        copy = release.copy(Level(noise=1, replace=0.5), rng)
        assert set(copy["amount"].to_pylist()) == shown
    assert copy["amount"].type == pa.int64()


def test_holders_are_people_and_a_declared_value_needs_none(rng):
    table = {"who": [0] * 20 + list(range(1, 41)), "c": ["own"] * 20 + ["flu"] * 39 + ["mumps"]}
    roles = {"who": "identifier", "c": {"role": "category", "values": ["mumps", "measles"]}}
    copy = release_of(table, roles, person="who").copy(Level(k=10, replace=0.9), rng)
    assert set(copy["c"].to_pylist()) == {"flu", "mumps", "measles", "*"}


def test_a_tail_of_free_text_takes_no_cover_from_the_common_values(rng):
    values = ["well"] * 5000 + ["ill"] * 100 + [f"note {n}" for n in range(900)]
    release = release_of({"c": values}, "category")
    copy = np.array(release.copy(Level(replace=0.3), rng)["c"])
    assert np.mean(np.array(release.truth()["c"])[copy == "ill"] == "ill") < 0.2


@pytest.mark.parametrize("slips", [0, 3, 200])
def test_agreement_of_dependent_columns_marks_no_cell_as_true(slips, rng):
    columns = diagnoses(rng)
    columns["diagnosis"][:slips] = "flu"
    release = release_of(columns, "category")
    assert "'diagnosis', 'code' depend on each other" in table_notes(release)[0]
    copy, truth = release.copy(Level(replace=0.6), rng), release.truth()
    shown, true = (
        set(zip(*table.select([0, 1]).to_pydict().values(), strict=True)) for table in (copy, truth)
    )
    assert shown - true <= {("*", None)}
    right = np.array(copy["diagnosis"]) == np.array(truth["diagnosis"])
    assert right.mean() == pytest.approx(0.4 + 0.6 / 4, abs=0.05)
    hand = np.array(copy["hand"]) == np.array(truth["hand"])
    assert abs(np.corrcoef(right, hand)[0, 1]) < 0.05


def test_columns_can_be_named_as_going_together(rng):
    release = release_of(diagnoses(rng), "category", together=[["hand", "code"]])
    assert "'diagnosis', 'code', 'hand' depend" in table_notes(release)[0]


def test_related_columns_that_cannot_be_joined_are_reported(rng):
    one = rng.integers(30, size=3000)
    other = np.where(rng.random(3000) < 0.8, one, rng.integers(30, size=3000))
    assert "'a and b' are related" in table_notes(release_of({"a": one, "b": other}, "category"))[0]


@pytest.mark.rule("R7")
def test_a_less_trusted_copy_adds_nothing_to_a_more_trusted_one(rng):
    """Given what the first shows, what the second shows is independent of the truth."""
    values = rng.choice(list("abcd"), 60_000, p=[0.6, 0.39, 0.008, 0.002])
    release = release_of({"c": values, "same": np.char.upper(values)}, "category")
    far, near = (release.copy(Level(k=k, replace=p), rng) for k, p in ((200, 0.6), (5, 0.3)))
    cells = zip(*(table["c"].to_pylist() for table in (release.truth(), near, far)), strict=True)
    counts = Counter(cells)
    for first in "abcd":
        rows = np.array([[counts[true, first, last] for last in "abc*"] for true in "ab"])
        shares = rows / rows.sum(axis=1, keepdims=True)
        assert shares[0] == pytest.approx(shares[1], abs=0.05)


def test_a_new_value_is_hidden_if_replacement_gives_that_and_else_refused(rng):
    new = pa.table({"c": ["flu", "none", "flu", "none", "pox"]})
    release = appended(release_of({"c": ["flu", "none"] * 9 + ["odd"]}, "category"), new, rng)
    assert "pox" not in release.copy(Level(), rng)["c"].to_pylist()
    assert "'c' were rare at first" in batch_notes(release, {})[0]
    with pytest.raises(InvalidInput, match="'pox', which it did not have"):
        appended(release_of({"c": ["flu", "none"] * 9}, "category"), new, rng)


def test_heavy_suppression_is_reported_for_each_level(rng):
    table = {"age": [str(n) for n in rng.integers(90, size=150)], "c": rng.integers(10, size=150)}
    levels = {"near": {"k": 5, "replace": 0.1}}
    release = release_of(table, {"age": "quasi", "c": "category"}, levels=levels)
    share = release.copy(Level(k=5), rng)["age"].to_pylist().count("*") / 150
    assert f"'near' hides {share:.0%} of 'age'" in table_notes(release)[-1]
    assert "100% of 'c'" in level_notes(release, "far", Level(k=50))[0]
    assert not level_notes(release, "all", Level(k=1))
