"""The guarantee: what is charged, that it covers what one person can do, and that levels nest."""

import dp_accounting
import numpy as np
import pyarrow as pa
import pytest

from tests.support.synthetic import PATIENT_COLUMNS, patients, policy_of
from trustveil.errors import InvalidInput
from trustveil.tables.synthetic import copies, grid, measuring
from trustveil.tables.synthetic.budget import Budget
from trustveil.tables.synthetic.counting import threshold
from trustveil.tables.synthetic.manifest import synthetic_manifest
from trustveil.tables.synthetic.steps import load

pytestmark = pytest.mark.rule("R7", "R10")
POLICY = policy_of(PATIENT_COLUMNS)
TABLE = patients(6000)


def measured(table, epsilon, people=None, policy=POLICY, seed=0, steps=None):
    steps = {} if steps is None else steps
    copies.measure(table, people, policy, epsilon, steps, np.random.default_rng(seed))
    return steps


def test_every_prefix_of_the_steps_has_its_epsilon_by_dp_accounting():
    steps = load(measured(TABLE, 16, np.arange(6000) // 2), len(grid.EPSILONS))
    accountant = dp_accounting.rdp.RdpAccountant(1 + np.geomspace(0.5, 1000, 300))
    accountant.compose(dp_accounting.GaussianDpEvent((2 * grid.CENSUS_RHO) ** -0.5))
    for epsilon, step in zip(grid.EPSILONS, steps, strict=True):
        for charge in step.charges:
            multiplier = charge.variance**0.5 / charge.sensitivity
            accountant.compose(dp_accounting.GaussianDpEvent(multiplier))
        spent = accountant.get_epsilon(grid.DELTA - grid.THRESHOLD_DELTA)
        assert spent <= epsilon * 1.001
        assert spent >= epsilon * 0.99 or not step.marginals
    assert [bool(step.marginals) for step in steps[:: len(steps) - 1]] == [False, True]


def test_the_noise_has_the_variance_that_is_charged():
    budget = Budget(1.0, np.random.default_rng(0))
    counts, variance = budget.noised(np.full(20_000, 7), sensitivity=3, rho=0.005)
    assert variance == pytest.approx(900)
    assert (counts.mean(), counts.var()) == (pytest.approx(7, abs=1), pytest.approx(900, rel=0.04))
    assert budget.left == pytest.approx(0.995)
    with pytest.raises(AssertionError):
        budget.noised([0], 1, 0.996)
    with pytest.raises(TypeError):
        budget.noised([0.5], 1, 0.001)


@pytest.mark.parametrize("noise", [0.4, 3, 80])
@pytest.mark.parametrize("cap", [1, 12])
def test_one_persons_values_pass_the_threshold_with_less_than_its_delta(noise, cap):
    draws = np.arange(-5000, 5001)
    chances = np.exp(-(draws**2) / (2 * noise**2))
    one_value = chances[draws + cap >= threshold(noise, cap, 80)].sum() / chances.sum()
    assert one_value * cap * 80 * len(grid.EPSILONS) <= grid.THRESHOLD_DELTA


def with_rows(table, count, **cells):
    """The table and one more person. As in a file, one word turns a column of numbers into text."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        added = pa.array([cells.get(name, column[0].as_py())] * count)
        if added.type == pa.string() or name not in cells:
            column = column.cast(added.type if name in cells else column.type)
        kind = pa.float64() if pa.types.is_floating(added.type) else column.type
        columns[name] = pa.chunked_array([*column.cast(kind).chunks, added.cast(kind)])
    return pa.table(columns)


WIDE = pa.table({f"c{at}": np.random.default_rng(at).integers(3, size=6000) for at in range(30)})


@pytest.mark.parametrize(
    ("table", "rows_each", "added", "cells"),
    [
        (TABLE, 1, 1, {"income": 5e12, "pressure": -3e6, "weight": 1e9}),
        (TABLE, 1, 1, {"city": "Atlantis", "ill": "kuru"}),
        (TABLE, 1, 1, {"age": "unknown", "pressure": 120.123456}),
        (TABLE, 1, 1, {"age": 41.5}),
        (TABLE, 3, 5000, {"city": "Atlantis", "income": 5e12}),
        (WIDE, 1, 1, {"c0": 99}),
    ],
    ids=["outliers", "own values", "a word", "a fraction", "many rows", "chosen pairs"],
)
def test_a_neighbour_moves_no_count_further_than_is_paid_for(
    monkeypatch, table, rows_each, added, cells
):
    """Given the same noisy counts, a table with one more person must take the very same steps."""
    policy = POLICY if table is TABLE else policy_of(dict.fromkeys(table.column_names, "category"))
    people = np.append(np.arange(len(table)) // rows_each, np.full(added, 10**6))
    transcript, noise, moved = [], np.random.default_rng(1), []

    class Recording(Budget):
        def noised(self, counts, sensitivity, rho):
            own, self.rng = self.rng, noise
            answer = super().noised(counts, sensitivity, rho)
            self.rng = own
            transcript.append((np.array(counts), answer[0].copy()))
            return answer

    class Replaying(Recording):
        def noised(self, counts, sensitivity, rho):
            noisy, variance = super().noised(counts, sensitivity, rho)
            transcript.pop()
            exact, recorded = transcript.pop(0)
            # A value that only the new person has comes last, and keeps its own noisy count.
            noisy[: len(exact)] = recorded
            distance = np.linalg.norm(
                np.array(counts) - np.pad(exact, (0, len(noisy) - len(exact)))
            )
            assert distance <= sensitivity
            moved.append(distance)
            return noisy, variance

    monkeypatch.setattr(measuring, "Budget", Recording)
    first = measured(table, 2, people[: len(table)], policy)
    monkeypatch.setattr(measuring, "Budget", Replaying)
    second = measured(with_rows(table, added, **cells), 2, people, policy)
    assert load(first, 5) == load(second, 5)
    assert not transcript
    assert sum(map(bool, moved)) > len(moved) / 2


def test_a_copy_and_its_manifest_show_nothing_of_an_outlier_even_at_the_largest_epsilon():
    table = with_rows(TABLE, 1, income=5e12, city="Atlantis", age="unknown", pressure=120.123456)
    made = copies.synthesise(measured(table, 16), POLICY, 16, np.random.default_rng(0))
    manifest = synthetic_manifest("t", "public", 16, POLICY, [made.facts])
    assert made.table.schema == TABLE.schema
    assert set(made.table["city"].to_pylist()) == {"Oslo", "Lyon", "Graz", "Cork"}
    assert np.nanmax(made.table["income"]) < 1e6
    assert all(round(value, 1) == value for value in made.table["pressure"].to_pylist())
    assert "Atlantis" not in repr(manifest)


def test_the_number_of_rows_is_noisy():
    policy = policy_of({"smoker": "category"})
    rng = np.random.default_rng(0)
    counts = {copies.synthetic_copy(TABLE, None, policy, 0.25, rng).facts.rows for _ in range(4)}
    assert len(counts) > 2


def test_a_larger_epsilon_only_adds_steps_and_a_smaller_one_reads_only_its_own():
    steps = measured(TABLE, 1)
    before = {at: step["json"].tobytes() for at, step in steps.items()}
    measured(TABLE, 4.5, steps=steps, seed=1)
    assert copies.is_measured(steps, 5)
    assert not copies.is_measured(steps, 6)
    assert before == {at: steps[at]["json"].tobytes() for at in range(4)}
    alone, pooled = (
        copies.synthesise(some, POLICY, 1.9, np.random.default_rng(2))
        for some in ({at: steps[at] for at in before}, steps)
    )
    assert (alone.table, alone.facts) == (pooled.table, pooled.facts)
    assert alone.facts.epsilon == 1


def test_a_step_does_not_depend_on_the_level_that_asked_for_it():
    assert load(measured(TABLE, 1), 4) == load(measured(TABLE, 3), 4)


@pytest.mark.parametrize("epsilon", [0.09, 0, -1, float("nan")])
def test_an_epsilon_below_the_first_step_is_refused(epsilon):
    with pytest.raises(InvalidInput, match=r"below 0\.1"):
        grid.afforded(epsilon)


def test_kept_and_restricted_columns_are_never_read():
    columns = {"age": "quasi", "city": "keep", "ill": {"role": "category", "levels": "near"}}
    policy = policy_of(columns, levels={"near": {"k": 5, "replace": 0.1}})
    made = copies.synthetic_copy(TABLE.select(["age"]), None, policy, 1, np.random.default_rng(0))
    assert made.table.column_names == ["age"]
    assert made.facts.left_out == ()
