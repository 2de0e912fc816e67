"""A quasi column's values as numbered leaves, and the label that covers any set of them.

Leaves are numbered so that whatever a label stands for is a run of numbers. The narrowest label
for a class of rows therefore depends only on its lowest and its highest leaf.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.rows import Floats, Ints

HIDDEN = "*"
TABULATED = 512
"""A tree with no more leaves than this keeps the loss of every pair of them."""
Texts: TypeAlias = "pa.Array[Any]"


@dataclass(frozen=True, eq=False)
class Tree:
    """Leaves under fixed labels: `ancestors[level, leaf]` indexes `names`, and the top is `*`."""

    ancestors: Ints
    names: Texts

    @classmethod
    def from_levels(cls, levels: Sequence[Texts]) -> tuple[Self, Ints]:
        """The tree with these labels for each value, finest first, and each value's leaf."""
        top = pa.repeat(pa.scalar(HIDDEN), len(levels[0]))
        encoded = [level.dictionary_encode("encode") for level in (*levels, top)]
        firsts = np.cumsum([0] + [len(level.dictionary) for level in encoded[:-1]])
        nodes = np.stack([level.indices.to_numpy() for level in encoded]) + firsts[:, None]
        order = np.lexsort(nodes)
        names = pa.concat_arrays([level.dictionary for level in encoded])
        return cls(np.ascontiguousarray(nodes[:, order], np.int32), names), np.argsort(order)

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

    def labels(self, low: Ints, high: Ints, floor: Ints | int = 0) -> Texts:
        return self.names.take(self.node(low, high, floor))

    def as_tree(self) -> "Tree":
        return self


@dataclass(frozen=True, eq=False)
class Ranges:
    """Ordered leaves, of which any run can be a label. An empty value is the last leaf."""

    names: Texts

    def __len__(self) -> int:
        return len(self.names)

    @property
    def filled(self) -> int:
        """How many leaves are not the empty value."""
        return len(self) - self.names.null_count

    def loss(self, low: Ints, high: Ints) -> Floats:
        loss = (high - low).astype(np.float32) / np.float32(max(len(self) - 1, 1))
        if self.names.null_count:
            loss[(high == self.filled) & (low < high)] = 1
        return loss

    def labels(self, low: Ints, high: Ints) -> Texts:
        first = self.names.take(low)
        pieces: list[Any] = [first, self.names.take(high), " to "]
        spans = pc.binary_join_element_wise(*pieces)
        hidden = (high - low == len(self) - 1) | (high == self.filled)
        wide = pc.if_else(pa.array(hidden), HIDDEN, spans)
        labels: Texts = pc.if_else(pa.array(low == high), first, wide)
        return labels

    def as_tree(self) -> Tree:
        """Fixed ranges of 2, 4, 8, ... leaves, for a method that generalises whole columns."""
        leaves = np.arange(len(self))
        levels = [self.names]
        for level in range(1, (self.filled - 1).bit_length()):
            low = leaves >> level << level
            high = np.minimum(low + (1 << level), self.filled) - 1
            low[self.filled :] = high[self.filled :] = self.filled
            levels.append(self.labels(low, high))
        return Tree.from_levels(levels)[0]


Domain: TypeAlias = Tree | Ranges
