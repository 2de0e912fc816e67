"""What synthetic copies keep of real tables, and when they are refused."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from tests.support.synthetic import (
    PATIENT_COLUMNS,
    adult,
    copy_of,
    distance,
    nhanes,
    patients,
    policy_of,
)
from trustveil.errors import InvalidInput, LimitExceeded
from trustveil.tables.synthetic import copies
from trustveil.tables.synthetic.manifest import synthetic_manifest

ROWS = 8000
RNG = np.random.default_rng(0)
POLICY = policy_of(PATIENT_COLUMNS)


def test_relations_and_emptiness_are_kept():
    table = patients(ROWS)
    made = copy_of(table, PATIENT_COLUMNS).table
    apart = pa.table({name: table[name].take(RNG.permutation(ROWS)) for name in PATIENT_COLUMNS})
    assert made.schema == table.schema
    assert distance(table, made, 2, bins=5) < min(0.04, distance(table, apart, 2, bins=5) / 2)
    young = made.filter(pc.field("age") < 33)
    assert young["income"].null_count / len(young) == pytest.approx(0.4, abs=0.1)
    assert made["pressure"].null_count == 0


def test_more_epsilon_gives_a_nearer_copy():
    table = patients(3000)
    far, near = (distance(table, copy_of(table, PATIENT_COLUMNS, e).table, 2, 5) for e in (1, 8))
    assert near < 0.7 * far


@pytest.mark.parametrize(
    "cells",
    [
        RNG.integers(2009, 2013, ROWS),
        RNG.normal(42.3, 0.1, ROWS).round(4),
        RNG.normal(-5, 20, ROWS).round(1),
        RNG.lognormal(-12, 1, ROWS),
        RNG.lognormal(30, 1, ROWS).astype(np.int64),
        np.where(RNG.random(ROWS) < 0.7, 0, RNG.lognormal(8, 0.5, ROWS).round(2)),
        np.full(ROWS, 7),
        np.datetime64("1931-01-01") + RNG.integers(25_000, size=ROWS),
        np.datetime64("2024-03-01") + RNG.integers(90, size=ROWS),
        np.datetime64("2024-03-01T00:00:00") + RNG.integers(10**7, size=ROWS),
    ],
    ids=[
        "years",
        "latitudes",
        "signed",
        "tiny",
        "huge",
        "zeros",
        "constant",
        "births",
        "quarter",
        "times",
    ],
)
def test_numbers_and_dates_are_found_without_bounds(cells):
    made = copy_of(pa.table({"x": cells}), {"x": "quasi"}).table["x"]
    assert made.type == pa.array(cells).type
    true, copied = (np.sort(np.asarray(some).astype(float)) for some in (cells, made))
    gaps = np.searchsorted(true, true, "right") / ROWS
    gaps -= np.searchsorted(copied, true, "right") / len(copied)
    assert np.abs(gaps).max() < 0.04


def test_declared_bounds_hold_and_declared_values_may_be_rare():
    table = pa.table(
        {
            "x": RNG.normal(50, 40, ROWS).round(1),
            "day": np.datetime64("2020-01-01") + RNG.integers(900, size=ROWS),
            "kind": RNG.choice(["common", "rare", "undeclared"], ROWS, p=[0.69, 0.01, 0.3]),
        }
    )
    columns = {
        "x": {"role": "numeric", "bounds": [0.5, 100]},
        "day": {"role": "quasi", "bounds": ["2020-06-01", "2021-06-01"]},
        "kind": {"role": "category", "values": ["common", "rare"]},
    }
    made = copy_of(table, columns).table
    assert pc.min_max(made["x"]).as_py() == {"min": 0.5, "max": 100}
    assert [str(end) for end in pc.min_max(made["day"]).values()] == ["2020-06-01", "2021-06-01"]
    assert set(made["kind"].to_pylist()) == {"common", "rare", "undeclared"}


def test_values_of_few_people_are_pooled_and_codes_stay_codes():
    codes = np.where(RNG.random(ROWS) < 0.8, RNG.choice(["007", "042"], ROWS), np.arange(ROWS))
    made = copy_of(pa.table({"code": codes}), {"code": "quasi"}).table["code"].to_pylist()
    assert set(made) == {"007", "042", "*"}
    assert made.count("*") / len(made) == pytest.approx(0.2, abs=0.03)


def test_a_column_that_the_noise_hides_is_left_out_and_named():
    table = patients(ROWS).append_column("note", pa.array(map(str, range(ROWS)), pa.string()))
    table = table.append_column("lab", pa.array(np.ones(ROWS), mask=np.arange(ROWS) > 9))
    columns = PATIENT_COLUMNS | {"note": "category", "lab": "numeric"}
    made = copy_of(table, columns)
    manifest = synthetic_manifest("t", "public", 1, policy_of(columns), [made.facts])
    assert made.table.column_names == [note.name for note in manifest.columns] == [*PATIENT_COLUMNS]
    assert any("'note', 'lab'" in note for note in manifest.notes)
    assert manifest.rows == len(made.table)


def test_a_person_with_many_rows_counts_no_more_than_most_people():
    people = np.append(np.arange(12_000) // 4, np.full(9000, -1))
    table = pa.table({"ward": np.where(people < 0, "intensive", "general")})
    made = copy_of(table, {"ward": "category"}, people=people)
    assert made.facts.rows_per_person == 4
    assert len(made.table) == pytest.approx(12_000, rel=0.03)
    assert set(made.table["ward"].to_pylist()) == {"general"}


def test_a_wide_table_has_its_related_pairs_chosen():
    first = RNG.random((20, 20_000)) < 0.5
    second = first ^ (RNG.random(first.shape) < 0.1)
    table = pa.table({f"c{at}": cells for at, cells in enumerate([*first, *second])})
    made = copy_of(table, dict.fromkeys(table.column_names, "category"))
    counted = {tuple(axis.column for axis in m.axes) for m in made.facts.marginals}
    twins = [(f"c{at}", f"c{at + 20}") for at in range(20)]
    assert set(twins) <= counted
    assert len(counted) < 780
    assert min(pc.mean(pc.equal(made.table[a], made.table[b])).as_py() for a, b in twins) > 0.8


@pytest.mark.parametrize("rows", [0, 1, 400])
def test_a_small_table_is_refused_with_what_would_help(rows):
    with pytest.raises(copies.TooFewPeople, match=r"too small .* noisy count .* `values`"):
        copy_of(patients(400)[:rows], PATIENT_COLUMNS)


def test_the_epsilon_that_a_refusal_advises_is_enough():
    table, steps, rng = patients(400), {}, np.random.default_rng(0)
    copies.measure(table, None, POLICY, 1, steps, rng)
    with pytest.raises(copies.TooFewPeople) as refusal:
        copies.synthesise(steps, POLICY, 1, rng)
    epsilon = float(refusal.value.remedy.removeprefix("raise-epsilon "))
    copies.measure(table, None, POLICY, epsilon, steps, rng)
    assert distance(table, copies.synthesise(steps, POLICY, epsilon, rng).table, 1, bins=5) < 0.12


def test_later_steps_may_see_fewer_people_or_none():
    table, steps, rng = patients(ROWS), {}, np.random.default_rng(0)
    for rows, epsilon in ((ROWS, 1), (ROWS // 2, 2), (0, 3)):
        copies.measure(table[:rows], None, POLICY, epsilon, steps, rng)
    assert distance(table, copies.synthesise(steps, POLICY, 3, rng).table, 2, bins=5) < 0.05


def test_a_later_cohort_is_written_like_the_first():
    like = copy_of(patients(ROWS), PATIENT_COLUMNS).table.schema
    later = patients(ROWS, seed=1)
    later = later.set_column(0, "age", pc.add(later["age"], 0.5))
    later, steps = later.set_column(2, "income", pa.nulls(ROWS, pa.float64())), {}
    copies.measure(later, None, POLICY, 1, steps, RNG)
    made = copies.synthesise(steps, POLICY, 1, RNG, like)
    assert made.table.schema == like
    assert made.facts.left_out == ("income",)


def test_a_later_cohort_loses_only_the_codes_that_do_not_fit_the_first_ones_type():
    codes = RNG.choice(["1", "2", "250.1", "rare"], ROWS)
    later = pa.table({"code": np.where(codes == "rare", np.arange(ROWS) + 1000, codes)})
    policy, steps = policy_of({"code": "category"}), {}
    copies.measure(later, None, policy, 1, steps, RNG)
    made = copies.synthesise(steps, policy, 1, RNG, pa.schema({"code": pa.int64()})).table
    assert set(made["code"].to_pylist()) == {1, 2, None}
    assert made["code"].null_count / len(made) == pytest.approx(0.5, abs=0.03)


def test_new_people_wait_until_noisy_counts_say_that_they_are_enough():
    rng = np.random.default_rng(0)
    assert not copies.is_enough([copies.census(0, rng) for _ in range(200)], POLICY, 1)
    assert copies.is_enough([copies.census(500, rng) for _ in range(6)], POLICY, 1)
    assert len({copies.census(500, rng) for _ in range(5)}) > 3


def test_no_columns_and_too_many_are_refused():
    with pytest.raises(InvalidInput, match="no column"):
        copy_of(patients(9), {"age": "keep"})
    with pytest.raises(LimitExceeded, match="250 columns"):
        copy_of(patients(9), {f"c{at}": "numeric" for at in range(251)})


@pytest.mark.extended
def test_adult_is_as_near_as_the_best_published_method_makes_it(data_dir):
    table, columns = adult(data_dir)
    made = copy_of(table, columns).table
    assert distance(table, made, 2) < 0.03
    assert distance(table, made, 3) < 0.075


@pytest.mark.extended
def test_nhanes_with_nothing_declared(data_dir):
    table, columns = nhanes(data_dir, "nhanes")
    made = copy_of(table, columns)
    assert len(made.facts.left_out) < 8
    assert distance(table, made.table, 2, bins=5, most=300) < 0.1
