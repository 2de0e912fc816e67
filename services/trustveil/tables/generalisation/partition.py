"""Nested classes by local recoding: each class gets the narrowest labels that cover it.

Whichever rung is made first has a free hand, and the others must nest with it. So several orders
are tried, and the ladder that loses least is kept.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from trustveil.arrays.rows import Ints
from trustveil.common.progress import Progress
from trustveil.tables.generalisation.greedy_grouping import greedy_grouping
from trustveil.tables.generalisation.merge import merge
from trustveil.tables.generalisation.profiles import QuasiProfiles, total_loss
from trustveil.tables.generalisation.rungs import RUNGS, Rung
from trustveil.tables.generalisation.split import split
from trustveil.tables.generalisation.tree import Tree

TOP_DOWN = RUNGS[::-1]
OTHER_ORDERS = ((50, 5, 10, 20, 2, 100), (10, 50, 20, 5, 2, 100))
SEARCH_CELLS = 1_000_000
"""The largest table for which the other orders are tried; they take ten times as long."""


@dataclass
class NestedPartition:
    """Each profile's class at the rungs made so far."""

    trees: Sequence[Tree]
    profiles: QuasiProfiles
    classes: dict[int, Ints] = field(default_factory=dict)

    def add(self, k: int) -> None:
        """Merge the rung below, within the rung above; or, with none below, split the one above."""
        finer = max((rung for rung in self.classes if rung < k), default=0)
        coarser = self.classes.get(min((rung for rung in self.classes if rung > k), default=0))
        if coarser is None:
            coarser = np.zeros(len(self.profiles), np.int64)
        if finer:
            self.classes[k] = merge(self.trees, self.profiles, self.classes[finer], coarser, k)
        else:
            self._split(coarser, k)

    def start_greedily(self, k: int) -> None:
        """Make the first rung from classes taken anywhere in the table."""
        self._split(greedy_grouping(self.trees, self.profiles, k), k)
        everyone = np.zeros(len(self.profiles), np.int64)
        self.classes[k] = merge(self.trees, self.profiles, self.classes[k], everyone, k)

    def rungs(self) -> dict[int, Rung]:
        rungs = {}
        finer: Ints = np.arange(len(self.profiles))
        for k, classes in sorted(self.classes.items()):
            parents = np.zeros(finer.max() + 1, np.int32)
            parents[finer] = classes
            rungs[k], finer = Rung(parents, np.zeros(len(self.trees), np.int8)), classes
        return rungs

    def cost(self) -> float:
        """The product of the rungs' losses, so that a tenth saved counts the same at any rung."""
        return math.prod(
            1 + float(total_loss(self.trees, *self.profiles.extents(c))[c] @ self.profiles.sizes)
            for c in self.classes.values()
        )

    def _split(self, coarser: Ints, k: int) -> None:
        block = split(self.trees, self.profiles, coarser, k)
        self.profiles = self.profiles.take(block.positions, block.sizes)
        self.classes = {rung: classes[block.positions] for rung, classes in self.classes.items()}
        self.classes[k] = block.classes


def partition(
    trees: Sequence[Tree], profiles: QuasiProfiles, ks: Sequence[int], progress: Progress
) -> NestedPartition:
    """The best of the ladders up to 100, merged upwards for any higher k."""
    small = profiles.sizes.sum() * len(trees) <= SEARCH_CELLS
    orders = [TOP_DOWN, *(OTHER_ORDERS if small else ())]
    higher = [k for k in ks if k > RUNGS[-1]]
    done, steps = count(1), len(orders) * len(RUNGS) + len(higher)
    ladders = [NestedPartition(trees, profiles) for _ in orders]
    for nested, order in zip(ladders, orders, strict=True):
        for k in order:
            if nested.classes or order is TOP_DOWN:
                nested.add(k)
            else:
                nested.start_greedily(k)
            progress("Partitioning", next(done), steps)
    best = min(ladders, key=NestedPartition.cost) if len(ladders) > 1 else ladders[0]
    for k in higher:
        best.add(k)
        progress("Partitioning", next(done), steps)
    return best
