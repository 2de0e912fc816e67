"""A table's classes at every rung, and the labels that they give its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import InvalidInput
from trustveil.tables.generalisation import stored
from trustveil.tables.generalisation.datafly import datafly
from trustveil.tables.generalisation.grouping import group, joint_keys
from trustveil.tables.generalisation.hierarchy import Hierarchy, Kind
from trustveil.tables.generalisation.partition import partition
from trustveil.tables.generalisation.profiles import QuasiProfiles, RowProfiles
from trustveil.tables.generalisation.rungs import Rung, rung_for, rungs_up_to
from trustveil.tables.generalisation.tree import HIDDEN, ClassLabels, Texts, Tree

Method: TypeAlias = Literal["partition", "datafly"]


@dataclass(frozen=True, eq=False)
class Ladder:
    method: Method
    hierarchies: Sequence[Hierarchy]
    trees: Sequence[Tree]
    profiles: QuasiProfiles
    profile_of_row: Ints
    rungs: Mapping[int, Rung]

    def classes(self, k: int) -> Ints:
        """Each profile's class at the rung that serves k."""
        classes: Ints = np.arange(len(self.profiles))
        for rung in self._rungs_to(k):
            classes = rung.parents.take(classes)
        return classes

    def generalised(self, k: int, merged: Ints | None = None) -> "Generalised":
        """The rows at the rung that serves k, whose classes may have been `merged` further."""
        own = self.classes(k)
        classes = own if merged is None else merged
        top = [Rung(own, np.zeros(len(self.trees), np.int8)), *self._rungs_to(k)][-1]
        suppressed = classes[own == 0] if top.suppresses else classes[:0]
        low, high = self.profiles.extents(classes)
        columns = zip(self.hierarchies, self.trees, low, high, top.floors.tolist(), strict=True)
        labels = {h.column: tree.label(a, b, floor, suppressed) for h, tree, a, b, floor in columns}
        return Generalised(self, classes, labels)

    def blanked(self, rows: Bools) -> "Ladder":
        """Without the values that only these rows have, so only their classes' labels change."""
        alike = group(joint_keys(self.profiles.leaves, len(self.profiles)))[0]
        kept = np.isin(alike, alike[self.profile_of_row[~rows]])
        donor = self.profiles.leaves[:, [kept.argmax()]] * kept.any()
        leaves = np.where(kept, self.profiles.leaves, donor)
        trees = [
            tree if h.kind == Kind.FILE else tree.keeping(np.unique(own[kept]))
            for h, tree, own in zip(self.hierarchies, self.trees, leaves, strict=True)
        ]
        return replace(self, trees=trees, profiles=replace(self.profiles, leaves=leaves))

    def to_arrays(self) -> stored.Arrays:
        """Plain arrays, which `np.savez` can write without pickling."""
        return {
            "method": np.array(self.method),
            "profile_of_row": stored.narrowed(self.profile_of_row),
            **stored.pack_columns(self.hierarchies, self.trees),
            **stored.pack_profiles(self.profiles),
            **stored.pack_rungs(self.rungs),
        }

    @classmethod
    def from_arrays(cls, arrays: stored.Arrays) -> "Ladder":
        return cls(
            arrays["method"].item(),
            *stored.unpack_columns(arrays),
            stored.unpack_profiles(arrays),
            arrays["profile_of_row"],
            stored.unpack_rungs(arrays),
        )

    def _rungs_to(self, k: int) -> list[Rung]:
        return [rung for size, rung in sorted(self.rungs.items()) if size <= rung_for(k)]


@dataclass(frozen=True, eq=False)
class Generalised:
    """A ladder's rows as one level shows them."""

    ladder: Ladder
    classes: Ints
    """Of each profile."""
    columns: Mapping[str, ClassLabels]

    @cached_property
    def class_of_row(self) -> Ints:
        return self.classes.take(self.ladder.profile_of_row).astype(np.intp, copy=False)

    def labels(self) -> pa.Table:
        """Every row's quasi cells, in the order in which the rows were given."""
        return pa.table({name: self._cells(column) for name, column in self.columns.items()})

    def loss(self) -> float:
        """The mean over cells of (leaves under the label - 1) / (leaves - 1)."""
        return float(np.mean([self._shares @ c.losses[c.codes] for c in self.columns.values()]))

    def hidden_shares(self) -> dict[str, float]:
        """The share of each column's cells that read `*`."""
        return {
            name: float(self._shares @ np.asarray(pc.is_in(c.names, pa.array([HIDDEN])))[c.codes])
            for name, c in self.columns.items()
        }

    def smallest_class(self) -> int:
        """The fewest people who share all their labels."""
        # Different nodes of a tree can read the same.
        texts = (
            column.names.dictionary_encode("encode").indices.to_numpy()[column.codes]
            for column in self.columns.values()
        )
        alike = group(joint_keys(texts, len(self._shares)))[0]
        return int(self.ladder.profiles.members().headcounts(alike[self.classes]).min())

    @cached_property
    def _shares(self) -> Floats:
        return np.bincount(self.class_of_row) / len(self.class_of_row)

    def _cells(self, column: ClassLabels) -> Texts:
        """Cells whose dictionary holds only the labels in use, or it would list hidden values."""
        used = np.flatnonzero(np.bincount(column.codes))
        places = np.zeros(len(column.names), np.int32)
        places[used] = np.arange(len(used))
        names = column.names.take(used).dictionary_encode()
        codes = names.indices.take(places[column.codes]).take(self.class_of_row)
        return pa.DictionaryArray.from_arrays(codes, names.dictionary, safe=False)


def build_ladder(
    quasi: pa.Table,
    hierarchies: Sequence[Hierarchy],
    method: Method = "partition",
    people: Ints | None = None,
    progress: Progress = no_progress,
) -> Ladder:
    """Every rung up to the one that holds everybody. The same rows always give the same ladder.

    `people` numbers each row's person from 0, with no number left out.
    """
    if not len(quasi):
        raise InvalidInput("the table has no rows")
    trees = []
    leaves = np.empty((len(hierarchies), len(quasi)), np.int32)
    for at, hierarchy in enumerate(hierarchies):
        tree, leaves[at] = hierarchy.encode(quasi[hierarchy.column])
        trees.append(tree)
    rows = RowProfiles.take(leaves, people)
    profiles = rows.profiles
    ks = rungs_up_to(profiles.headcount())
    if method == "datafly":
        rungs = datafly(trees, profiles, ks, progress)
    else:
        nested = partition(trees, profiles, ks, progress)
        profiles, rungs = nested.profiles, nested.rungs()
    return Ladder(method, hierarchies, trees, profiles, rows.deal_rows(profiles), rungs)
