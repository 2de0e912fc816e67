"""The operator's view of a table's copies. It uses the real draws, so that what the operator sees
is what recipients get, and a preview that is passed on adds nothing to that level's copy.
"""

from dataclasses import dataclass, replace

import pyarrow as pa

from trustveil.common.progress import Progress
from trustveil.errors import NotReady
from trustveil.owner.releases import ReleaseService
from trustveil.owner.store import StoredTable
from trustveil.privacy.randomness import secure_generator
from trustveil.tables.audit import LevelCopy, TableAudit, audit_copies
from trustveil.tables.cells import plain
from trustveil.tables.findings import level_figures
from trustveil.tables.levels import Level
from trustveil.tables.records import LevelFigures
from trustveil.tables.release import Release

_MOST_ROWS = 100
_MOST_CELLS = 100_000


@dataclass(frozen=True)
class Preview:
    truth: pa.RecordBatch
    levels: list[tuple[LevelFigures, pa.RecordBatch]]
    notes: tuple[str, ...]


def preview(releases: ReleaseService, name: str, rows: int) -> Preview:
    with releases.store.lock(name):
        table, release, levels = _drawn(releases, name)
        width = len(table.policy.released) * (len(levels) + 1)
        rows = max(min(rows, _MOST_ROWS, _MOST_CELLS // width), 1)
        return Preview(
            _head(release.truth()[:rows].to_batches()[0], rows),
            [
                (level_figures(release, *pair), _head(next(release.pieces(pair[1])), rows))
                for pair in levels.items()
            ],
            table.notes,
        )


def audit(releases: ReleaseService, name: str, progress: Progress) -> TableAudit:
    rng = secure_generator()
    with releases.store.lock(name):
        table, release, levels = _drawn(releases, name)
        if not levels:
            raise NotReady(f"{name} has no level to audit; grant one, or name some in its policy")
        # The attacks join copies row by row, so they use the batches that every level has.
        release = replace(release, batches=tuple(release.batches_in([*levels.values()][-1])))
        copies = []
        for done, (level_name, level) in enumerate(levels.items()):
            progress("Making the copies", done, len(levels))
            loss = level_figures(release, level_name, level).loss
            copy = release.copy(level, rng, rotate=False)
            copies.append(LevelCopy(level_name, *level.order, loss, copy))
    roles = {column: table.policy.columns[column].role.value for column in table.policy.released}
    ordered = list(levels.values())
    return audit_copies(
        release.truth(),
        copies,
        roles,
        release.people(),
        lambda at: release.undrawn().copy(ordered[at], rng, rotate=False),
        rng,
        progress,
    )


def _drawn(releases: ReleaseService, name: str) -> tuple[StoredTable, Release, dict[str, Level]]:
    table = releases.store.get(name)
    release, levels = releases.store.open(table), releases.grants.levels(table)
    for level in levels.values():
        releases.draw(release, level)
    return table, release, levels


def _head(piece: pa.RecordBatch, rows: int) -> pa.RecordBatch:
    return pa.record_batch([plain(cells[:rows]) for cells in piece.columns], piece.schema.names)
