"""A table's classes at every rung, and the labels that they give its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa

from trustveil.arrays.rows import Floats, Ints
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import InvalidInput, listed
from trustveil.tables.generalisation import stored
from trustveil.tables.generalisation.datafly import datafly
from trustveil.tables.generalisation.domains import Domain, Texts, Tree
from trustveil.tables.generalisation.grouping import group, joint_keys
from trustveil.tables.generalisation.hierarchy import Column, Hierarchy, number_values
from trustveil.tables.generalisation.partition import partition
from trustveil.tables.generalisation.profiles import Census, Profiles
from trustveil.tables.generalisation.rungs import Rung, rung_for, rungs_up_to

Method: TypeAlias = Literal["partition", "datafly"]


@dataclass(frozen=True)
class _Labelled:
    """One column's distinct labels, the loss of each, and the label of each class."""

    names: Texts
    losses: Floats
    codes: Ints


@dataclass(frozen=True, eq=False)
class Ladder:
    method: Method
    hierarchies: Sequence[Hierarchy]
    domains: Sequence[Domain]
    profiles: Profiles
    profile_of_row: Ints
    rungs: Mapping[int, Rung]

    @cached_property
    def people(self) -> int:
        """Distinct people, or rows where no column names the person."""
        return self.profiles.headcount()

    def require(self, k: int) -> None:
        if not 1 <= k <= self.people:
            raise InvalidInput(
                f"k = {k} is impossible: {self.people:,} people share the cells of "
                f"{listed(self._names)}; choose k from 1 to {self.people}"
            )

    def labels(self, k: int) -> pa.Table:
        """Every row's quasi cells, in the order in which the rows were given."""
        classes, columns = self._labelled(k)
        rows = classes.take(self.profile_of_row).astype(np.intp, copy=False)
        return pa.table([_coded(column, rows) for column in columns], self._names)

    def loss(self, k: int) -> float:
        """The mean over cells of (leaves under the label - 1) / (leaves - 1)."""
        classes, columns = self._labelled(k)
        rows = np.bincount(classes.take(self.profile_of_row))
        return float(np.mean([rows @ c.losses[c.codes] for c in columns]) / rows.sum())

    def smallest_class(self, k: int) -> int:
        """The fewest people who share all their labels."""
        classes, columns = self._labelled(k)
        # Different nodes of a tree can read the same.
        texts = (c.names.dictionary_encode("encode").indices.to_numpy()[c.codes] for c in columns)
        alike = group(joint_keys(texts, len(columns[0].codes)))[0]
        return int(self.profiles.members().headcounts(alike[classes]).min())

    def for_batch(self, quasi: pa.Table, people: "Column | None" = None) -> "Ladder":
        """The ladder of further rows, which are k-anonymous by themselves."""
        return build_ladder(quasi, self.hierarchies, self.method, people)

    def to_arrays(self) -> stored.Arrays:
        """Plain arrays, which `np.savez` can write without pickling."""
        return {
            "method": np.array(self.method),
            "profile_of_row": stored.narrowed(self.profile_of_row),
            **stored.pack_columns(self.hierarchies, self.domains),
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

    @property
    def _names(self) -> list[str]:
        return [hierarchy.column for hierarchy in self.hierarchies]

    def _labelled(self, k: int) -> tuple[Ints, list[_Labelled]]:
        """Each profile's class at the rung that serves k, and those classes' labels."""
        self.require(k)
        classes: Ints = np.arange(len(self.profiles))
        rung = Rung(classes, np.zeros(len(self.domains), np.int8))
        for size, higher in sorted(self.rungs.items()):
            if size <= rung_for(k):
                classes, rung = higher.parents.take(classes), higher
        low, high = self.profiles.extents(classes)
        return classes, [
            _label(*column, rung.suppresses)
            for column in zip(self.domains, low, high, rung.floors.tolist(), strict=True)
        ]


def build_ladder(
    quasi: pa.Table,
    hierarchies: Sequence[Hierarchy],
    method: Method = "partition",
    people: "Column | None" = None,
    progress: Progress = no_progress,
) -> Ladder:
    """Every rung up to the one that holds everybody. The same rows always give the same ladder."""
    if not len(quasi):
        raise InvalidInput("the table has no rows")
    by_column = {hierarchy.column: hierarchy for hierarchy in hierarchies}
    hierarchies = [by_column[name] for name in quasi.column_names]
    domains: list[Domain] = []
    leaves = np.empty((len(hierarchies), len(quasi)), np.int32)
    for at, hierarchy in enumerate(hierarchies):
        domain, leaves[at] = hierarchy.encode(quasi[hierarchy.column])
        domains.append(domain)
    census = Census.take(leaves, None if people is None else number_values(people)[1])
    profiles = census.profiles
    ks = rungs_up_to(profiles.headcount())
    if method == "datafly":
        trees = [domain.as_tree() for domain in domains]
        domains, rungs = list(trees), datafly(trees, profiles, ks, progress)
    else:
        nest = partition(domains, profiles, ks, progress)
        profiles, rungs = nest.profiles, nest.rungs()
    return Ladder(method, hierarchies, domains, profiles, census.deal_rows(profiles), rungs)


def _label(domain: Domain, low: Ints, high: Ints, floor: int, suppresses: bool) -> _Labelled:
    if isinstance(domain, Tree):
        nodes = domain.node(low, high, floor)
        if suppresses:
            nodes[0] = domain.ancestors[-1, 0]
        return _Labelled(domain.names, domain.node_losses, nodes)
    codes, firsts = group(joint_keys((low, high), len(low)))
    low, high = low[firsts], high[firsts]
    return _Labelled(domain.labels(low, high), domain.loss(low, high), codes)


def _coded(column: _Labelled, class_of_row: Ints) -> Texts:
    """Cells whose dictionary holds only the labels in use, or it would list the hidden values."""
    used = np.flatnonzero(np.bincount(column.codes))
    places = np.zeros(len(column.names), np.int32)
    places[used] = np.arange(len(used))
    names = column.names.take(used).dictionary_encode()
    return pa.DictionaryArray.from_arrays(
        names.indices.take(places[column.codes]).take(class_of_row), names.dictionary, safe=False
    )
