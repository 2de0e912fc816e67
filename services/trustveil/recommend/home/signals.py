"""What every source offers to the blend."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from trustveil.arrays.rows import Floats, Ints
from trustveil.recommend.home.algebra import ItemVectors
from trustveil.recommend.home.preferences import Preferences


class Source(StrEnum):
    OWN_USERS = "own users"
    TEXT = "text"
    """All that the catalogue makes public: titles, attributes and any published popularity."""
    SUMS = "sums"
    PAIRS = "pairs"


@dataclass(frozen=True, eq=False)
class Signal:
    name: str
    source: Source
    prior: float
    """Its weight in the blend until held-out users say otherwise."""
    items: Ints
    """The positions of the items that it can score."""
    scores: Callable[[Preferences], Floats]
    """Gives a fresh array of askers x `items`. Only a score above zero proposes its item."""
    follows: str = ""
    """An earlier signal, whose best items this one takes in place of the asker's history."""


def constant_signal(name: str, source: Source, prior: float, values: Floats) -> Signal:
    """The same score for every asker, such as an item's popularity."""
    items = np.flatnonzero(values > 0)
    row = (values[None, items] / values.max(initial=1e-30)).astype(np.float32)
    return Signal(name, source, prior, items, lambda askers: row.repeat(len(askers), 0))


def linear_signal(name: str, source: Source, prior: float, items: Ints, weights: Floats) -> Signal:
    """Each of the `items` in a history adds its row of `weights` to the scores of the others."""
    vectors = ItemVectors.of(items, weights)
    return Signal(name, source, prior, items, lambda askers: vectors.summed(askers.rows))
