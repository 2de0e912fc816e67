"""What splitting on one column would gain, worked out for many classes at once.

A class falls into parts: the children of its label in the column's tree. A part with k people
becomes a class. The others stay together as the rest, and if the rest is short of k, one part
lends it people.

A class of n people has about log2(n / k) bits to spend on splits before it can split no more, so
a candidate is scored by the loss that it removes for each bit that it spends.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.tables.generalisation.grouping import (
    changes,
    first_smallest,
    run_bounds,
    running_count,
    sort_order,
)
from trustveil.tables.generalisation.rungs import RUNGS
from trustveil.tables.generalisation.tree import Tree

DEFERRAL = 0.5
"""A split must score this share of what a column that needs smaller parts could score later."""
FEWEST_BITS = 2.5
"""What each person is taken to spend on such a later split, at least."""
SPLIT_BITS = 0.02
"""Charged for any split, so that one that gains next to nothing does not look free."""


@dataclass(frozen=True)
class LeafCounts:
    """Each class's distinct leaves, in order, with a running count of people."""

    classes: Ints
    leaves: Ints
    before: Ints
    """The people in all earlier entries; one longer than the entries."""
    bounds: Ints
    """Class c has the entries from `bounds[c]` up to `bounds[c + 1]`."""

    @cached_property
    def low(self) -> Ints:
        return self.leaves[self.bounds[:-1]]

    @cached_property
    def high(self) -> Ints:
        return self.leaves[self.bounds[1:] - 1]


@dataclass(frozen=True)
class SplitCandidate:
    """A score for each class, 0 where it cannot split, and the parts that it would fall into."""

    scores: Floats
    deferred_scores: Floats
    """Below this score, a class does better to keep its people for this column at a finer rung."""
    shift: int
    part_keys: Ints
    kept: Ints
    """The people that each part keeps as a class of its own; 0 if it joins the rest."""
    lent: Ints

    def parts_of(self, classes: Ints, leaves: Ints) -> Ints:
        return np.searchsorted(self.part_keys, classes << self.shift | leaves, "right") - 1


def split_candidate(
    tree: Tree, leaves: Ints, classes: Ints, running: Ints, k: int
) -> SplitCandidate:
    """The candidate of one column, for profiles in class order with a running count of people."""
    shift = len(tree).bit_length()
    counted = _count_leaves(leaves, classes, running, shift)
    begins = _children(tree, counted)
    begins[counted.bounds[:-1]] = True
    bounds = np.flatnonzero(np.append(begins, True))
    owners, low = counted.classes[bounds[:-1]], counted.leaves[bounds[:-1]]
    sizes = np.diff(counted.before[bounds])
    gains = tree.loss(counted.low, counted.high)[owners]
    gains -= tree.loss(low, counted.leaves[bounds[1:] - 1])
    kept, lent = _lend(owners, sizes, gains, k)

    totals = np.diff(counted.before[counted.bounds])
    scores = np.bincount(owners, kept * gains) / _spent(owners, kept, totals)
    deferred_scores = np.zeros_like(scores)
    if k > RUNGS[0]:
        later = sizes * (sizes >= RUNGS[0])
        bits = np.maximum(_spent(owners, later, totals), FEWEST_BITS * totals)
        deferred_scores = DEFERRAL * np.bincount(owners, later * gains) / bits
    return SplitCandidate(scores, deferred_scores, shift, owners << shift | low, kept, lent)


def _spent(owners: Ints, kept: Ints, totals: Ints) -> Floats:
    """The bits that each class spends, over all its people, if its parts keep so many."""
    rest = totals - np.bincount(owners, kept)
    return _bits(totals) - _bits(rest) - np.bincount(owners, _bits(kept)) + SPLIT_BITS * totals


def _count_leaves(leaves: Ints, classes: Ints, running: Ints, shift: int) -> LeafCounts:
    # Most classes soon agree in most columns, so joining runs first leaves far less to sort.
    keys: Ints = classes << shift | leaves
    runs = run_bounds(keys)
    keys, order = sort_order(keys.take(runs[:-1]))
    running = running_count(np.diff(running.take(runs)).take(order))
    runs = run_bounds(keys)
    keys = keys.take(runs[:-1])
    owners = keys >> shift
    return LeafCounts(owners, keys & ((1 << shift) - 1), running.take(runs), run_bounds(owners))


def _children(tree: Tree, counted: LeafCounts) -> Bools:
    below = np.maximum(tree.level(counted.low, counted.high) - 1, 0).astype(np.intp)
    return changes(tree.ancestors.take((below * len(tree))[counted.classes] + counted.leaves))


def _lend(owners: Ints, sizes: Ints, gains: Floats, k: int) -> tuple[Ints, Ints]:
    """What each part keeps and lends, when the part that loses least fills up a short rest."""
    small = sizes < k
    shortfall = np.maximum(k - np.bincount(owners, sizes * small), 0).astype(np.int64)
    needed = (shortfall * (np.bincount(owners, small) > 0))[owners]
    given = np.where(sizes - needed >= k, needed, sizes)
    lenders = first_smallest(np.where(small, np.inf, given * gains), owners)
    lent = np.zeros_like(sizes)
    lent[lenders] = given[lenders]
    kept = (sizes - lent) * ~small
    return kept, lent * (kept > 0)


def _bits(sizes: Ints | Floats) -> Floats:
    return np.asarray(sizes * np.log2(np.maximum(sizes, 1)), np.float64)
