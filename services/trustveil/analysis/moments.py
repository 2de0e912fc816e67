"""Unbiased estimates of the true rows' second moments, row by row.

Suppose that a cell is replaced by a random draw with chance p. For any function h, the value
(h(shown) - p E h(draw)) / (1 - p) is then unbiased for h(true). So a released row stands for a
mixture of the shown cells and a draw, in which the draw has a negative share. Mechanisms act
independently, so the mixtures of different blocks of columns multiply. Gaussian noise and
generalisation need no mixture: their values are stretched until their products with other columns
are unbiased, and the `excess` that this leaves in their own products is taken off.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from trustveil.analysis.cells import Coding
from trustveil.tables.resolution import Doubles


@dataclass(frozen=True, eq=False)
class Draw:
    """The random cells that may have taken the place of a row's own."""

    weight: Doubles
    mean: Doubles
    """The same for every row, or one for each."""
    covariance: Doubles
    example: Doubles
    """One draw for each row."""


@dataclass(frozen=True, eq=False)
class Block:
    """Columns whose cells one coin replaces together, or one column that no coin touches."""

    codings: tuple[Coding, ...]
    shown: Doubles
    weight: Doubles
    """Of the shown cells; 0 where one is empty."""
    draw: Draw | None = None
    plausible: Doubles | None = None
    """Where `shown` is stretched, values that are spread like the true ones."""

    @cached_property
    def presence(self) -> Doubles:
        """Unbiased for whether the true cells are all filled."""
        return self.weight if self.draw is None else self.weight + self.draw.weight

    @cached_property
    def drawn_share(self) -> Doubles:
        drawn = np.zeros(len(self.shown)) if self.draw is None else self.draw.weight
        return np.divide(drawn, self.presence, out=np.zeros(len(drawn)), where=self.presence != 0)


@dataclass(eq=False)
class Moments:
    """Its columns are a constant 1, and then those of each block in turn."""

    blocks: Sequence[Block]
    weights: Doubles
    """Each row's survey weight, times the presence of every block."""
    excess: Doubles = field(init=False)

    def __post_init__(self) -> None:
        self._places: dict[str, NDArray[np.intp]] = {}
        self._codings = {c.column: c for block in self.blocks for c in block.codings}
        size = 1
        for name, coding in self._codings.items():
            self._places[name] = size + np.arange(len(coding))
            size += len(coding)
        self.excess = np.zeros((size, size))
        self.means = np.ones((len(self.weights), size))
        self._mixed: list[tuple[NDArray[np.intp], Doubles, Doubles, Doubles]] = []
        for block in self.blocks:
            at = self._block_places(block)
            self.means[:, at] = block.shown
            if block.draw:
                gaps = block.draw.mean - block.shown
                self.means[:, at] += block.drawn_share[:, None] * gaps
                self._mixed.append((at, block.drawn_share, gaps, block.draw.covariance))

    @property
    def columns(self) -> list[str]:
        return list(self._codings)

    def places(self, column: str) -> NDArray[np.intp]:
        return self._places[column]

    def coding(self, column: str) -> Coding:
        return self._codings[column]

    @cached_property
    def total(self) -> Doubles:
        """The sum over the rows of each one's matrix of moments."""
        total: Doubles = (self.means.T * self.weights) @ self.means
        for at, share, gaps, covariance in self._mixed:
            total[np.ix_(at, at)] += (gaps.T * (self.weights * share * (1 - share))) @ gaps
            total[np.ix_(at, at)] += (self.weights @ share) * covariance
        total -= self.weights.sum() * self.excess
        return total

    def times(self, vector: Doubles) -> Doubles:
        """Each row's matrix of moments times `vector`."""
        rows: Doubles = self.means * (self.means @ vector)[:, None] - self.excess @ vector
        for at, share, gaps, covariance in self._mixed:
            rows[:, at] += gaps * (share * (1 - share) * (gaps @ vector[at]))[:, None]
            rows[:, at] += np.outer(share, covariance @ vector[at])
        return rows * self.weights[:, None]

    def plausible_means(self) -> Doubles:
        """Like `means`, with no value stretched."""
        rows = self.means.copy()
        for block in self.blocks:
            if (cells := block.plausible) is not None:
                gaps = 0 if block.draw is None else block.draw.example - cells
                rows[:, self._block_places(block)] = cells + block.drawn_share[:, None] * gaps
        return rows

    def mixed_among(self, wanted: NDArray[np.intp]) -> list[Block]:
        return [b for b in self.blocks if b.draw and np.isin(self._block_places(b), wanted).any()]

    def examples(self, wanted: NDArray[np.intp]) -> Iterator[tuple[Doubles, Doubles]]:
        """Tables of the `wanted` columns with signed weights, for functions that are not products.

        There is one table for each choice of shown or drawn cells in each block.
        """
        rows, mixed = self.means.copy(), self.mixed_among(wanted)
        for choices in product([False, True], repeat=len(mixed)):
            weights, is_drawn = self.weights, dict(zip(mixed, choices, strict=True))
            for block in self.blocks:
                cells = block.shown if block.plausible is None else block.plausible
                if block.draw and block in is_drawn:
                    weights = weights * (
                        block.drawn_share if is_drawn[block] else 1 - block.drawn_share
                    )
                    cells = block.draw.example if is_drawn[block] else cells
                rows[:, self._block_places(block)] = cells
            yield rows[:, wanted], weights

    def _block_places(self, block: Block) -> NDArray[np.intp]:
        return np.concatenate([self._places[coding.column] for coding in block.codings])
