"""Measuring a cohort for a synthetic level, and making that level's copy from the measurements."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trustveil.errors import InvalidInput, LimitExceeded, listed
from trustveil.tables.levels import Level
from trustveil.tables.policy import Column, Policy
from trustveil.tables.synthetic import grid, mixture
from trustveil.tables.synthetic.budget import Budget, deviation
from trustveil.tables.synthetic.facts import Marginal, SyntheticFacts
from trustveil.tables.synthetic.measuring import Cohort, available, people_needed
from trustveil.tables.synthetic.sampling import sample
from trustveil.tables.synthetic.steps import Domain, Step, Steps, load, store

__all__ = [
    "Steps",
    "Synthetic",
    "TooFewPeople",
    "census",
    "columns_of",
    "is_enough",
    "is_measured",
    "measure",
    "synthesise",
    "synthetic_copy",
]

MAX_COLUMNS = 250
_COMFORT = 1.5
"""Advice and new cohorts ask for this many times the least number of people."""
_NEGLIGIBLE = 50
"""A step whose budget was this many times smaller than another's is not worth fitting."""


class TooFewPeople(InvalidInput):
    """The noise would drown the table. This is decided from noisy figures, and so is private."""


@dataclass(frozen=True, eq=False)
class Synthetic:
    table: pa.Table
    facts: SyntheticFacts


def columns_of(policy: Policy) -> list[str]:
    return policy.shown(Level(epsilon=grid.EPSILONS[0]))


def is_measured(steps: Steps, epsilon: float) -> bool:
    return grid.afforded(epsilon) - 1 in steps


def measure(
    rows: pa.Table,
    people: NDArray[Any] | None,
    policy: Policy,
    epsilon: float,
    steps: Steps,
    rng: np.random.Generator,
) -> None:
    """Take and store the steps that `epsilon` affords and `steps` lacks.

    `rows` are one cohort's true cells, and `people` gives a number for the person of each, unless
    every row is a person. Stored steps must never be dropped, or their budget is spent twice.
    """
    taken = next(at for at in range(len(grid.EPSILONS) + 1) if at not in steps)
    cohort = Cohort(rows, people, _columns(policy), load(steps, taken), rng)
    for at in range(taken, grid.afforded(epsilon)):
        store(steps, at, cohort.next_step())


def synthesise(
    steps: Steps,
    policy: Policy,
    epsilon: float,
    rng: np.random.Generator,
    like: pa.Schema | None = None,
) -> Synthetic:
    """A copy from the steps that `epsilon` affords. A later cohort is made `like` the first."""
    columns, prefix = _columns(policy), load(steps, grid.afforded(epsilon))
    taken = [step for step in prefix if step.marginals]
    domains = taken[-1].domains if taken else {}
    if 2 * len(domains) <= len(columns):
        raise _refusal(columns, prefix, [name for name in columns if name not in domains])
    rows, marginals = _pooled(taken)
    table = sample(domains, mixture.fit(domains, marginals, rows, rng), rows, rng)
    if like is not None:
        table = _conformed(table, domains, like)
    kept = {*table.column_names}
    facts = SyntheticFacts(
        epsilon=grid.EPSILONS[len(prefix) - 1],
        delta=grid.DELTA,
        rows=rows,
        rows_per_person=taken[-1].rows_per_person,
        left_out=tuple(name for name in columns if name not in kept),
        marginals=_most_precise(marginals, kept),
    )
    if like is not None:
        table = pa.concat_tables([like.empty_table(), table], promote_options="default")
    return Synthetic(table, facts)


def synthetic_copy(
    rows: pa.Table,
    people: NDArray[Any] | None,
    policy: Policy,
    epsilon: float,
    rng: np.random.Generator,
) -> Synthetic:
    """A copy whose steps are thrown away. Its cost is not recorded, so it must not leave."""
    steps: Steps = {}
    measure(rows, people, policy, epsilon, steps, rng)
    return synthesise(steps, policy, epsilon, rng)


def census(people: int, rng: np.random.Generator) -> int:
    """The noisy number of people who arrived together. Each person may be counted once."""
    return int(Budget(grid.CENSUS_RHO, rng).noised([people], 1, grid.CENSUS_RHO)[0][0])


def is_enough(censuses: Sequence[int], policy: Policy, epsilon: float) -> bool:
    """Whether the people in these censuses are surely enough to be measured as a cohort."""
    doubt = 2 * deviation(1, grid.CENSUS_RHO) * math.sqrt(len(censuses))
    rho = available(grid.EPSILONS[grid.afforded(epsilon) - 1])
    return sum(censuses) - doubt >= _COMFORT * people_needed(_columns(policy), rho)


def _columns(policy: Policy) -> dict[str, Column]:
    names = columns_of(policy)
    if not names:
        raise InvalidInput(
            "a synthetic copy would have no column: it holds only quasi, numeric, category and "
            "weight columns that `levels` does not restrict"
        )
    if len(names) > MAX_COLUMNS:
        raise LimitExceeded(
            f"a synthetic copy may have {MAX_COLUMNS} columns at most, and this one would have "
            f"{len(names):,}; restrict some with `levels`"
        )
    return {name: policy.columns[name] for name in names}


def _pooled(steps: Sequence[Step]) -> tuple[int, list[Marginal]]:
    """The number of rows, and all the marginals scaled to it: a later step may see fewer people."""
    totals, precisions = np.array([_total(step) for step in steps]).T
    rows = max(round(np.average(totals, weights=precisions)), 1)
    budgets = [sum(charge.rho for charge in step.charges) for step in steps]
    return rows, [
        replace(
            marginal,
            counts=tuple(None if n is None else round(n * scale) for n in marginal.counts),
            variance=marginal.variance * scale**2,
        )
        for step, total, budget in zip(steps, totals.tolist(), budgets, strict=True)
        if budget * _NEGLIGIBLE > max(budgets)
        for scale in [rows / max(total, 1)]
        for marginal in step.marginals
    ]


def _total(step: Step) -> tuple[float, float]:
    """A step's estimate of its rows, from every count that covers them all, and its precision."""
    sums = [(step.rows, step.rows_variance)] + [
        (sum(filter(None, marginal.counts)), marginal.variance * len(marginal.counts))
        for marginal in step.marginals
        if None not in marginal.counts
    ]
    totals, variances = np.array(sums).T
    return float(np.average(totals, weights=1 / variances)), float((1 / variances).sum())


def _most_precise(marginals: Sequence[Marginal], columns: set[str]) -> tuple[Marginal, ...]:
    """One marginal for each column or pair, which keeps a manifest small."""
    best = {
        names: marginal
        for marginal in sorted(marginals, key=lambda marginal: -marginal.variance)
        if (names := frozenset(axis.column for axis in marginal.axes)) <= columns
    }
    return tuple(best.values())


def _conformed(table: pa.Table, domains: Mapping[str, Domain], like: pa.Schema) -> pa.Table:
    """The columns that the earlier rows have too, written in the same way where they can be."""
    columns: dict[str, Any] = {}
    for field in like:
        if field.name not in domains:
            continue
        cells = table[field.name]
        if pa.types.is_string(field.type) or cells.type == field.type:
            columns[field.name] = cells.cast(field.type)
        elif not domains[field.name].axis.edges:
            texts = cells.cast(pa.string())
            values = texts.unique().drop_null()
            written = pa.array([_written(value, field.type) for value in values], field.type)
            columns[field.name] = written.take(pc.index_in(texts, values))
        elif _is_number(cells.type) and _is_number(field.type):
            numbers = pc.round(cells) if pa.types.is_integer(field.type) else cells
            columns[field.name] = numbers.cast(field.type, safe=False)
        elif pa.types.is_temporal(cells.type) and pa.types.is_temporal(field.type):
            columns[field.name] = cells.cast(field.type, safe=False)
    return pa.table(columns)


def _written(value: Any, kind: pa.DataType) -> Any:
    """A listed value in another type, or None if it would become a different value."""
    try:
        converted = value.cast(kind)
    except pa.ArrowInvalid:
        return None
    return converted.as_py() if converted.cast(pa.string()) == value else None


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _refusal(columns: dict[str, Column], steps: Sequence[Step], hidden: list[str]) -> TooFewPeople:
    epsilon, people = grid.EPSILONS[len(steps) - 1], max(steps[-1].people, 0)
    spent = sum(charge.rho for step in steps for charge in step.charges)
    if steps[-1].marginals:
        cause = f"too few people share a value of {listed(hidden)} for it to show above the noise"
    else:
        needed = people_needed(columns, available(epsilon))
        cause = (
            f"by a noisy count it has about {_roughly(people)} people, and its {len(columns)} "
            f"columns need about {_roughly(needed)}"
        )
    enough = [
        larger
        for larger in grid.EPSILONS[len(steps) :]
        if people >= _COMFORT * people_needed(columns, available(larger) - spent)
    ]
    return TooFewPeople(
        f"the table is too small for a useful synthetic copy at epsilon {epsilon:g}: {cause}. "
        "A table needs fewer people if its policy declares `values` and `bounds`, or releases "
        "fewer columns" + (f". As it is, epsilon {enough[0]:g} should be enough" if enough else ""),
        f"raise-epsilon {enough[0]:g}" if enough else "",
    )


def _roughly(count: float) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"
