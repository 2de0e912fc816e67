"""Merges whole classes until none gives its members' secret away, at any level, in any order.

A level's classes are unions of those of every finer level, and lie inside those of every coarser
one, so pooled copies still tell nobody apart. Someone who knows the quasi values can work out which
classes were merged, and would conclude that they failed (the minimality attack of Wong and others,
2007). So about as many passing classes are merged too, by a secret coin, in just the same way.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.errors import InvalidInput
from trustveil.tables.generalisation.diversity import Counts, Demand, SensitiveValues
from trustveil.tables.generalisation.grouping import extents, group, joint_keys, sums
from trustveil.tables.generalisation.ladder import Ladder
from trustveil.tables.generalisation.merge import added_loss, match, neighbouring_pairs

_FEWEST_DECOYS = 3
_MOST_DECOY_CHANCE = 0.5
_SHARE = 0.5
"""The share of the best pairs that one round may join."""


def diversify(
    ladder: Ladder,
    sensitive: SensitiveValues,
    demand: Demand,
    others: Mapping[Demand, Ints],
    rng: np.random.Generator,
) -> Ints:
    """Each profile's class, given its classes at the `others` that have been drawn."""
    finer = [classes for other, classes in others.items() if other.is_within(demand)]
    coarser = [classes for other, classes in others.items() if demand.is_within(other)]
    start = reduce(_united, finer, ladder.classes(demand.rung))
    limits = group(joint_keys(coarser, len(start)))[0]
    merging = _Merging.begin(ladder, sensitive, demand, start, rng)
    # A merge inside a class of the next rung costs the levels above nothing, so those come first.
    for rung in (k for k in sorted(ladder.rungs) if k > demand.rung):
        if merging.needs.any():
            merging.within(group(joint_keys((limits, ladder.classes(rung)), len(start)))[0])
    merging.within(limits, is_last_resort=True)
    class_of_row = merging.classes[ladder.profile_of_row]
    failing = ~sensitive.meets(class_of_row, demand)
    failing[class_of_row[sensitive.erased]] = False
    if failing.any():
        raise InvalidInput(
            "this level's classes cannot be diverse and also nest with those of the levels that "
            "were drawn before; choose the k, l and t of one of those, or stricter ones"
        )
    return merging.classes


@dataclass
class _Merging:
    ladder: Ladder
    sensitive: SensitiveValues
    demand: Demand
    classes: Ints
    """Of each profile. The other arrays have an entry for each class."""
    counts: Counts
    sizes: Ints
    low: Ints
    high: Ints
    needs: Floats
    """The shortfall of a class, or the size of a decoy; zero if it need not be merged."""

    @classmethod
    def begin(
        cls,
        ladder: Ladder,
        sensitive: SensitiveValues,
        demand: Demand,
        classes: Ints,
        rng: np.random.Generator,
    ) -> "_Merging":
        class_of_row = classes[ladder.profile_of_row]
        counts, sizes = sensitive.count(class_of_row), np.bincount(class_of_row)
        needs = sensitive.shortfall(counts, demand)
        needs += sizes * _decoys(needs > 0, sensitive.nearness(counts, demand), rng)
        low, high = ladder.profiles.extents(classes)
        return cls(ladder, sensitive, demand, classes, counts, sizes, low, high, needs)

    def within(self, limits: Ints, is_last_resort: bool = False) -> None:
        """Merge inside each of these groups of profiles that passes as a whole, or must."""
        enclosing = np.zeros_like(self.sizes)
        enclosing[self.classes] = limits
        passes = (self._shortfall(_summed(self.counts, enclosing)) == 0) | is_last_resort
        while True:
            needy = np.bincount(enclosing, self.needs) > 0
            active = np.flatnonzero((needy & passes & (np.bincount(enclosing) > 1))[enclosing])
            if not len(active):
                return
            first, second = self._pairs(active, enclosing)
            targets = match(first, second, self._costs(first, second), len(self.sizes), _SHARE)
            numbers, kept = group(targets)
            self._join(numbers, kept)
            enclosing = enclosing[kept]

    def _pairs(self, active: Ints, enclosing: Ints) -> tuple[Ints, Ints]:
        near = neighbouring_pairs(self.low[:, active], self.high[:, active], enclosing[active])
        first, second = active[np.minimum(*near)], active[np.maximum(*near)]
        useful = (self.needs[first] + self.needs[second] > 0) & (first != second)
        useful &= enclosing[first] == enclosing[second]
        pairs = np.unique(first[useful] * len(self.sizes) + second[useful])
        return pairs // len(self.sizes), pairs % len(self.sizes)

    def _costs(self, first: Ints, second: Ints) -> Floats:
        """The loss for each unit of need that a pair removes; dearest if it removes none."""
        added = added_loss(self.ladder.trees, self.low, self.high, self.sizes, first, second)
        left = self._shortfall(self.counts[first] + self.counts[second])
        removed = self.needs[first] + self.needs[second] - left
        costs: Floats = (added + 1e-3) / removed.clip(min=1e-6)
        return costs

    def _join(self, numbers: Ints, kept: Ints) -> None:
        merged = np.flatnonzero(np.bincount(numbers) > 1)
        self.classes, self.counts = numbers[self.classes], _summed(self.counts, numbers)
        self.low, self.high = extents(self.low, self.high, numbers, len(kept))
        self.sizes, self.needs = sums(numbers, self.sizes), self.needs[kept]
        self.needs[merged] = self._shortfall(self.counts[merged])

    def _shortfall(self, counts: Counts) -> Floats:
        return self.sensitive.shortfall(counts, self.demand)


def _decoys(failing: Bools, nearness: Floats, rng: np.random.Generator) -> Bools:
    """Mostly classes that nearly fail, since a copy shows roughly what a merged class holds."""
    if failing.all() or not failing.any():
        return np.zeros_like(failing)
    weights = (0.1 + nearness) ** 3 * ~failing
    chances = weights * max(np.count_nonzero(failing), _FEWEST_DECOYS) / weights.sum()
    decoys: Bools = rng.random(len(failing)) < chances.clip(max=_MOST_DECOY_CHANCE)
    return decoys


def _summed(counts: Counts, groups: Ints) -> Counts:
    members = csr_array((np.ones(len(groups), np.int32), (groups, np.arange(len(groups)))))
    return csr_array(members @ counts)


def _united(one: Ints, other: Ints) -> Ints:
    """The finest classes that are unions of these, and also unions of those."""
    first = int(one.max()) + 1
    size = first + int(other.max()) + 1
    links = csr_array((np.ones(len(one)), (one, other + first)), (size, size))
    united: Ints = connected_components(links, directed=False)[1][one].astype(np.int64)
    return united
