"""A quasi column's values as numbered leaves, and the label that covers any set of them.

Leaves are numbered so that whatever a label stands for is a run of numbers. The narrowest label
for a class of rows therefore depends only on its lowest and its highest leaf.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa

from trustveil.arrays.rows import Floats, Ints

HIDDEN = "*"
TABULATED = 512
"""A tree with no more leaves than this keeps the loss of every pair of them."""
Texts: TypeAlias = "pa.Array[Any]"


@dataclass(frozen=True)
class ClassLabels:
    """One column's labels, the loss of each, and the label of each class."""

    names: Texts
    losses: Floats
    codes: Ints


@dataclass(frozen=True, eq=False)
class Tree:
    """Leaves under fixed labels: `ancestors[level, leaf]` indexes `names`, and the top is `*`."""

    ancestors: Ints
    names: Texts

    @classmethod
    def from_levels(cls, levels: Sequence[Texts]) -> tuple[Self, Ints]:
        """The tree with these labels for each value, finest first, and each value's leaf."""
        encoded = [level.dictionary_encode("encode") for level in levels]
        tree = cls.from_codes([(level.indices.to_numpy(), level.dictionary) for level in encoded])
        order = np.lexsort(tree.ancestors)
        return cls(np.ascontiguousarray(tree.ancestors[:, order]), tree.names), np.argsort(order)

    @classmethod
    def from_codes(cls, levels: Sequence[tuple[Ints, Texts]]) -> Self:
        """From each level's node of every leaf, and those nodes' names; finest first."""
        levels = [*levels, (np.zeros(len(levels[0][0]), np.int32), pa.array([HIDDEN]))]
        firsts = np.cumsum([0] + [len(names) for _, names in levels[:-1]])
        nodes = np.stack([codes for codes, _ in levels]) + firsts[:, None]
        return cls(nodes.astype(np.int32), pa.concat_arrays([names for _, names in levels]))

    def __len__(self) -> int:
        return int(self.ancestors.shape[1])

    @cached_property
    def node_losses(self) -> Floats:
        losses = (np.bincount(self.ancestors.ravel()) - 1) / max(len(self) - 1, 1)
        return losses.astype(np.float32)

    def level(self, low: Ints, high: Ints) -> Ints:
        """The lowest level at which both leaves have one ancestor."""
        level = np.zeros(low.shape, np.int8)
        for nodes in self.ancestors[:-1]:
            level += nodes.take(low) != nodes.take(high)
        return level

    def node(self, low: Ints, high: Ints, floor: Ints | int = 0) -> Ints:
        level = np.maximum(self.level(low, high), floor).astype(np.intp)
        return self.ancestors.take(level * len(self) + low)

    @cached_property
    def _pair_losses(self) -> Floats:
        low, high = np.indices((len(self), len(self)))
        return self.node_losses.take(self.node(low, high))

    def loss(self, low: Ints, high: Ints) -> Floats:
        if len(self) <= TABULATED:
            return self._pair_losses.take(low * len(self) + high)
        return self.node_losses.take(self.node(low, high))

    def label(self, low: Ints, high: Ints, floor: int, suppressed: Ints) -> ClassLabels:
        """For classes with these lowest and highest leaves, of which some may be `suppressed`."""
        nodes = self.node(low, high, floor)
        nodes[suppressed] = self.ancestors[-1, 0]
        return ClassLabels(self.names, self.node_losses, nodes)

    def keeping(self, leaves: Ints) -> Self:
        """The same shape, in which a label over none of these `leaves` reads as a neighbour's."""
        if not len(leaves):
            return replace(self, names=pa.nulls(len(self.names), pa.string()))
        nearest = leaves[np.searchsorted(leaves, np.arange(len(self))).clip(max=len(leaves) - 1)]
        sources = np.arange(len(self.names))
        sources[self.ancestors] = self.ancestors[:, nearest]
        sources[self.ancestors[:, leaves]] = self.ancestors[:, leaves]
        return replace(self, names=self.names.take(sources))
