"""Quasi-identifiers: generalised on each batch's ladder, with classes merged until diverse."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from trustveil.arrays.rows import Bools, Ints
from trustveil.errors import InvalidInput
from trustveil.tables.batch import Batch, DrawKey, Part
from trustveil.tables.cells import Cells, column_array, compact
from trustveil.tables.generalisation import (
    HIDDEN,
    Hierarchy,
    Ladder,
    build_ladder,
    hierarchy_for,
    hierarchy_from_grid,
    rung_for,
)
from trustveil.tables.generalisation.diversify import diversify
from trustveil.tables.generalisation.diversity import Demand, sensitive_values
from trustveil.tables.generalisation.hierarchy import Kind
from trustveil.tables.generalisation.ladder import Generalised
from trustveil.tables.levels import Level
from trustveil.tables.manifest_fields import ColumnNote
from trustveil.tables.mechanisms.base import Draw, Grids, Mechanism, Preparation, Reader

_CLASSES = "classes "
"""The kind of a draw of merged classes begins so, and goes on to give l and t."""
_LABELS = {
    Kind.FILE: "hierarchy",
    Kind.PREFIX: "prefix",
    Kind.FLAT: "values",
    Kind.RANGES: "ranges",
}


@dataclass(eq=False)
class Generalisation(Mechanism):
    _opened: dict[Batch, Ladder] = field(default_factory=dict)

    @classmethod
    def stored(cls, name: str, cells: Cells, first: "Cells | None") -> Cells:
        return compact(cells)

    def parts(self, batch: Batch, preparation: Preparation) -> Mapping[str, Part]:
        if batch is self.first:
            hierarchies: Sequence[Hierarchy] = [
                self._hierarchy(n, preparation.grids) for n in self.names
            ]
        else:
            hierarchies = self.ladder(self.first).hierarchies
        method, progress = self.policy.method, preparation.progress
        ladder = build_ladder(batch.truth, hierarchies, method, batch.people, progress)
        return {"ladder": ladder.to_arrays()}

    def draws(self, batch: Batch, level: Level) -> Mapping[DrawKey, Draw]:
        demand = Demand.of(level)
        if not self.policy.sensitive or demand == Demand.of(Level()):
            return {}
        kind = _CLASSES + json.dumps([demand.l, demand.t])
        return {(kind, demand.rung): partial(self._merged, batch, level)}

    def reader(self, batch: Batch, level: Level) -> Reader:
        labels = self.generalised(batch, level).labels()
        return lambda rows: {name: compact(column_array(labels[rows], name)) for name in self.names}

    def blanked(self, batch: Batch, rows: Bools) -> Mapping[str, Part]:
        return {"ladder": self.stored_ladder(batch).blanked(rows).to_arrays()}

    def describe(self, name: str, level: Level, batches: Sequence[Batch]) -> ColumnNote:
        ladder, at = self.ladder_at(self.first, level), self.names.index(name)
        hierarchy = ladder.hierarchies[at]
        bands = hierarchy.bands
        facts: dict[str, Any] = {"labels": _LABELS[hierarchy.kind]}
        correction = "A label covers the true value, and * is hidden."
        if hierarchy.kind == Kind.RANGES:
            closed = bands is None or bands.whole
            facts["range_ends"] = "closed" if closed else "half-open"
            correction += (
                f" A range {'includes both ends' if closed else 'excludes its upper end'}."
            )
            if bands and bands.unit == "date":
                facts["labels"] = "dates"
        if hierarchy.kind == Kind.FILE:
            facts["covers"] = _covers(ladder, at, max(level.k, self.policy.fewest_holders))
        is_exact = bands is None or (bands.exact and not bands.ends)
        if is_exact and Demand.of(level) == Demand.of(Level()):
            return self.note(name, "unchanged", **facts)
        # A batch with fewer people than the rung is one class.
        fewest = min(rung_for(level.k), *(batch.headcount for batch in batches))
        crowd = "people" if self.policy.person else "rows"
        return self.note(
            name,
            f"generalised so that at least {fewest} {crowd} look alike",
            f"{correction} Rare values are hidden more often, so do not drop those rows as if at "
            "random.",
            **facts,
        )

    def table_notes(self) -> Iterator[str]:
        return iter(())

    def hidden_shares(self, batch: Batch, level: Level) -> Mapping[str, float]:
        return self.generalised(batch, level).hidden_shares()

    def generalised(self, batch: Batch, level: Level) -> Generalised:
        """A batch at a level that has been drawn."""
        merged = [
            batch.draws[key] for key in self.draws(batch, level) if key[0].startswith(_CLASSES)
        ]
        return self.ladder_at(batch, level).generalised(level.k, *merged)

    @property
    def grids(self) -> Grids:
        """The rows of each hierarchy file."""
        return {
            hierarchy.column: [
                [cell or "" for cell in (*line, HIDDEN)]
                for line in zip(*(level.to_pylist() for level in hierarchy.levels), strict=True)
            ]
            for hierarchy in self.ladder(self.first).hierarchies
            if hierarchy.kind == Kind.FILE
        }

    def stored_ladder(self, batch: Batch) -> Ladder:
        return Ladder.from_arrays(batch.arrays("ladder"))

    def ladder(self, batch: Batch) -> Ladder:
        if batch not in self._opened:
            self._opened[batch] = self.stored_ladder(batch)
        return self._opened[batch]

    def ladder_at(self, batch: Batch, level: Level) -> Ladder:
        return self.ladder(batch)

    def fixed_classes(self, batch: Batch, level: Level) -> dict[Demand, Ints]:
        """The classes of other levels, with which those of this one must nest."""
        return {
            Demand(int(rung), *json.loads(kind.removeprefix(_CLASSES))): batch.draws[kind, rung]
            for kind, rung in batch.draws
            if kind.startswith(_CLASSES)
        }

    def _merged(self, batch: Batch, level: Level, rng: np.random.Generator) -> Ints:
        sensitive = sensitive_values(self.policy, batch, self.first)
        others = self.fixed_classes(batch, level)
        return diversify(self.ladder(batch), sensitive, Demand.of(level), others, rng).astype(
            np.int32
        )

    def _hierarchy(self, name: str, grids: Grids) -> Hierarchy:
        column = self.policy.columns[name]
        if column.hierarchy_file is None:
            return hierarchy_for(name, self.first.truth[name], column)
        if name not in grids:
            raise InvalidInput(
                f"the hierarchy {column.hierarchy} of the column {name!r} was not given"
            )
        return hierarchy_from_grid(name, grids[name])


def _covers(ladder: Ladder, at: int, fewest: int) -> dict[str, tuple[str, ...]]:
    tree, profiles = ladder.trees[at], ladder.profiles
    common = np.flatnonzero(profiles.members().headcounts(profiles.leaves[at]) >= fewest)
    under: dict[str, set[str]] = defaultdict(set)
    names: list[Any] = tree.names.to_pylist()
    for leaf in common.tolist():
        value, *labels = (names[node] for node in tree.ancestors[:-1, leaf])
        for label in labels if value is not None else ():
            under[label].add(value)
    return {label: tuple(sorted(under[label])) for label in sorted(under)}
