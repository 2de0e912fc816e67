"""What splitting on one column would gain, worked out for many classes at once.

A class falls into parts: the children of its label in a tree, or the two sides of a cut in a
range. A part with k people becomes a class. The others stay together as the rest, and if the rest
is short of k, one part lends it people.

A class of n people has about log2(n / k) bits to spend on splits before it can split no more, so
an offer is scored by the loss that it removes for each bit that it spends.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.tables.generalisation.domains import Domain, Ranges, Tree
from trustveil.tables.generalisation.grouping import (
    changes,
    first_smallest,
    run_bounds,
    running_count,
    sort_order,
)
from trustveil.tables.generalisation.rungs import RUNGS

PATIENCE = 0.5
"""A split must score this share of what a column that needs smaller parts could score later."""
FEWEST_BITS = 2.5
"""What each person is taken to spend on such a later split, at least."""
SPLIT_BITS = 0.02
"""Charged for any split, so that one that gains next to nothing does not look free."""


@dataclass(frozen=True)
class Tally:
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
class Offer:
    """A score for each class, 0 where it cannot split, and the parts that it would fall into."""

    scores: Floats
    reserves: Floats
    """Below this score, a class does better to keep its people for this column at a finer rung."""
    shift: int
    part_keys: Ints
    kept: Ints
    """The people that each part keeps as a class of its own; 0 if it joins the rest."""
    lent: Ints

    def parts_of(self, classes: Ints, leaves: Ints) -> Ints:
        return np.searchsorted(self.part_keys, classes << self.shift | leaves, "right") - 1


def make_offer(domain: Domain, leaves: Ints, classes: Ints, running: Ints, k: int) -> Offer:
    """The offer of one column, for profiles in class order with a running count of people."""
    shift = len(domain).bit_length()
    tally = _tally(leaves, classes, running, shift)
    begins = _children(domain, tally) if isinstance(domain, Tree) else _sides(domain, tally, k)
    begins[tally.bounds[:-1]] = True
    bounds = np.flatnonzero(np.append(begins, True))
    owners, low = tally.classes[bounds[:-1]], tally.leaves[bounds[:-1]]
    sizes = np.diff(tally.before[bounds])
    gains = domain.loss(tally.low, tally.high)[owners]
    gains -= domain.loss(low, tally.leaves[bounds[1:] - 1])
    kept, lent = _lend(owners, sizes, gains, k)

    totals = np.diff(tally.before[tally.bounds])
    scores = np.bincount(owners, kept * gains) / _spent(owners, kept, totals)
    reserves = np.zeros_like(scores)
    if isinstance(domain, Tree) and k > RUNGS[0]:
        later = sizes * (sizes >= RUNGS[0])
        bits = np.maximum(_spent(owners, later, totals), FEWEST_BITS * totals)
        reserves = PATIENCE * np.bincount(owners, later * gains) / bits
    return Offer(scores, reserves, shift, owners << shift | low, kept, lent)


def _spent(owners: Ints, kept: Ints, totals: Ints) -> Floats:
    """The bits that each class spends, over all its people, if its parts keep so many."""
    rest = totals - np.bincount(owners, kept)
    return _bits(totals) - _bits(rest) - np.bincount(owners, _bits(kept)) + SPLIT_BITS * totals


def _tally(leaves: Ints, classes: Ints, running: Ints, shift: int) -> Tally:
    # Most classes soon agree in most columns, so joining runs first leaves far less to sort.
    keys: Ints = classes << shift | leaves
    runs = run_bounds(keys)
    keys, order = sort_order(keys.take(runs[:-1]))
    running = running_count(np.diff(running.take(runs)).take(order))
    runs = run_bounds(keys)
    keys = keys.take(runs[:-1])
    owners = keys >> shift
    return Tally(owners, keys & ((1 << shift) - 1), running.take(runs), run_bounds(owners))


def _children(tree: Tree, tally: Tally) -> Bools:
    below = np.maximum(tree.level(tally.low, tally.high) - 1, 0).astype(np.intp)
    return changes(tree.ancestors.take((below * len(tree))[tally.classes] + tally.leaves))


def _sides(ranges: Ranges, tally: Tally, k: int) -> Bools:
    """Cut each class just before the entry where that removes the most loss."""
    low, high = tally.low[tally.classes], tally.high[tally.classes]
    totals = np.diff(tally.before[tally.bounds])[tally.classes]
    left = tally.before[:-1] - tally.before[tally.bounds][tally.classes]
    whole = ranges.loss(low, high)
    gains = np.zeros(len(low))
    for size, loss in (
        (left, ranges.loss(low, np.roll(tally.leaves, 1))),
        (totals - left, ranges.loss(tally.leaves, high)),
    ):
        gains += np.minimum(size, totals - k) * (size >= k) * (whole - loss)
    begins = np.zeros(len(low), bool)
    begins[first_smallest(-gains, tally.classes)] = True
    return begins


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
