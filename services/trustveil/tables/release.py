"""One table and its copies. Each copy is a fixed function of the rows and of stored draws.

`prepare` freezes all that is estimated from the rows. A level's draws are made when it is first
needed, given the levels that exist, and are put in its batch's mapping. That is a plain dictionary
in one process, and files on disk in the owner's service. What is done to each column is up to the
mechanism of its role.
"""

from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trustveil.arrays.rows import Bools, Ints
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import InvalidInput, listed
from trustveil.privacy.randomness import secure_generator
from trustveil.tables import legacy
from trustveil.tables.batch import Batch, Capacity, DrawKey, Part
from trustveil.tables.cells import Cells, column_array, decode_dictionary
from trustveil.tables.generalisation import RUNGS
from trustveil.tables.generalisation.diversity import Demand, SensitiveValues, sensitive_values
from trustveil.tables.levels import Level
from trustveil.tables.mechanisms import MECHANISMS
from trustveil.tables.mechanisms.base import Draw, Grids, Mechanism, Preparation, Reader
from trustveil.tables.mechanisms.numeric import NumericNoise
from trustveil.tables.mechanisms.quasi import Generalisation
from trustveil.tables.policy import FEWEST_PEOPLE, ColumnRole, Policy
from trustveil.tables.repeats import KEY_BYTES, person_ids

__all__ = ["Grids", "Release", "prepare"]
_CELLS_AT_ONCE = 2**20
_FEWEST_ROWS_AT_ONCE = 2**13


@dataclass(frozen=True, eq=False)
class Release:
    policy: Policy
    batches: tuple[Batch, ...]
    old_levels: Collection[Level] = ()
    """Of a table that version 0.1.0 added: the levels that it released, whose copies are fixed."""

    @cached_property
    def mechanisms(self) -> dict[ColumnRole, Mechanism]:
        if legacy.is_old(self.batches[0]):
            return legacy.mechanisms(self.policy, self.batches[0], self.old_levels)
        return _mechanisms(self.policy, self.batches[0])

    @property
    def generalisation(self) -> Generalisation | None:
        return cast(Generalisation | None, self.mechanisms.get(ColumnRole.QUASI))

    @property
    def grids(self) -> Grids:
        return self.generalisation.grids if self.generalisation else {}

    def extended(self, rows: pa.Table, rng: np.random.Generator) -> "Release":
        """This release with one more batch of `eligible_rows`. Earlier copies do not change."""
        batch = _new_batch(rows, self.policy, self, Preparation({}, rng, no_progress))
        return replace(self, batches=(*self.batches, batch))

    def require(self, name: str, level: Level) -> None:
        """Refuse to grant a level that no batch can meet, or that this table cannot protect."""
        if not self.policy.shown(level):
            raise InvalidInput(f"{name} would get no column, since `levels` keeps all from it")
        if not self.batches_in(level):
            raise InvalidInput(f"{name} has {self._why_impossible(level)}")
        if legacy.is_old(self.batches[0]):
            legacy.refuse_leaks(name, level, self.mechanisms, self.batches_in(level))

    def batches_in(self, level: Level) -> list[Batch]:
        return [batch for batch in self.batches if batch.is_in(level)]

    def rows_in(self, level: Level) -> int:
        return sum(map(len, self.batches_in(level)))

    def is_drawn(self, level: Level) -> bool:
        return next(self._undrawn(level, self.mechanisms.values()), None) is None

    def draw(self, level: Level, rng: np.random.Generator) -> None:
        """Draw and keep whatever this level still lacks. Calls must not overlap."""
        for batch, key, make in self._undrawn(level, self.mechanisms.values()):
            batch.draws[key] = make(rng)

    def draw_classes(self, level: Level, rng: np.random.Generator) -> None:
        """Draw only what fixes the level's classes and labels."""
        for batch, key, make in self._undrawn(level, [self.generalisation]):
            batch.draws[key] = make(rng)

    def pieces(self, level: Level, rotate: bool = True) -> Iterator[pa.RecordBatch]:
        """The copy of a level that has been drawn, some rows at a time. It reads the draws now."""
        step = max(_CELLS_AT_ONCE // len(self.policy.released), _FEWEST_ROWS_AT_ONCE)
        shown = set(self.policy.shown(level))
        names = [name for name in self.batches[0].truth.column_names if name in shown]
        mechanisms = [each for each in self.mechanisms.values() if shown.intersection(each.names)]
        opened = [
            (len(batch), [mechanism.reader(batch, level) for mechanism in mechanisms])
            for batch in self.batches_in(level)
        ]
        return (
            self._piece(readers, slice(start, start + step), names, rotate)
            for rows, readers in opened
            for start in range(0, rows, step)
        )

    def copy(self, level: Level, rng: np.random.Generator, rotate: bool = True) -> pa.Table:
        """The whole copy at a level. Its rows line up with those of `truth(level)`."""
        if not self.batches_in(level):
            raise InvalidInput(f"the level has {self._why_impossible(level)}")
        self.draw(level, rng)
        return pa.Table.from_batches(self.pieces(level, rotate))

    def truth(self, level: Level | None = None) -> pa.Table:
        """The true rows in their released order: all of them, or those that are in a level."""
        tables = [
            pa.table(
                {
                    name: decode_dictionary(column_array(b.truth, name))
                    for name in b.truth.column_names
                }
            )
            for b in (self.batches_in(level) if level else self.batches)
        ]
        return pa.concat_tables(tables, promote_options="permissive")

    def people(self) -> "pa.ChunkedArray[Any] | None":
        """A number for the person of each row of `truth()`, the same in every batch."""
        ids = [
            # Version 0.1.0 numbered each batch's people anew.
            batch.person_ids.astype(np.uint64) + np.uint64(legacy.is_old(batch) * at << 32)
            for at, batch in enumerate(self.batches)
            if batch.person_ids is not None
        ]
        return (
            pa.chunked_array([np.unique(np.hstack(ids), return_inverse=True)[1]]) if ids else None
        )

    def classes(self, batch: Batch, level: Level) -> Ints | None:
        """Each row's class at a level that has been drawn; None if there is no quasi column."""
        quasi = self.generalisation
        return quasi.generalised(batch, level).class_of_row if quasi else None

    def finest_classes(self, batch: Batch) -> Ints | None:
        """Each row's class at the lowest rung, of which every level's classes are unions."""
        ladder = self.generalisation.ladder(batch) if self.generalisation else None
        return ladder.classes(RUNGS[0])[ladder.profile_of_row] if ladder else None

    def diverse(self, batch: Batch, level: Level, groups: Ints) -> Bools:
        """For each number in `groups`, whether its rows would be diverse enough for a class."""
        if not self.policy.sensitive:
            return np.ones(groups.max() + 1, bool)
        return sensitive_values(self.policy, batch, self.batches[0]).meets(groups, Demand.of(level))

    def blanked(self, batch: Batch, rows: Bools) -> Batch:
        """The batch with nothing left of these rows, whose classes must be in no later copy.

        Rows that stay overwrite them in turn, so that the batch remains a fair sample against
        which appended numbers can be ranked. If none stays, every cell is emptied.
        """
        staying, sources = np.flatnonzero(~rows), np.arange(len(batch))
        sources[rows] = np.resize(staying, np.count_nonzero(rows))
        parts, draws = dict(batch.parts), dict(batch.draws)
        taken, columns = pa.array(sources, mask=np.full(len(batch), not len(staying))), {}

        def overwritten(array: NDArray[Any], axis: int) -> NDArray[Any]:
            return (
                array.take(sources, axis) if len(staying) and array.size else np.zeros_like(array)
            )

        for mechanism in self.mechanisms.values():
            parts |= mechanism.blanked(batch, rows)
            for name in mechanism.names:
                columns[name] = mechanism.taken(column_array(batch.truth, name), taken)
            for kind, axis in mechanism.ROW_AXES.items():
                if kind in parts:
                    parts[kind] = overwritten(batch.array(kind), axis)
                draws |= {key: overwritten(draws[key], axis) for key in draws if key[0] == kind}
        parts["truth"] = pa.table({name: columns[name] for name in batch.truth.column_names})
        parts["capacity"] = np.array(batch.capacity)
        if self.policy.sensitive:
            sensitive = sensitive_values(self.policy, batch, self.batches[0])
            parts["sensitive"] = replace(
                sensitive, values=overwritten(sensitive.values, 1), erased=sensitive.erased | rows
            ).to_arrays()
        return Batch(parts, draws)

    def undrawn(self) -> "Release":
        """The same rows with no draws: its copies are independent of this release's."""
        first, *others = (Batch(batch.parts) for batch in self.batches)
        if "person_key" in first.parts:
            fresh: dict[str, Part] = {"person_key": _new_key(secure_generator())}
            first = Batch(ChainMap(fresh, cast(MutableMapping[str, Part], first.parts)))
        return replace(self, batches=(first, *others))

    def _undrawn(
        self, level: Level, mechanisms: Collection[Mechanism | None]
    ) -> Iterator[tuple[Batch, DrawKey, Draw]]:
        for batch in self.batches_in(level):
            for mechanism in filter(None, mechanisms):
                for key, make in mechanism.draws(batch, level).items():
                    if key not in batch.draws:
                        yield batch, key, make

    def _piece(
        self, readers: list[Reader], rows: slice, names: list[str], rotate: bool
    ) -> pa.RecordBatch:
        cells: dict[str, Cells] = {}
        for read in readers:
            cells |= read(rows)
        if rotate and self.policy.rotate:
            cells |= cast(NumericNoise, self.mechanisms[ColumnRole.NUMERIC]).rotated(cells)
        return pa.record_batch({name: cells[name] for name in names})

    def _why_impossible(self, level: Level) -> str:
        first, policy = self.batches[0], self.policy
        if level.k > first.headcount:
            sharing = policy.named(ColumnRole.QUASI) or policy.settings.get("k", [])
            return (
                f"k = {level.k}, which is impossible: the table has {first.headcount:,} "
                f"{'people' if policy.person else 'rows'} to share the cells of "
                f"{listed(sharing)}; choose k of at most {first.headcount}"
            )
        diversity = sensitive_values(policy, first, first).diversity
        return (
            f"l = {level.l}, which is impossible: the column "
            f"{policy.sensitive[diversity.argmin()]!r} has only {diversity.min()} values; lower l, "
            "or give that column `sensitive = false`"
        )


def prepare(
    rows: pa.Table,
    policy: Policy,
    grids: Grids,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> Release:
    """Shuffle a table's `eligible_rows`, and freeze what its copies depend on."""
    release = Release(policy, (_new_batch(rows, policy, None, Preparation(grids, rng, progress)),))
    for name, level in sorted(policy.complete_levels().items(), key=lambda pair: pair[1].rank):
        if not level.synthetic:
            release.require(f"the level {name!r}", level)
            # The owner is told at once how much a level hides, and that depends on its classes.
            release.draw_classes(level, rng)
    return release


def _mechanisms(policy: Policy, first: Batch) -> dict[ColumnRole, Mechanism]:
    named = ((role, kind, policy.named(role)) for role, kind in MECHANISMS.items())
    return {role: kind(policy, names, first) for role, kind, names in named if names}


def _new_batch(
    rows: pa.Table, policy: Policy, release: Release | None, preparation: Preparation
) -> Batch:
    first, rng = release.batches[0] if release else None, preparation.rng
    preparation.progress("Shuffling", 0, 1)
    order = rng.permutation(len(rows))
    columns = {}
    for name in first.truth.column_names if first else rows.column_names:
        if kind := MECHANISMS.get(policy.columns[name].role):
            earlier = column_array(first.truth, name) if first else None
            columns[name] = kind.stored(name, column_array(rows, name), earlier).take(order)
    parts: dict[str, Part] = {"truth": pa.table(columns)}
    if policy.person is not None:
        key = first.array("person_key") if first and "person_key" in first.parts else _new_key(rng)
        ids = person_ids(column_array(rows, policy.person), key.tobytes())[order]
        parts |= {"people": pa.table({"person": ids})} | ({} if first else {"person_key": key})
    preparation.progress("Shuffling", 1, 1)
    batch = Batch(parts)
    for mechanism in (release.mechanisms if release else _mechanisms(policy, batch)).values():
        parts |= mechanism.parts(batch, preparation)
    parts |= _diversity_parts(policy, batch, first)
    return Batch(parts, source_rows=order)


def _diversity_parts(policy: Policy, batch: Batch, first: Batch | None) -> Mapping[str, Part]:
    """What the batch, taken as one class, can meet; and the values that classes are tested on."""
    parts: dict[str, Part] = {"format": np.array(legacy.CURRENT_FORMAT)}
    capacity = Capacity(
        batch.headcount, hides_its_rows=not first or batch.headcount >= FEWEST_PEOPLE
    )
    if policy.sensitive:
        sensitive = SensitiveValues.of(policy.sensitive, batch.truth, (first or batch).truth)
        if first:
            sensitive = replace(sensitive, varied=sensitive_values(policy, first, first).varied)
        mixed = bool(sensitive.meets(np.zeros(len(batch), np.intp), Demand.of(Level(k=2)))[0])
        capacity = Capacity(
            capacity.people, int(sensitive.diversity.min()), capacity.hides_its_rows and mixed
        )
        parts["sensitive"] = sensitive.to_arrays()
    return parts | {"capacity": np.array(capacity)}


def _new_key(rng: np.random.Generator) -> NDArray[np.uint8]:
    return np.frombuffer(rng.bytes(KEY_BYTES), np.uint8)
