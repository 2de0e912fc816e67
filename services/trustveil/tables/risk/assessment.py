"""Every figure of a table's report.

What leaves is described from the copies that recipients would get. The attacks need a control of
people who are in no copy, so they run on trial copies of half the people, which are thrown away.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.rows import Ints
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import InvalidInput
from trustveil.tables.audit.classes import class_sizes, classes_of
from trustveil.tables.cells import column_array
from trustveil.tables.levels import Level
from trustveil.tables.policy import ColumnRole, Policy
from trustveil.tables.release import Grids, Release, prepare
from trustveil.tables.risk.attacks import Attacker, Group
from trustveil.tables.risk.distributions import ColumnHistogram
from trustveil.tables.risk.guarantees import guarantee, treatment
from trustveil.tables.risk.labels import HIDDEN, as_text
from trustveil.tables.risk.matching import Matcher
from trustveil.tables.risk.results import (
    ClassRisk,
    LevelAttacks,
    LevelReport,
    ReleasedColumn,
    TableReport,
    TrueColumn,
)
from trustveil.tables.synthetic.copies import synthetic_copy

MOST_COLUMNS = 100
_MOST_SECRETS = 20
_MOST_TRIAL_ROWS = 10_000
_FEWEST_MEMBERS = 10
_FEW_MEMBERS = 250


@dataclass(frozen=True, eq=False)
class TrueTable:
    rows: pa.Table
    people: Ints
    """A small number for the person of each row."""
    policy: Policy
    hierarchies: Grids


@dataclass(frozen=True, eq=False)
class GrantableCopy:
    rows: pa.Table
    people: Ints | None
    """The person of each row; None in a synthetic copy."""


def assess(
    name: str,
    truth: TrueTable,
    levels: Mapping[str, Level],
    copies: Mapping[str, GrantableCopy | str],
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> TableReport:
    """`copies` has each level's copy, or the reason why it cannot be granted."""
    policy = truth.policy
    names = [n for n in policy.released if policy.columns[n].role != ColumnRole.PSEUDONYM]
    studied = _evenly(names, MOST_COLUMNS, always=policy.named(ColumnRole.QUASI))
    histograms = {
        column: ColumnHistogram(
            column_array(truth.rows, column),
            truth.people,
            policy.columns[column].role == ColumnRole.CATEGORY,
            truth.hierarchies.get(column, ()),
        )
        for column in studied
    }
    trial, reports = _Trial(truth, studied, rng), []
    for done, (level_name, level) in enumerate(levels.items()):
        progress("Attacking trial copies", done, len(levels))
        report = LevelReport(level.named(level_name), guarantee(policy, level))
        if isinstance(copy := copies[level_name], str):
            reports.append(replace(report, notes=(copy,)))
            continue
        columns = (
            _released(n, copy.rows, policy, level, histograms) for n in copy.rows.column_names
        )
        report = replace(
            report, rows=len(copy.rows), columns=tuple(columns), classes=_classes(copy, policy)
        )
        try:
            reports.append(replace(report, attacks=trial.attack(level)))
        except InvalidInput:
            note = f"It was not attacked: {trial.members:,} people are too few for a trial copy."
            reports.append(replace(report, notes=(note,)))
    true_columns = (
        TrueColumn(column, rule.role.value, shown.bins, tuple(shown.true_shares.tolist()))
        if (shown := histograms.get(column))
        else TrueColumn(column, rule.role.value)
        for column, rule in policy.columns.items()
    )
    people = len(np.unique(truth.people))
    notes = _limits(trial, people, len(names))
    return TableReport(
        name, len(truth.rows), people, trial.members, (*true_columns,), (*reports,), (*notes,)
    )


class _Trial:
    """Two equal groups of whole people, and copies made from the first."""

    def __init__(self, truth: TrueTable, names: Sequence[str], rng: np.random.Generator) -> None:
        self._truth, self._names, self._rng = truth, names, rng
        _, people, sizes = np.unique(truth.people, return_inverse=True, return_counts=True)
        order = rng.permutation(len(sizes))
        fitting = int(np.searchsorted(np.cumsum(sizes[order]), _MOST_TRIAL_ROWS, "right"))
        self.members = min(max(fitting, 2 * _FEWEST_MEMBERS), len(sizes)) // 2
        places = np.argsort(order)[people]
        chosen = np.flatnonzero(places < 2 * self.members)
        chosen = np.sort(rng.permutation(chosen)[:_MOST_TRIAL_ROWS])
        self._population, self._people = truth.rows.take(chosen), places[chosen]
        self._member_rows = np.flatnonzero(self._people < self.members)
        columns = truth.policy.columns
        secrets = [n for n in names if columns[n].role not in (ColumnRole.QUASI, ColumnRole.WEIGHT)]
        self.secrets = _evenly(secrets, _MOST_SECRETS)
        self.untried_secrets = len(secrets) - len(self.secrets)

    def attack(self, level: Level) -> LevelAttacks:
        if self.members < _FEWEST_MEMBERS:
            raise InvalidInput("too few people")
        policy, rng, rows = self._truth.policy, self._rng, self._member_rows
        if level.epsilon is not None:
            people = self._people[rows] if policy.person else None
            true = self._population.take(rows)
            copy = synthetic_copy(true, people, policy, level.epsilon, rng).table
        else:
            copy = self._release.copy(level, rng, rotate=False)
            rows = rows[self._release.batches[0].source_rows]
        names = [n for n in self._names if n in policy.shown(level) and n in copy.column_names]
        matcher = Matcher(
            self._population, copy.select(names), policy, level, self._truth.hierarchies
        )
        outsiders = np.flatnonzero(self._people >= self.members)
        groups = (Group.of(each, self._people[each], rng) for each in (rows, outsiders))
        attacker = Attacker(matcher, next(groups), next(groups), rng)
        if not level.synthetic:
            attacker.calibrate(names)
        quasi = [name for name in policy.named(ColumnRole.QUASI) if name in names]
        return LevelAttacks(
            attacker.singling_out(names),
            attacker.linkage(names) if len(names) > 1 else None,
            *attacker.inference(names, [name for name in self.secrets if name in names]),
            () if level.synthetic else attacker.row_searches(names, quasi),
        )

    @cached_property
    def _release(self) -> Release:
        policy, true = self._truth.policy, self._population.take(self._member_rows)
        cells: dict[str, Any] = {
            name: true[name] if name in true.column_names else pa.nulls(len(true))
            for name in policy.columns
        }
        if policy.person:
            cells[policy.person] = pa.array(self._people[self._member_rows], pa.uint64())
        # With no named levels, one that half the table cannot meet does not stop the others.
        columns = {n: c.model_copy(update={"levels": None}) for n, c in policy.columns.items()}
        policy = policy.model_copy(update={"levels": {}, "columns": columns})
        return prepare(pa.table(cells), policy, self._truth.hierarchies, self._rng)


def _released(
    name: str,
    copy: pa.Table,
    policy: Policy,
    level: Level,
    histograms: Mapping[str, ColumnHistogram],
) -> ReleasedColumn:
    role, cells, histogram = (
        policy.columns[name].role,
        column_array(copy, name),
        histograms.get(name),
    )
    said = treatment(policy, role, level)
    if histogram is None or not len(cells) or (policy.rotate and role == ColumnRole.NUMERIC):
        return ReleasedColumn(name, said, (), 0, 0)
    labelled = role == ColumnRole.QUASI and not level.synthetic
    shares = histogram.label_shares(cells) if labelled else histogram.shares(cells)
    hidden = role.reads != "number" and pc.equal(as_text(cells), pa.scalar(HIDDEN)).true_count
    distance = float(np.abs(shares - histogram.true_shares).sum() / 2)
    return ReleasedColumn(name, said, tuple(shares.tolist()), distance, hidden / len(cells))


def _classes(copy: GrantableCopy, policy: Policy) -> ClassRisk | None:
    exact = {*policy.named(ColumnRole.QUASI), *policy.named(ColumnRole.KEEP)} & {
        *copy.rows.column_names
    }
    if copy.people is None or not exact or not len(copy.rows):
        return None
    classes = classes_of(copy.rows, exact)
    sizes = class_sizes(classes, copy.people.astype(np.int64))
    return ClassRisk(int(sizes.min()), float(np.mean(1 / sizes[classes])))


def _evenly(names: Sequence[str], most: int, always: Sequence[str] = ()) -> list[str]:
    places = np.linspace(0, len(names) - 1, min(len(names), most)).round()
    chosen = {names[int(place)] for place in places}.union(always)
    return [name for name in names if name in chosen]


def _limits(trial: _Trial, people: int, columns: int) -> Iterator[str]:
    if trial.members < _FEW_MEMBERS:
        yield "The table is small, so the intervals are wide, and a real risk may not show."
    if 2 * trial.members + 1 < people:
        yield f"The attacks ran on a random {2 * trial.members:,} of the {people:,} people."
    if columns > MOST_COLUMNS:
        yield f"About {MOST_COLUMNS} of the {columns:,} columns were attacked and pictured."
    if trial.untried_secrets:
        yield (
            f"Inference was tried on {_MOST_SECRETS} sensitive columns, evenly spread, and not on "
            f"the other {trial.untried_secrets:,}."
        )
