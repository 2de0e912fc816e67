"""What an owner should know about their table before granting it."""

from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.errors import listed
from trustveil.privacy.randomness import secure_generator
from trustveil.tables.batch import Batch
from trustveil.tables.cells import Cells, column_array, distinct
from trustveil.tables.levels import Level
from trustveil.tables.people import person_column
from trustveil.tables.policy import PREFIX, ColumnRole, Policy
from trustveil.tables.records import LevelFigures
from trustveil.tables.release import Release

_FEW_VALUES = 12
_HEAVY_SUPPRESSION = 0.2


def table_notes(release: Release) -> list[str]:
    """What the policy leaves less protected, or less useful, than its levels suggest."""
    notes = [note for mechanism in release.mechanisms.values() for note in mechanism.table_notes()]
    for name, level in release.policy.complete_levels().items():
        notes += level_notes(release, name, level)
    return notes


def level_notes(release: Release, name: str, level: Level) -> list[str]:
    """Which columns a level hides for a good part."""
    if level.synthetic:
        return []
    rehearsal, shares = _with_classes(release, level), defaultdict[str, float](float)
    for batch in rehearsal.batches_in(level):
        weight = len(batch) / rehearsal.rows_in(level)
        for mechanism in rehearsal.mechanisms.values():
            for column, share in mechanism.hidden_shares(batch, level).items():
                shares[column] += share * weight
    heavy = [
        f"{shares[column]:.0%} of {column!r}"
        for column in sorted(release.policy.shown(level), key=lambda column: -shares[column])
        if shares[column] >= _HEAVY_SUPPRESSION
    ]
    if not heavy:
        return []
    return [
        f"The level {name!r} hides {', '.join(heavy)}. Fewer quasi columns, a hierarchy, or "
        "grouping rare values would show more."
    ]


def upload_notes(rows: pa.Table, policy: Policy) -> Iterator[str]:
    """What only the `eligible_rows` show, since identifiers are not stored."""
    identifiers, quasi = map(policy.named, (ColumnRole.IDENTIFIER, ColumnRole.QUASI))
    if policy.person is None and (name := person_column(rows, identifiers, quasi)):
        yield (
            f"Values of {name!r} have several rows, and k counts rows, so a class may be one "
            f"person. If that column names people, make it the policy's `person`."
        )
    for name in policy.withhold:
        if len(values := distinct(column_array(rows, name)).cast(pa.string())) <= _FEW_VALUES:
            passed = listed([value or "" for value in values.to_pylist()], _FEW_VALUES)
            yield f"Rows are released in which {name!r} is {passed}."
    for name in quasi:
        if policy.columns[name].hierarchy == PREFIX and _may_lack_zeros(column_array(rows, name)):
            yield (
                f"The codes in {name!r} are numbers of unequal length. If a spreadsheet dropped "
                "leading zeros, their prefixes are wrong: save the column as text and add it again."
            )


def batch_notes(release: Release, levels: Mapping[str, Level]) -> list[str]:
    """How the last batch fares under what was frozen at the first."""
    last = release.batches[-1]
    notes = []
    if absent := [name for name, level in levels.items() if not last.is_in(level)]:
        notes.append(
            f"The new rows are too few, or too much alike, to hide each other at {listed(absent)}, "
            "and are left out there."
        )
    if release.policy.person and release.generalisation and _has_returners(release):
        notes.append(
            "Some of these people have earlier rows, which are in other classes. Someone who knows "
            "a person's quasi values can intersect those classes, and may find what the copy shows "
            "of a category that never changes; only its replacement then protects it."
        )
    return notes + [note for each in release.mechanisms.values() for note in each.batch_notes(last)]


def level_figures(release: Release, name: str, level: Level) -> LevelFigures:
    rehearsal = _with_classes(release, level)
    batches, rows = rehearsal.batches_in(level), release.rows_in(level)
    quasi = rehearsal.generalisation
    shown = [(quasi.generalised(batch, level), len(batch)) for batch in batches] if quasi else []
    return LevelFigures(
        level.named(name),
        rows,
        smallest_class=min((each.smallest_class() for each, _ in shown), default=0),
        loss=sum(each.loss() * size for each, size in shown) / rows,
        numeric_error=level.noise / (1 + level.noise),
    )


def _with_classes(release: Release, level: Level) -> Release:
    """The release with the level's classes: those it has, or else some that are not kept."""
    batches = (Batch(batch.parts, ChainMap({}, batch.draws)) for batch in release.batches)
    rehearsal = replace(release, batches=tuple(batches))
    rehearsal.draw_classes(level, secure_generator())
    return rehearsal


def _has_returners(release: Release) -> bool:
    first, last = (release.batches[at].person_ids for at in (0, -1))
    return first is not None and last is not None and bool(np.isin(last, first).any())


def _may_lack_zeros(cells: Cells) -> bool:
    codes: Any = distinct(cells).drop_null().cast(pa.string())
    all_numbers = pc.all(pc.match_substring_regex(codes, r"^[1-9]\d*$")).as_py()
    return bool(all_numbers) and len(pc.utf8_length(codes).unique()) > 1
