"""Top-down refinement: split every class until no part could keep k people."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.tables.generalisation.grouping import (
    changes,
    extents,
    group,
    joint_keys,
    run_bounds,
    running_count,
    sort_order,
    sums,
)
from trustveil.tables.generalisation.profiles import QuasiProfiles, total_loss
from trustveil.tables.generalisation.split_candidates import split_candidate
from trustveil.tables.generalisation.tree import Tree

BLOCK = 1 << 16
"""Profiles handled together; their working arrays fit in the processor's cache."""
THREADS = 4
"""More would mostly wait for the interpreter's lock."""
OUTLIER_WEIGHT = 0.3
"""How much lending prefers people who are unlike their own part to those who are like the rest."""


@dataclass(frozen=True)
class ProfileBlock:
    """Whole classes of profiles, in class order, the classes numbered from 0."""

    positions: Ints
    sizes: Ints
    classes: Ints

    @classmethod
    def sort(cls, positions: Ints, sizes: Ints, classes: Ints) -> Self:
        classes, order = sort_order(classes)
        return cls(positions[order], sizes[order], np.cumsum(changes(classes)) - 1)

    def pieces(self) -> Iterator["ProfileBlock"]:
        """Blocks of about `BLOCK` profiles, or of one class that is larger."""
        starts = np.unique(np.searchsorted(self.classes, self.classes[::BLOCK]))
        for start, end in pairwise([*starts, len(self.classes)]):
            classes = self.classes[start:end]
            yield ProfileBlock(
                self.positions[start:end], self.sizes[start:end], classes - classes[0]
            )

    def where(self, chosen: Bools) -> "ProfileBlock":
        """Only the classes that `chosen` marks."""
        members = np.flatnonzero(chosen[self.classes])
        numbers = np.cumsum(chosen) - 1
        return ProfileBlock(
            self.positions[members], self.sizes[members], numbers[self.classes[members]]
        )


def split(trees: Sequence[Tree], profiles: QuasiProfiles, classes: Ints, k: int) -> ProfileBlock:
    """Finer classes of k people or more. A profile that lends people appears more than once."""
    pending = [ProfileBlock.sort(np.arange(len(profiles)), profiles.sizes, classes)]
    blocks: list[ProfileBlock] = []
    with ThreadPoolExecutor(min(pa.cpu_count(), THREADS)) as pool:
        while pending:
            pieces = [piece for block in pending for piece in block.pieces()]
            steps = list(pool.map(partial(_step, trees, profiles, k), pieces))
            blocks += [block for finished, _ in steps for block in finished if len(block.sizes)]
            pending = [parts for _, parts in steps if len(parts.sizes)]
    firsts = np.cumsum([0] + [block.classes[-1] + 1 for block in blocks[:-1]])
    return ProfileBlock(
        np.concatenate([block.positions for block in blocks]),
        np.concatenate([block.sizes for block in blocks]),
        np.concatenate([b.classes + first for b, first in zip(blocks, firsts, strict=True)]),
    )


def _step(
    trees: Sequence[Tree], profiles: QuasiProfiles, k: int, block: ProfileBlock
) -> tuple[list[ProfileBlock], ProfileBlock]:
    """The classes that are final, and the parts that the others fall into."""
    counts = _counts(profiles, block)
    splittable = (sums(block.classes, counts) >= 2 * k) & (np.bincount(block.classes) > 1)
    too_small, large = block.where(~splittable), block.where(splittable)
    if not splittable.any():
        return [too_small], large
    leaves = profiles.leaves.take(large.positions, 1)
    stuck, parts = _split_once(trees, leaves, large, counts[splittable[block.classes]], k)
    return [too_small, stuck], parts


def _counts(profiles: QuasiProfiles, block: ProfileBlock) -> Ints:
    """People that can be added up: whoever has several profiles in a class counts at one."""
    if profiles.people is None:
        return block.sizes
    counts = np.zeros_like(block.sizes)
    pairs = joint_keys((block.classes, profiles.people[block.positions]), len(counts))
    counts[group(pairs)[1]] = 1
    return counts


def _split_once(
    trees: Sequence[Tree], leaves: Ints, block: ProfileBlock, counts: Ints, k: int
) -> tuple[ProfileBlock, ProfileBlock]:
    """The classes that no column can split, and the parts of the others."""
    running = running_count(counts)
    candidates = [
        split_candidate(tree, column, block.classes, running, k)
        for tree, column in zip(trees, leaves, strict=True)
    ]
    deferred_scores = np.max([candidate.deferred_scores for candidate in candidates], 0)
    scores = np.stack([deferred_scores] + [candidate.scores for candidate in candidates])
    choices = scores.argmax(0) - 1
    chosen = choices[block.classes]

    # The rest of a class keeps the class's number, and the parts are numbered after them.
    targets = block.classes.copy()
    owed = np.zeros_like(counts)
    first = len(choices)
    for column, candidate in enumerate(candidates):
        members = np.flatnonzero(chosen == column)
        parts = candidate.parts_of(block.classes[members], leaves[column, members])
        targets[members] = np.where(candidate.kept[parts] > 0, first + parts, targets[members])
        owed[members] = candidate.lent[parts]
        first += len(candidate.kept)

    lenders, lent = _borrow(trees, leaves, block.classes, counts, owed, targets == block.classes)
    sizes = block.sizes * (chosen >= 0)
    sizes[lenders] -= lent
    stay = np.flatnonzero(sizes)
    return block.where(choices < 0), ProfileBlock.sort(
        np.append(block.positions[stay], block.positions[lenders]),
        np.append(sizes[stay], lent),
        np.append(targets[stay], block.classes[lenders]),
    )


def _borrow(
    trees: Sequence[Tree], leaves: Ints, classes: Ints, counts: Ints, owed: Ints, in_rest: Bools
) -> tuple[Ints, Ints]:
    """The profiles that make up what their part owes to the rest, and how many each lends."""
    lenders = np.flatnonzero((owed > 0) & (counts > 0))
    if not len(lenders):
        return lenders, lenders
    owners = classes[lenders]
    rest = leaves[:, in_rest]
    low, high = extents(rest, rest, classes[in_rest], classes[-1] + 1)
    own = leaves.take(lenders, 1)
    costs = _joined(trees, own, low.take(owners, 1), high.take(owners, 1))
    typical = _medians(own, owners)
    costs -= OUTLIER_WEIGHT * _joined(trees, own, typical, typical)
    steps = ((costs - costs.min()) * 1024).astype(np.int64)
    lenders = lenders[sort_order(joint_keys((owners, steps), len(owners)))[1]]

    before = running_count(counts[lenders])[:-1]
    before -= np.maximum.accumulate(before * changes(owners))
    lent = np.minimum(owed[lenders] - before, counts[lenders])
    return lenders[lent > 0], lent[lent > 0]


def _joined(trees: Sequence[Tree], leaves: Ints, low: Ints, high: Ints) -> Floats:
    return total_loss(trees, np.minimum(leaves, low), np.maximum(leaves, high))


def _medians(leaves: Ints, classes: Ints) -> Ints:
    """For each profile, the median leaf of its class in each column."""
    bounds = run_bounds(classes)
    middles = np.repeat((bounds[:-1] + bounds[1:]) // 2, np.diff(bounds))
    return np.sort(classes << 32 | leaves).take(middles, 1).astype(np.int32)
