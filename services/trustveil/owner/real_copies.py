"""The levels of real rows in one edition: their draws, the rows they have lost, their copies."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from trustveil.arrays.rows import Bools, Ints
from trustveil.owner.parts import PartName
from trustveil.owner.store import EDITION_PREFIX, StoredBatch, TableContents
from trustveil.privacy.randomness import secure_generator
from trustveil.tables import editions
from trustveil.tables.cells import compact
from trustveil.tables.hashing import HashedRows
from trustveil.tables.levels import Level
from trustveil.tables.manifest import manifest
from trustveil.tables.manifest_fields import Manifest
from trustveil.tables.policy import ColumnRole
from trustveil.tables.release import Release

_GROUPS = EDITION_PREFIX + "groups"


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

    def is_drawn(self, level: Level) -> bool:
        reduced = (stored for stored in self.batches_in(level) if stored.absent)
        return self.release.is_drawn(level) and all(_groups(level) in s.parts for s in reduced)

    def draw(self, level: Level) -> None:
        """Store whatever the level's copy still lacks. Hold the table's lock."""
        self.release.draw(level, secure_generator())
        for stored in self.batches_in(level):
            if stored.absent:
                self.departure_groups(stored, level)

    def departure_groups(self, stored: StoredBatch, level: Level) -> Ints:
        """Stored when first needed: they depend on true cells, which an erasure overwrites."""
        if _groups(level) not in stored.parts:
            first = self.release.batches[0]
            both = first, *({stored.batch} - {first})
            replace(self.release, batches=both).draw(level, secure_generator())
            stored.parts[_groups(level)] = self._group(stored, level).astype(np.int32)
        groups: Ints = stored.parts[_groups(level)]
        return groups

    def shown_in(self, stored: StoredBatch, level: Level) -> Bools:
        """Which of a batch's rows the level still has."""
        if not stored.absent:
            return np.ones(stored.size, bool)
        return ~editions.departed(self.departure_groups(stored, level), stored.keys.absent)

    def shown(self, level: Level) -> Bools:
        """The same for the rows of `release.truth(level)`."""
        masks = [self.shown_in(stored, level) for stored in self.batches_in(level)]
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
                f"{dropped:,} rows are missing, because someone among them was erased or has left "
                "the source. Rows leave in whole groups, so rare labels may be lost entirely. "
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

    def _group(self, stored: StoredBatch, level: Level) -> Ints:
        release, batch, policy = self.release, stored.batch, self.release.policy
        finest = release.finest_classes(batch)
        if finest is None:
            finest = np.zeros(stored.size, np.int64)
        classes = release.classes(batch, level)
        if classes is None or (level.k, level.l, level.t) == (1, 1, 1):
            classes = finest
        quasi_cells = HashedRows(batch.truth, policy, b"").content_of(
            policy.named(ColumnRole.QUASI)
        )
        kinds = [name for name in stored.parts if name[0].startswith(_GROUPS)]
        others = [stored.parts[name] for name in kinds] if stored.absent else []

        def is_sound(groups: Ints) -> Bools:
            sound: Bools = release.diverse(batch, level, groups)[groups]
            # A level that comes later must not bring back part of a group that has left another.
            for other in others:
                has_left = editions.departed(other, stored.keys.absent)
                sound &= ~has_left | editions.is_uniform(other, groups.astype(np.uint64))
            return sound

        people = np.unique(stored.keys.person, return_inverse=True)[1]
        # An absent row holds another row's cells, so it takes those of its own class here.
        of_class, present = np.zeros(classes.max() + 1, np.uint64), ~stored.keys.absent
        of_class[classes[present]] = quasi_cells[present]
        divisible = editions.is_uniform(classes, np.where(present, quasi_cells, of_class[classes]))
        return editions.departure_groups(classes, finest, people, divisible, level.k, is_sound)


def _groups(level: Level) -> PartName:
    return f"{_GROUPS} k={level.k} l={level.l} t={level.t!r}", 0


def _only(pieces: Iterator[pa.RecordBatch], shown: Bools) -> Iterator[pa.RecordBatch]:
    start = 0
    for piece in pieces:
        kept, start = shown[start : start + len(piece)], start + len(piece)
        if not kept.all():
            # Compacted, or a column's dictionary would still list the labels that have left.
            columns = [compact(cells) for cells in piece.filter(pa.array(kept)).columns]
            piece = pa.record_batch(columns, piece.schema.names)
        yield piece
