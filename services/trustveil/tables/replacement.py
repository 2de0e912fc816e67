"""Retention replacement at several rates, chained so that pooling copies gains nothing.

Let the rate run from 0 to 1, and let each cell be replaced at random moments by a uniform draw
from its column's values, such that by rate p it has been replaced with probability p. A copy is
the state at one rate, so a later copy is an earlier one replaced further: a Markov chain.

A state records when each cell was last replaced. That is enough to insert a rate between two
that exist: a cell whose last replacement in the later state came before the new rate has that
value already, and before its last replacement any other cell's history is unconstrained.
"""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from trustveil.arrays.rows import Ints
from trustveil.privacy.nested_noise import neighbours
from trustveil.tables.repeats import PersonDraws, Seeds

State: TypeAlias = NDArray[np.void]
"""For each column and row: `when` it was last replaced (0 for never) and by which `value`."""
_CELL = np.dtype([("when", np.float32), ("value", np.int32)])
_NEVER = 1e-12
"""The chance that a cell outlasts a rate of 1, at which its history would have no end."""


def on_demand(
    rate: float,
    drawn: Mapping[float, State],
    domain_sizes: list[int],
    rows: int,
    rng: np.random.Generator,
) -> State:
    """The state at one more rate, given those `drawn`, of which only two neighbours are read."""
    below, above = neighbours(rate, drawn)
    state = np.array(drawn[below]) if below else np.zeros((len(domain_sizes), rows), _CELL)
    later = None if above is None else drawn[above]
    for column, size in enumerate(domain_sizes):
        cells = state[column]
        when = 1 - (1 - rate) / (1 - rng.random(rows))
        replaced = np.flatnonzero(when > below)
        cells["when"][replaced] = when[replaced]
        cells["value"][replaced] = rng.integers(size, size=len(replaced), dtype=np.int32)
        if later is not None:
            np.copyto(cells, later[column], where=later[column]["when"] <= rate)
    return state


def by_person(
    rate: float, domain_sizes: list[int], seeds: Iterable[Seeds], draws: PersonDraws
) -> State:
    """The state at a rate, of the one history that each column's seeds stand for."""
    state = np.zeros((len(domain_sizes), len(draws.people)), _CELL)
    for cells, size, own in zip(state, domain_sizes, seeds, strict=True):
        rows, kept = np.arange(len(own)), np.ones(len(own))
        for event in count(0, 2):
            kept *= draws.uniform(own[rows], event)
            due = kept >= max(1 - rate, _NEVER)
            rows, kept = rows[due], kept[due]
            if not len(rows):
                break
            cells["when"][rows] = np.maximum(1 - kept, _NEVER)
            cells["value"][rows] = draws.uniform(own[rows], event + 1) * size
    return state


def apply(codes: Ints, cells: State) -> Ints:
    """One column's released codes, from its true ones and its part of a state."""
    return np.where(cells["when"] > 0, cells["value"], codes)
