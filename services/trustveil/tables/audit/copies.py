"""Runs every attack on each level's copy, on all of them pooled, and on the control."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from trustveil.common.progress import Progress, no_progress
from trustveil.tables.audit import notes
from trustveil.tables.audit.attacks import Attacks
from trustveil.tables.audit.classes import class_sizes, classes_of, coded, joined
from trustveil.tables.audit.fitting import Folds
from trustveil.tables.audit.results import POOLED, AuditRow, ColumnFigures, TableAudit
from trustveil.tables.cells import column_array
from trustveil.tables.policy import ColumnRole

Figure: TypeAlias = Literal["linear_error", "aware_error", "informed_error", "guessed"]
_MOST_ROWS = 20_000


@dataclass(frozen=True)
class LevelCopy:
    name: str
    noise: float
    k: int
    replace: float
    loss: float
    table: pa.Table
    """As released but not rotated, with its rows in the order of the true table's."""


def audit_copies(
    truth: pa.Table,
    copies: Sequence[LevelCopy],
    roles: Mapping[str, str],
    people: "pa.ChunkedArray[Any] | None",
    independent: Callable[[int], pa.Table] | None,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> TableAudit:
    """`copies` go from the most trusted to the least; `independent(i)` draws copy i afresh."""
    named = {role: [name for name in roles if roles[name] == role] for role in ColumnRole}
    persons = None if people is None else coded(column_array(pa.table({"": people}), ""))
    copies = [replace(copy, table=_with_all_columns(copy.table, truth)) for copy in copies]
    folds = Folds.sample(len(truth), _MOST_ROWS, persons, rng)
    attacks = Attacks(truth, named, folds)
    real = [attacks.read(copy.table, copy.replace) for copy in copies]
    fresh = []
    if independent and (attacks.numeric or attacks.categories):
        for at, copy in enumerate(copies):
            progress("Drawing independent copies", at, len(copies))
            fresh.append(attacks.read(_with_all_columns(independent(at), truth), copy.replace))
    controls = [attacks.run(fresh[at:], False) if fresh else () for at in range(len(copies))]
    quasi = [classes_of(copy.table, named[ColumnRole.QUASI]) for copy in copies]
    quasi.append(joined(quasi, len(truth)))
    kept = [classes_of(copy.table, named[ColumnRole.KEEP]) for copy in copies]
    rows = []
    for at, classes in enumerate(quasi):
        progress("Attacking the copies", at, len(quasi))
        pooled = at == len(copies)
        copy, control = copies[0 if pooled else at], controls[0 if pooled else at]
        found = attacks.run(real if pooled else [real[at]], True)
        own_kept = kept[0 if pooled else at]
        with_kept = joined([classes, own_kept], len(truth)) if named[ColumnRole.KEEP] else None
        rows.append(
            AuditRow(
                level=POOLED if pooled else copy.name,
                smallest_class=int(class_sizes(classes, persons).min())
                if named[ColumnRole.QUASI]
                else None,
                smallest_class_with_kept=(
                    None if with_kept is None else int(class_sizes(with_kept, persons).min())
                ),
                loss=copy.loss if named[ColumnRole.QUASI] else None,
                promised_error=copy.noise / (1 + copy.noise) if attacks.numeric else None,
                linear_error=_mean(found, "linear_error"),
                aware_error=_mean(found, "aware_error"),
                informed_error=_mean(found, "informed_error"),
                guessed=_mean(found, "guessed"),
                independent_linear_error=_mean(control, "linear_error"),
                independent_aware_error=_mean(control, "aware_error"),
                independent_guessed=_mean(control, "guessed"),
                columns=found,
            )
        )
    blind = [float(category.shares.max()) for category in attacks.categories.values()]
    said = (
        *notes.warnings(rows, len(folds.rows)),
        *notes.coverage(attacks, named[ColumnRole.NUMERIC], len(truth), len(folds.rows)),
    )
    return TableAudit(tuple(rows), fmean(blind) if blind else None, said)


def _with_all_columns(copy: pa.Table, truth: pa.Table) -> pa.Table:
    """A column that the level does not get is attacked as an empty one."""
    for field in truth.schema:
        if field.name not in copy.column_names:
            copy = copy.append_column(field.name, pa.nulls(len(copy), field.type))
    return copy


def _mean(columns: Sequence[ColumnFigures], figure: Figure) -> float | None:
    values = [value for column in columns if (value := getattr(column, figure)) is not None]
    return fmean(values) if values else None
