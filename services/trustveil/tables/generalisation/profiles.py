"""Rows with the same quasi values, counted once. Both methods work on these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.tables.generalisation.grouping import (
    extents,
    group,
    joint_keys,
    sort_order,
    sums,
)
from trustveil.tables.generalisation.tree import Tree


@dataclass(frozen=True, eq=False)
class ClassMembers:
    """Who is in each of some units, such as profiles or classes, so that people can be counted."""

    sizes: Ints
    pairs: tuple[Ints, Ints] | None
    """Where someone is in several units and sizes cannot be added up: each unit and person."""

    def headcounts(self, classes: Ints) -> Ints:
        """The number of distinct people in each class, given the class of each unit."""
        return self.joined(classes).sizes

    def headcount(self, chosen: Bools) -> int:
        return int(self.headcounts(chosen.astype(np.int8))[1:].sum())

    def joined(self, classes: Ints) -> "ClassMembers":
        """The members of the classes that these units are put in."""
        if self.pairs is None:
            return ClassMembers(sums(classes, self.sizes), None)
        units, people = classes[self.pairs[0]], self.pairs[1]
        firsts = group(joint_keys((units, people), len(units)))[1]
        return ClassMembers(np.bincount(units[firsts]), (units[firsts], people[firsts]))


@dataclass(frozen=True, eq=False)
class QuasiProfiles:
    """Columns x profiles of leaves, and how many people have each profile.

    Where someone has several profiles, sizes cannot be added up. Each profile then belongs to
    one person, named in `people`.
    """

    leaves: Ints
    sizes: Ints
    people: Ints | None
    sources: Ints
    """The profile that each was divided from, or its own first position."""

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, positions: Ints, sizes: Ints) -> Self:
        people = None if self.people is None else self.people[positions]
        return type(self)(self.leaves.take(positions, 1), sizes, people, self.sources[positions])

    def headcount(self) -> int:
        return int(self.sizes.sum() if self.people is None else self.people.max() + 1)

    def members(self) -> ClassMembers:
        pairs = None if self.people is None else (np.arange(len(self)), self.people)
        return ClassMembers(self.sizes, pairs)

    def extents(self, classes: Ints) -> tuple[Ints, Ints]:
        return extents(self.leaves, self.leaves, classes, int(classes.max()) + 1)


@dataclass(frozen=True, eq=False)
class RowProfiles:
    """A table's profiles, and the way back from them to its rows."""

    profiles: QuasiProfiles
    record_of_row: Ints
    """A record is a row, or all of one person's rows that have the same profile."""
    profile_of_record: Ints

    @classmethod
    def take(cls, leaves: Ints, people: Ints | None) -> Self:
        rows = leaves.shape[1]
        profile_of_row, firsts = group(joint_keys(leaves, rows))
        record_of_row: Ints = np.arange(rows)
        profile_of_record, owners = profile_of_row, None
        if people is not None:
            record_of_row, records = group(joint_keys((people, profile_of_row), rows))
            profile_of_record = profile_of_row[records]
            if len(records) > people.max() + 1:
                # Splitting counts a person at their first profile, which must not be their lowest.
                mixed = np.random.default_rng(0).permutation(len(records))
                firsts, profile_of_record = records[mixed], np.argsort(mixed)
                owners = people[firsts]
        sizes = np.bincount(profile_of_record)
        profiles = QuasiProfiles(leaves.take(firsts, 1), sizes, owners, np.arange(len(firsts)))
        return cls(profiles, record_of_row, profile_of_record)

    def deal_rows(self, divided: QuasiProfiles) -> Ints:
        """Each row's position in `divided`, where one profile may have become several."""
        order = sort_order(divided.sources)[1]
        positions = np.empty(len(self.profile_of_record), np.int32)
        positions[sort_order(self.profile_of_record)[1]] = np.repeat(order, divided.sizes[order])
        return positions[self.record_of_row]


def total_loss(trees: Sequence[Tree], low: Ints, high: Ints) -> Floats:
    """The loss of one row, added over the columns, in each class with these extents."""
    total = np.zeros(low.shape[1], np.float32)
    for tree, lowest, highest in zip(trees, low, high, strict=True):
        total += tree.loss(lowest, highest)
    return total
