"""Bottom-up coarsening: join whole classes until each has k people."""

from collections.abc import Sequence

import numpy as np

from trustveil.arrays.rows import Floats, Ints
from trustveil.tables.generalisation.grouping import extents, group, joint_keys, sort_order, sums
from trustveil.tables.generalisation.profiles import QuasiProfiles, total_loss
from trustveil.tables.generalisation.tree import Tree

PAIRS = 1 << 16
"""About how many pairs of classes one round compares."""
ORDERS = 8
SHARE = 0.2
"""The share of the best pairs that one round may join."""


def merge(
    trees: Sequence[Tree], profiles: QuasiProfiles, classes: Ints, within: Ints, k: int
) -> Ints:
    """Each profile's coarser class, inside its class of `within`, and all of that if need be."""
    low, high = profiles.extents(classes)
    sizes = sums(classes, profiles.sizes)
    members = profiles.members().joined(classes)
    merged: Ints = np.arange(len(sizes))
    enclosing = np.zeros_like(sizes)
    enclosing[classes] = within
    while True:
        short = members.sizes < k
        short &= np.bincount(enclosing)[enclosing] > 1
        if not short.any():
            return merged[classes]
        first, second = neighbouring_pairs(low, high, enclosing)
        useful = (short[first] | short[second]) & (enclosing[first] == enclosing[second])
        first, second = first[useful], second[useful]

        added = added_loss(trees, low, high, sizes, first, second)
        helped = sizes * short
        costs = added / (helped[first] + helped[second])

        numbers, kept = group(match(first, second, costs, len(sizes)))
        low, high = extents(low, high, numbers, len(kept))
        enclosing = enclosing[kept]
        sizes, members, merged = sums(numbers, sizes), members.joined(numbers), numbers[merged]


def added_loss(
    trees: Sequence[Tree], low: Ints, high: Ints, sizes: Ints, first: Ints, second: Ints
) -> Floats:
    """What joining each `first` class to its `second` would lose, over all their people."""
    own = sizes * total_loss(trees, low, high)
    joined = total_loss(
        trees,
        np.minimum(low.take(first, 1), low.take(second, 1)),
        np.maximum(high.take(first, 1), high.take(second, 1)),
    )
    added: Floats = joined * (sizes[first] + sizes[second]) - own[first] - own[second]
    return added


def neighbouring_pairs(low: Ints, high: Ints, enclosing: Ints) -> tuple[Ints, Ints]:
    """Pairs of classes that lie close in their own order, or when sorted by their labels."""
    columns, count = low.shape
    middles = (low + high) // 2
    orders = [sort_order(enclosing)[1]]
    for lead in range(0, columns, -(-columns // ORDERS)):
        orders.append(sort_order(joint_keys([enclosing, *np.roll(middles, -lead, 0)], count))[1])
    lists = np.stack(orders)
    reach = np.arange(1, min(max(PAIRS // lists.size, 1), count // 2, 8) + 1)
    later = lists.take(np.arange(count)[:, None] + reach, 1, mode="wrap")
    return np.repeat(lists, len(reach)), later.ravel()


def match(first: Ints, second: Ints, costs: Floats, count: int, share: float = SHARE) -> Ints:
    """Pair off classes, cheapest first. Dear pairs wait, as the next round may bring better."""
    best = np.full(count, np.inf)
    np.minimum.at(best, first, costs)
    np.minimum.at(best, second, costs)
    wanted = np.flatnonzero(costs <= np.maximum(best[first], best[second]))
    wanted = wanted[costs[wanted] <= np.quantile(costs[wanted], share)]
    wanted = wanted[np.argsort(costs[wanted], kind="stable")]
    targets = list(range(count))
    taken: set[int] = set()
    for one, other in zip(first[wanted].tolist(), second[wanted].tolist(), strict=True):
        if one not in taken and other not in taken:
            taken |= {one, other}
            targets[other] = one
    return np.array(targets)
