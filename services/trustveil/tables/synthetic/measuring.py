"""The sequence of private steps. Each reads the rows and the earlier steps, and nothing else.

A step does not know which level asked for it. So a level's steps are a prefix of those of every
level with a larger epsilon, and any number of copies together cost what the largest one does.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trustveil.arrays.parallel import on_all_cores
from trustveil.tables.policy import Column
from trustveil.tables.synthetic import grid, pairs
from trustveil.tables.synthetic.budget import Budget, deviation, rho_for
from trustveil.tables.synthetic.columns import CodedColumn
from trustveil.tables.synthetic.counting import StepCounter, lists_values
from trustveil.tables.synthetic.steps import Domain, Step

_LEAST_SIGNAL = 35
"""People for each deviation of the noise, below which a column's counts would mislead."""
_AMPLE_SIGNAL = 400
_CAPS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 1024])


class Cohort:
    """The true rows of some people, and the steps that have been taken on them."""

    def __init__(
        self,
        rows: pa.Table,
        people: NDArray[Any] | None,
        columns: Mapping[str, Column],
        steps: Sequence[Step],
        rng: np.random.Generator,
    ) -> None:
        self._rows, self._columns, self._steps, self._rng = rows, columns, list(steps), rng
        self._person = None if people is None else np.unique(people, return_inverse=True)[1]
        self._sizes = np.bincount(np.arange(len(rows)) if self._person is None else self._person)
        self._coded: dict[int, dict[str, CodedColumn]] = {}

    def next_step(self) -> Step:
        spent = math.fsum(charge.rho for step in self._steps for charge in step.charges)
        budget = Budget(available(grid.EPSILONS[len(self._steps)]) - spent, self._rng)
        earlier = next((step for step in reversed(self._steps) if step.marginals), None)
        needed = people_needed(self._columns, budget.left)
        people, variance = _count(len(self._sizes), 1, budget)
        if people < needed:
            step = Step(people, tuple(budget.charges))
        else:
            cap = earlier.rows_per_person if earlier else self._cap(budget)
            rows = people
            if cap > 1:
                rows, variance = _count(self._sizes.clip(max=cap).sum(), cap, budget)
            counter = StepCounter(self._capped(cap), max(rows, people), variance, cap, budget)
            domains = self._domains(counter, earlier.domains if earlier else {})
            counter.relations(domains)
            charges, marginals = tuple(budget.charges), tuple(counter.marginals)
            step = Step(people, charges, cap, rows, variance, domains, marginals)
        self._steps.append(step)
        return step

    def _cap(self, budget: Budget) -> int:
        """How many rows of each person to count. The noise grows in proportion to it."""
        if self._person is None:
            return 1
        exact = np.bincount(np.searchsorted(_CAPS[:-1], self._sizes), minlength=len(_CAPS))
        counts, variance = budget.noised(exact, 1, budget.left / 20)
        counts[counts < 3 * math.sqrt(variance)] = 0
        whole = np.cumsum(counts) >= 0.9 * counts.sum()
        filled = np.minimum.outer(_CAPS, _CAPS) @ counts >= 0.4 * _CAPS * counts.sum()
        return int(min(_CAPS[whole][0], _CAPS[filled][-1]))

    def _capped(self, cap: int) -> dict[str, CodedColumn]:
        """The columns of at most `cap` rows of each person, picked at random."""
        if cap not in self._coded:
            rows = self._rows.select(list(self._columns))
            if self._person is not None:
                order = np.lexsort([self._rng.random(len(rows)), self._person])
                starts = np.repeat(np.cumsum(self._sizes) - self._sizes, self._sizes)
                rows = rows.take(order[np.arange(len(rows)) - starts < cap])
            coded = on_all_cores(CodedColumn, rows.columns)
            self._coded[cap] = dict(zip(self._columns, coded, strict=True))
        return self._coded[cap]

    def _domains(self, counter: StepCounter, earlier: Mapping[str, Domain]) -> dict[str, Domain]:
        """Count every column by itself, with more of the budget the more the noise matters."""
        left, needs = counter.budget.left, {n: _need(c) for n, c in self._columns.items()}
        total = sum(needs.values())
        rho = min(
            max(total * rho_for(counter.cap, counter.rows / _AMPLE_SIGNAL), left / 8), left / 2
        )
        if not pairs.affordable(counter.rows / deviation(counter.cap, left - rho), len(needs)):
            rho = left * 0.999
        domains = {
            name: counter.domain(name, column, earlier.get(name), rho * needs[name] / total)
            or earlier.get(name)
            for name, column in self._columns.items()
        }
        return {name: domain for name, domain in domains.items() if domain}


def available(epsilon: float) -> float:
    """What all the steps up to this epsilon may spend."""
    return grid.rho_of(epsilon) - grid.CENSUS_RHO


def people_needed(columns: Mapping[str, Column], rho: float) -> float:
    """The fewest people for whom a step with this budget is worth taking."""
    return _LEAST_SIGNAL * deviation(1, rho / sum(map(_need, columns.values())))


def _count(exact: int, sensitivity: int, budget: Budget) -> tuple[int, float]:
    counts, variance = budget.noised([exact], sensitivity, budget.left / 40)
    return int(counts[0]), variance


def _need(column: Column) -> float:
    """A column's claim on the budget. What the policy does not declare has to be searched for."""
    if column.values:
        return math.pow(max(len(column.values) / 8, 1), 2 / 3)
    return 2 if lists_values(column) or column.bounds else 3
