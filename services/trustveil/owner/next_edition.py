"""A table's next edition: worked out and priced first, and then stored in one transaction.

Rows leave a batch that has been released by being overwritten, and take their departure groups
with them. A batch that nobody has fetched is simply taken apart, which costs no other row. Its
rows join those that wait and those that arrive, and become a batch if that hides each of them.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trustveil.arrays.rows import Bools
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import InvalidInput
from trustveil.owner.departures import Departures
from trustveil.owner.parts import PartName
from trustveil.owner.schema import pack_fingerprints
from trustveil.owner.state import OwnerState, TableView
from trustveil.owner.store import (
    FINGERPRINTS,
    WAITING_KEYS,
    WAITING_ROWS,
    WHOLE_TABLE,
    StoredBatch,
    batch_parts,
)
from trustveil.owner.synthetic_copies import note_new_edition
from trustveil.privacy.randomness import secure_generator
from trustveil.storage.blobs import Content
from trustveil.tables.batch import Batch
from trustveil.tables.editions import KeyedRows, RowKeys, decoded
from trustveil.tables.findings import batch_notes
from trustveil.tables.hashing import Hashes
from trustveil.tables.levels import Level
from trustveil.tables.overlap import Fingerprints, merge_runs, size_of, without_rows
from trustveil.tables.release import Release, prepare
from trustveil.tables.summaries import LevelCost


@dataclass(frozen=True, eq=False)
class Change:
    leaving: Bools | None = None
    """It goes with `TableContents.keys`; None is no row."""
    erased: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))
    """People who leave, and of whose cells not even a hash may stay."""
    arriving: KeyedRows | None = None
    fingerprints: Fingerprints | None = None
    new_people: int | None = None
    regrouped: tuple[StoredBatch, ...] = ()
    """Batches to take apart although they lose no row."""


class NextEdition:
    """Hold the table's lock from before `view` was taken until after the commit."""

    def __init__(
        self, state: OwnerState, view: TableView, change: Change, progress: Progress = no_progress
    ) -> None:
        self._state, self._view, self._change = state, view, change
        self.number = view.table.edition + 1
        self.notes: list[str] = []
        self._batch: tuple[Batch, RowKeys] | None = None
        self._waiting: KeyedRows | None = None
        self._leaving = self._by_batch(change.leaving)
        touched = [stored for stored, rows in self._leaving.items() if stored and rows.any()]
        first, *later = batches = view.contents.batches
        self._dissolved: list[StoredBatch] = []
        # What is frozen at the first batch serves all the others.
        if first in touched and not any(stored.released for stored in batches):
            self._rebuild(progress)
        if not self._dissolved:
            wanted = {*touched, *change.regrouped}
            self._dissolved = [each for each in later if each in wanted and not each.released]
            self._extend()
        self._reduced = self._next_keys([each for each in touched if each not in self._dissolved])

    @property
    def waiting(self) -> int:
        return len(self._waiting or ())

    def costs(self) -> list[LevelCost]:
        real, costs = self._view.real, []
        kept = [stored for stored in self._view.contents.batches if stored not in self._dissolved]
        planned = Departures(real.release, kept, self._reduced)
        for name, level in self._view.real_levels.items():
            before = after = bystanders = 0
            for stored in real.batches_in(level):
                shown = real.departures.shown(stored, level)
                before += int(shown.sum())
                if stored not in self._dissolved:
                    staying = planned.shown(stored, level)
                    after += int(staying.sum())
                    bystanders += int((shown & ~(staying | self._leaving.get(stored, False))).sum())
            if self._batch and self._batch[0].is_in(level):
                added = planned.shown_when_added(*self._batch, level)
                after, bystanders = after + int(added.sum()), bystanders + int((~added).sum())
            costs.append(LevelCost(name, before, after, bystanders))
        return costs

    @contextmanager
    def committing(self) -> Iterator[None]:
        """Whatever else is written to the database inside commits together with the edition."""
        store, grants, table = self._state.store, self._state.grants, self._view.table
        with store.parts.staging() as write:
            rewritten = {stored: write(self._without_leavers(stored)) for stored in self._reduced}
            added = write(batch_parts(*self._batch)) if self._batch else {}
            superseded, own = self._own_parts()
            own_files = write(own)
            with store.database.transaction():
                for stored, files in rewritten.items():
                    absent = int(self._reduced[stored].absent.sum())
                    store.rewrite_batch(table, stored.id, absent, files)
                for stored in self._dissolved:
                    store.delete_batch(table, stored.id)
                if self._batch:
                    store.insert_batch(table, len(self._batch[0]), added)
                for name in superseded:
                    store.parts.delete(
                        table.id, "batch = ? AND kind = ? AND level = ?", WHOLE_TABLE, *name
                    )
                store.parts.list(table.id, WHOLE_TABLE, own_files)
                store.update_table(table, edition=self.number, waiting=self.waiting)
                levels, released = self._view.levels.values(), grants.released_levels(table)
                note_new_edition(store, table, levels, released.values(), self._change.new_people)
                yield

    def _by_batch(self, rows: NDArray[Any] | None) -> dict[StoredBatch | None, NDArray[Any]]:
        """A value for each stored row, cut into each batch's and, under None, the waiting ones'."""
        if rows is None:
            return {}
        batches = self._view.contents.batches
        cuts = np.split(rows, np.cumsum([stored.size for stored in batches]))
        return dict(zip((*batches, None), cuts, strict=True))

    def _loose_rows(self, batches: list[StoredBatch]) -> KeyedRows | None:
        """The rows that stay of these batches, with those that wait and those that arrive."""
        policy = self._view.table.policy
        sources: dict[StoredBatch | None, KeyedRows | None] = {
            stored: KeyedRows.of_batch(stored.batch.truth, stored.keys, policy)
            for stored in batches
        }
        parts = [
            rows.where(~(rows.keys.absent | self._leaving.get(source, False)))
            for source, rows in (sources | {None: self._view.contents.waiting}).items()
            if rows
        ]
        parts = [rows for rows in (*parts, self._change.arriving) if rows]
        return KeyedRows.joined(parts) if parts else None

    def _rebuild(self, progress: Progress) -> None:
        view = self._view
        if rows := self._loose_rows(list(view.contents.batches)):
            try:
                release = prepare(
                    rows.table, view.table.policy, view.release.grids, secure_generator(), progress
                )
            except InvalidInput:
                if self._change.arriving is not None:
                    raise
                return  # Too few are left to make a table of, but an erasure cannot be refused.
            self._dissolved = list(view.contents.batches)
            self._batch = _last_batch(release, rows)

    def _extend(self) -> None:
        if (rows := self._loose_rows(self._dissolved)) is None:
            return
        view, levels = self._view, self._view.real_levels
        first = replace(view.release, batches=view.release.batches[:1])
        try:
            release = first.extended(rows.table, secure_generator())
        except InvalidInput:
            if self._change.arriving is not None:
                raise
            self._waiting = rows
            return
        batch, keys = _last_batch(release, rows)
        unmet = [name for name, level in levels.items() if not batch.is_in(level)]
        if unmet or not batch.is_in(Level()):
            self._waiting = rows
            why = f"the level {unmet[-1]!r} ({levels[unmet[-1]]})" if unmet else "any level"
            self.notes.append(
                f"New rows wait ({len(rows):,}), and are in no copy yet: they are too few or too "
                f"alike for {why}. They join the next rows that come."
            )
        else:
            self._batch = batch, keys
            self.notes += batch_notes(release, levels)

    def _next_keys(self, reduced: list[StoredBatch]) -> dict[StoredBatch, RowKeys]:
        """The keys of the batches that lose rows and stay."""
        if not reduced or (leaving := self._change.leaving) is None:
            return {}
        before = self._view.contents.keys
        keys = before.without(leaving, np.isin(before.person, self._change.erased))
        places, left = self._by_batch(np.arange(len(keys))), np.zeros(len(keys), bool)
        for rows in (places[stored] for stored in reduced):
            # A batch that goes whole, such as last year's, points to nobody in particular.
            left[rows] = leaving[rows] & ~before.absent[rows] & ~keys.absent[rows].all()
        if self._view.table.policy.person:
            keys = keys.with_representatives(left)
        return {stored: keys.take(places[stored]) for stored in reduced}

    def _without_leavers(self, stored: StoredBatch) -> Mapping[PartName, Content]:
        real, keys = self._view.real, self._reduced[stored]
        for level in self._view.real_levels.values():
            if stored in real.batches_in(level):
                real.departures.groups(stored, level)
        return batch_parts(real.release.blanked(stored.batch, keys.absent), keys)

    def _own_parts(self) -> tuple[list[PartName], dict[PartName, Content]]:
        """The names of the table's own parts that go, and the parts that come."""
        gone: list[PartName] = [WAITING_ROWS, WAITING_KEYS]
        parts: dict[PartName, Content] = {}
        if waiting := self._waiting:
            parts = {WAITING_ROWS: decoded(waiting.table), WAITING_KEYS: waiting.keys.to_table()}
        runs = self._view.contents.fingerprint_runs
        merged = self._purged_runs()
        fresh = [self._change.fingerprints] if self._change.fingerprints else []
        # Each run is over twice the next, so there are few to read, and few to write again.
        for number, run in reversed(runs.items()) if fresh and not merged else ():
            if size_of(run) > 2 * sum(map(size_of, [*fresh, *merged.values()])):
                break
            merged[number] = run
        if fresh or merged:
            gone += [(FINGERPRINTS, number) for number in merged]
            run = merge_runs([*merged.values(), *fresh])
            parts[FINGERPRINTS, max(runs) + 1] = pack_fingerprints(run)
        return gone, parts

    def _purged_runs(self) -> dict[float, Fingerprints]:
        """The fingerprints less those of erased rows, and of leaving rows that never got out."""
        if not self._leaving:
            return {}
        contents, erased = self._view.contents, self._change.erased
        unseen = [rows & (stored not in self._reduced) for stored, rows in self._leaving.items()]
        rows = contents.keys.take(np.concatenate(unseen) | np.isin(contents.keys.person, erased))
        return {
            number: without_rows(run, erased, rows.content, rows.complete)
            for number, run in contents.fingerprint_runs.items()
            if len(rows) or len(erased)
        }


def _last_batch(release: Release, rows: KeyedRows) -> tuple[Batch, RowKeys]:
    batch = release.batches[-1]
    assert batch.source_rows is not None
    return batch, rows.keys.take(batch.source_rows)
