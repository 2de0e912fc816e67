"""The levels of real rows in one edition: their draws, copies and manifests."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from trustveil.arrays.rows import Bools
from trustveil.owner.departures import Departures
from trustveil.owner.store import StoredBatch, TableContents
from trustveil.privacy.randomness import secure_generator
from trustveil.tables.cells import compact
from trustveil.tables.levels import Level
from trustveil.tables.manifest import manifest
from trustveil.tables.manifest_fields import Manifest
from trustveil.tables.release import Release


class RealCopies:
    def __init__(self, contents: TableContents, old_levels: Collection[Level]) -> None:
        self._contents, self._old_levels = contents, old_levels

    @cached_property
    def release(self) -> Release:
        """Rows that were erased or are gone keep their places in it, overwritten."""
        batches = tuple(stored.batch for stored in self._contents.batches)
        return Release(self._contents.table.policy, batches, self._old_levels)

    def batches_in(self, level: Level) -> list[StoredBatch]:
        included = set(self.release.batches_in(level))
        return [stored for stored in self._contents.batches if stored.batch in included]

    def extent(self, level: Level) -> int:
        return len(self.batches_in(level))

    @cached_property
    def departures(self) -> Departures:
        return Departures(self.release, self._contents.batches)

    def is_drawn(self, level: Level) -> bool:
        return self.release.is_drawn(level) and self.departures.is_drawn(level)

    def draw(self, level: Level) -> None:
        """Store whatever the level's copy still lacks. Hold the table's lock."""
        self.release.draw(level, secure_generator())
        self.shown(level)

    def shown(self, level: Level) -> Bools:
        """Which rows of `release.truth(level)` the level still has."""
        masks = [self.departures.shown(stored, level) for stored in self.batches_in(level)]
        return np.concatenate([np.zeros(0, bool), *masks])

    def pieces(self, level: Level) -> Iterator[pa.RecordBatch]:
        """The copy of a level that has been drawn, with hashes in place of pseudonyms."""
        return _only(self.release.pieces(level), self.shown(level))

    def manifest(self, name: str, level: Level) -> Manifest:
        table, shown = self._contents.table, self.shown(level)
        rows = int(shown.sum())
        too_small = sum(stored.size for stored in self._contents.batches) - len(shown)
        notes = []
        if dropped := len(shown) - rows:
            notes.append(
                f"{dropped:,} rows are missing, because people were erased or have left the "
                "source. Rows leave in whole groups, so rare labels may be lost entirely. "
                "Delete any earlier edition that you hold."
            )
        if too_small:
            notes.append(
                f"{too_small:,} rows are missing, because they came in batches that are too small "
                "or too uniform for this level."
            )
        if table.waiting:
            # Their number is not given: it may be one.
            notes.append("Some new rows are missing: they are waiting to form a batch.")
        if table.has_corrections:
            notes.append("Some cells have been corrected at the source, and are here as they were.")
        described = manifest(table.name, self.release, name, level)
        return replace(
            described,
            rows=rows,
            edition=table.edition,
            missing_rows=dropped + too_small,
            waiting=bool(table.waiting),
            notes=(*described.notes, *notes),
        )


def _only(pieces: Iterator[pa.RecordBatch], shown: Bools) -> Iterator[pa.RecordBatch]:
    start = 0
    for piece in pieces:
        kept, start = shown[start : start + len(piece)], start + len(piece)
        if not kept.all():
            # Compacted, or a column's dictionary would still list the labels that have left.
            columns = [compact(cells) for cells in piece.filter(pa.array(kept)).columns]
            piece = pa.record_batch(columns, piece.schema.names)
        yield piece
