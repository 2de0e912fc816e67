"""Finding where a column's numbers lie, from noisy histograms alone.

The first histogram has a range for each power of two, so it needs no bounds. Each later one drops
the ends that seem empty, splits the ranges that seem full and joins those that seem thin. Edges
are counted in ticks, the steps in which the numbers are written, and always halve a wider range.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from trustveil.tables.resolution import Doubles

_LARGEST_POWER = 100
_MOST_RANGES = 48
_MOST_PIECES = 32
_CROWDED = 0.6
_CERTAIN = 4.5
"""A count of so many deviations of the noise. Chance takes one of 200 empty ranges past it about
once in 1,500 histograms, and the next histogram then drops that range."""
_LEGIBLE = 8
"""With fewer numbers than so many deviations, not even their rough shape can be learned."""


def magnitudes() -> Doubles:
    """Edges at every power of two. Zero has a range to itself."""
    powers = 2.0 ** np.arange(_LARGEST_POWER)
    return np.concatenate([-powers[::-1], [0.0], powers])


@dataclass(frozen=True, eq=False)
class Histogram:
    edges: Doubles
    counts: Doubles
    deviation: float

    def located(self) -> Self | None:
        """The part of a first histogram that holds the numbers, or None if noise hides them."""
        if not (self.counts > _CERTAIN * self.deviation).any():
            return None
        found = self.trimmed(_CERTAIN, 0.8)
        return found if found.counts.sum() > _LEGIBLE * self.deviation else None

    def trimmed(self, certain: float = 3.5, faint: float = 0.4, stretch: float = 0) -> Self:
        """Without the ends whose counts average less than `faint` deviations.

        A false range does harm by its width, so one as wide as all the sure ones together must
        have `stretch` deviations more.
        """
        scores = self.counts / self.deviation
        sure = np.flatnonzero(scores >= min(certain, scores.max()))
        widths = np.diff(self.edges) / (self.edges[sure[-1] + 1] - self.edges[sure[0]])
        gains = scores - np.minimum(faint + stretch * widths, certain)
        if self.edges[sure[0]] >= 0:
            # A negative age or price would be absurd, however close it is to zero.
            gains[self.edges[:-1] < 0] = -1
        first = sure[0] - _reach(gains[: sure[0]][::-1])
        last = sure[-1] + _reach(gains[sure[-1] + 1 :])
        return replace(
            self, edges=self.edges[first : last + 2], counts=self.counts[first : last + 1]
        )

    def zoomed(self, deviation: float) -> Doubles | None:
        """Edges that split the one range which holds most numbers, as with years, if one does."""
        counts = self.counts.clip(min=0)
        at = int(np.argmax(counts * (np.diff(self.edges) > 1)))
        low, high = self.edges[at : at + 2]
        if high - low <= 4 or counts[at] < max(_CROWDED * counts.sum(), 12 * deviation):
            return None
        return np.union1d(self.edges, split(low, high, min(counts[at] / (3 * deviation), 16)))

    def refined(self, deviation: float) -> Doubles:
        """The edges for the next histogram, whose noise will have this deviation."""
        counts = self.counts.clip(min=0)
        target = max(3 * deviation, counts.sum() / _MOST_RANGES)
        edges, thin = [self.edges[0]], 0.0
        for at, ((low, high), count) in enumerate(zip(pairwise(self.edges), counts, strict=True)):
            # An end is split more readily, because the copy's extremes come from it.
            is_end = at in (0, len(counts) - 1)
            if count < target / 2 and not is_end:
                thin += count
                if thin >= target / 2:
                    edges.append(high)
                    thin = 0.0
                continue
            pieces = max(count / target, min(4, count / (2 * deviation)) if is_end else 1)
            edges.extend(split(low, high, min(pieces, _MOST_PIECES)))
            thin = 0.0
        return np.unique(edges)


def split(low: float, high: float, pieces: float) -> Doubles:
    """Edges from `low` to `high`, for about so many pieces whose width is a power of two."""
    width = 2.0 ** max(round(np.log2((high - low) / max(pieces, 1))), 0)
    inner = np.arange(np.floor(low / width) + 1, np.ceil(high / width)) * width
    return np.concatenate([[low], inner if pieces >= 1.5 else [], [high]])


def _reach(gains: Doubles) -> int:
    """How many of the ranges that lead away from the sure ones to keep, for the greatest gain."""
    return int(np.argmax(np.append(0, np.cumsum(gains))))
