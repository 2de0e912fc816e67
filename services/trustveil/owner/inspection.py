"""The operator's view of a table's copies. It uses the real draws, so that what the operator sees
is what recipients get, and a preview that is passed on adds nothing to that level's copy.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from trustveil.arrays.rows import Bools
from trustveil.common.progress import Progress
from trustveil.errors import NotReady
from trustveil.owner.pseudonyms import with_pseudonyms
from trustveil.owner.releases import ReleaseService
from trustveil.owner.state import TableView
from trustveil.privacy.randomness import secure_generator
from trustveil.tables.audit import LevelCopy, TableAudit, audit_copies
from trustveil.tables.cells import decode_dictionary
from trustveil.tables.findings import level_figures
from trustveil.tables.levels import Level
from trustveil.tables.records import LevelFigures

_MOST_ROWS = 100
_MOST_CELLS = 100_000


@dataclass(frozen=True)
class InspectedRows:
    truth: pa.RecordBatch
    levels: list[tuple[LevelFigures, pa.RecordBatch]]
    notes: tuple[str, ...]


def preview(releases: ReleaseService, name: str, rows: int) -> InspectedRows:
    """The first rows that every level of real rows still has, and the first synthetic ones."""
    view = releases.inspect(name)
    policy, first = view.table.policy, view.contents.batches[0]
    width = len(policy.released) * (len(view.levels) + 1)
    rows = max(min(rows, _MOST_ROWS, _MOST_CELLS // width), 1)
    lined_up = [level for level in view.real_levels.values() if first.batch.is_in(level)]
    shown = [view.real.departures.shown(first, level) for level in lined_up]
    common = np.all([~first.keys.absent, *shown], 0)
    secret = secure_generator().bytes(16)  # The pseudonyms shown are no recipient's.

    def head(pieces: Iterator[pa.RecordBatch], wanted: Bools | None) -> pa.RecordBatch:
        piece = next(pieces)
        places = np.arange(len(piece)) if wanted is None else np.flatnonzero(wanted[: len(piece)])
        columns = [decode_dictionary(cells.take(places[:rows])) for cells in piece.columns]
        sample = pa.record_batch(columns, piece.schema.names)
        return next(with_pseudonyms([sample], policy, secret, ""))

    samples = [
        head(view.release.pieces(level), common)
        if level in lined_up
        else head(view.pieces(level), None)
        for level in view.levels.values()
    ]
    figures = [_figures(view, *pair) for pair in view.levels.items()]
    truth = head(iter(first.batch.truth.combine_chunks().to_batches()), common)
    return InspectedRows(truth, list(zip(figures, samples, strict=True)), view.table.notes)


def audit(releases: ReleaseService, name: str, progress: Progress) -> TableAudit:
    rng = secure_generator()
    view = releases.inspect(name)
    if not (levels := view.real_levels):
        raise NotReady(f"{name} has no level of real rows to audit")
    # The attacks join copies row by row, so they use the rows that every level has.
    batches = view.real.batches_in([*levels.values()][-1])
    release = replace(view.release, batches=tuple(stored.batch for stored in batches))
    departures = view.real.departures
    shown = [np.all([departures.shown(b, lv) for lv in levels.values()], 0) for b in batches]
    common = pa.array(np.concatenate(shown))
    copies = []
    for done, (level_name, level) in enumerate(levels.items()):
        progress("Making the copies", done, len(levels))
        loss = level_figures(release, level_name, level).loss
        copy = release.copy(level, rng, rotate=False).filter(common)
        copies.append(LevelCopy(level_name, level.noise, level.k, level.replace, loss, copy))
    policy, people = view.table.policy, release.people()
    ordered = list(levels.values())
    return audit_copies(
        release.truth().filter(common),
        copies,
        {column: policy.columns[column].role.value for column in policy.released},
        None if people is None else people.filter(common),
        lambda at: release.undrawn().copy(ordered[at], rng, rotate=False).filter(common),
        rng,
        progress,
    )


def _figures(view: TableView, name: str, level: Level) -> LevelFigures:
    if level.synthetic:
        return LevelFigures(level.named(name), sum(map(len, view.pieces(level))), 0, 0, 0)
    return replace(level_figures(view.release, name, level), rows=int(view.shown(level).sum()))
