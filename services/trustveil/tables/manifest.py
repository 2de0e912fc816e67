"""What a recipient is told about a copy of real rows.

It holds the level's settings, and of the data only what the copy itself shows: the values that
replacement draws, each column's step, and its spread and correlations to a few digits. It has no
mean, quantile or rare value, and no word of withheld rows or of columns that the level lacks.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from trustveil.errors import listed
from trustveil.tables import legacy
from trustveil.tables.batch import Batch
from trustveil.tables.levels import Level
from trustveil.tables.manifest_fields import ColumnNote, Manifest
from trustveil.tables.policy import FEWEST_PEOPLE
from trustveil.tables.release import Release


def manifest(table: str, release: Release, level_name: str, level: Level) -> Manifest:
    batches = release.batches_in(level)
    columns: dict[str, ColumnNote] = {}
    fields: dict[str, Any] = {}
    for mechanism in release.mechanisms.values():
        columns |= {n: mechanism.describe(n, level, batches) for n in mechanism.shown(level)}
        fields |= mechanism.declare(level, batches)
    order = release.batches[0].truth.column_names
    return Manifest(
        table=table,
        level=level.named(level_name),
        rows=release.rows_in(level),
        columns=tuple(columns[name] for name in order if name in columns),
        notes=tuple(_notes(release, level, list(columns.values()))),
        rows_per_person=_rows_per_person(batches),
        **fields,
    )


def _notes(release: Release, level: Level, columns: Sequence[ColumnNote]) -> Iterator[str]:
    yield "The rows are in a secret order, and any that were added later come after them."
    yield "In CSV, text that a spreadsheet would run as a formula has an apostrophe before it."
    policy = release.policy
    secrets = [column.name for column in columns if column.name in policy.sensitive]
    if secrets and release.generalisation and level.l > 1:
        yield (
            f"Before replacement, each class had at least {level.l} values of each of "
            f"{listed(secrets, 20)} that is not constant."
        )
    if secrets and release.generalisation and level.t < 1:
        yield (
            f"Before replacement, the shares of the values of {listed(secrets, 20)} in each class "
            f"were within {level.t:g}, in total variation, of those in the rows added with it."
        )
    if legacy.is_old(release.batches[0]):
        return
    if any(column.scale for column in columns) and (level.noise or level.replace):
        yield (
            f"Where under {policy.fewest_holders} people share a pattern of empty and filled "
            "numbers, they are given the nearest pattern that is more common."
        )
    if policy.person:
        yield "A person may have several rows, and a category that they repeat is drawn only once."


def _rows_per_person(batches: Sequence[Batch]) -> int:
    ids = [batch.person_ids.astype(np.uint64) for batch in batches if batch.person_ids is not None]
    if not ids:
        return 1
    rows = np.unique(np.hstack(ids), return_counts=True)[1]
    # The most frequent few are pulled in, so that the figure tells of no one person.
    rows = np.minimum(rows, np.sort(rows)[-FEWEST_PEOPLE:][0])
    return math.ceil(int(rows @ rows) / int(rows.sum()))
