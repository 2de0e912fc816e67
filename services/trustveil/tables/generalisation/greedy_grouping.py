"""Classes taken cheapest first, from anywhere in the table.

A pattern gives each column a level. Going through the patterns from the cheapest, any k people
still unplaced who agree under one become a class. Unlike a split, this can bring together rare
rows whichever column they differ in.
"""

from collections.abc import Sequence

import numpy as np

from trustveil.arrays.rows import Floats, Ints
from trustveil.tables.generalisation.grouping import extents, group
from trustveil.tables.generalisation.profiles import QuasiProfiles
from trustveil.tables.generalisation.tree import Tree

PATTERNS = 8192
WORK = 250_000_000
"""Cells examined, over all patterns, before the remainder is left to splitting."""
BIT_WORTH = 0.2
"""Loss that is worth accepting for a level that makes rows one bit more alike."""


def greedy_grouping(trees: Sequence[Tree], profiles: QuasiProfiles, k: int) -> Ints:
    """Each profile's class. The last holds whoever was left over, and may be short of k."""
    rng = np.random.default_rng(0)
    hashes, prices = [], []
    for tree, leaves in zip(trees, profiles.leaves, strict=True):
        levels = [group(nodes[leaves])[0] for nodes in tree.ancestors]
        prices.append([_price(tree, leaves, profiles.sizes, nodes) for nodes in levels])
        # Two groups whose hashes collide only make one wider class.
        hashes += [rng.integers(1 << 63, size=nodes.max() + 1)[nodes] for nodes in levels]

    unplaced = np.repeat(np.arange(len(profiles)), np.minimum(profiles.sizes, k))
    table = np.stack(hashes).take(unplaced, 1)
    classes = np.full(len(profiles), len(profiles))
    count = work = 0
    for pattern in _cheapest_patterns(prices):
        work += len(unplaced) * len(trees)
        if len(unplaced) < k or work > WORK:
            break
        keys = table[pattern].sum(0)
        ordered = np.sort(keys)
        full = ordered[k - 1 :][ordered[k - 1 :] == ordered[: 1 - k]]
        if len(full):
            full = np.unique(full)
            found = np.searchsorted(full, keys).clip(max=len(full) - 1)
            placed = full[found] == keys
            classes[unplaced[placed]] = count + found[placed]
            count += len(full)
            unplaced, table = unplaced[~placed], table.compress(~placed, 1)
    return group(classes)[0]


def _price(tree: Tree, leaves: Ints, sizes: Ints, nodes: Ints) -> float:
    shares = np.bincount(nodes, sizes) / sizes.sum()
    low, high = extents(leaves[None], leaves[None], nodes, len(shares))
    return float(shares @ (tree.loss(low[0], high[0]) - BIT_WORTH * np.log2(shares)))


def _cheapest_patterns(prices: Sequence[Sequence[float]]) -> Ints:
    """Patterns x columns, each naming a level by its place among all columns' levels."""
    patterns = np.zeros((1, 0), np.int64)
    totals: Floats = np.zeros(1)
    first = 0
    for column in prices:
        totals = np.add.outer(totals, column).ravel()
        cheapest = np.argsort(totals, kind="stable")[:PATTERNS]
        earlier, level = np.divmod(cheapest, len(column))
        patterns, totals = np.column_stack((patterns[earlier], first + level)), totals[cheapest]
        first += len(column)
    return patterns
