"""How well a person's true cells fit each row of a copy.

A score is the log of how much likelier the row is if it is that person's than if it is a
stranger's, as in Fellegi and Sunter's record linkage. The attacker knows the level's settings and
how the population's values are distributed, but not who is in the table.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import ndtri

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.tables.cells import column_array
from trustveil.tables.levels import Level
from trustveil.tables.policy import ColumnRole, Policy
from trustveil.tables.risk.labels import OrderedValues, positions

_LEAST_NOISE = 0.05
_LEAST_DOUBT = 0.001
_SYNTHETIC_DOUBT = 0.1
_NEAR = 0.05
"""A number is guessed right if it is this close in rank, as a share of the population."""


@dataclass(frozen=True, eq=False)
class _Labelled:
    """A column whose released cell either covers a true value or does not."""

    ranks: Ints
    first: Ints
    beyond: Ints
    evidence: Floats
    """How much more each row of the copy scores where its cell covers the value."""
    penalty: float


@dataclass(frozen=True, eq=False)
class _Measured:
    """A column of numbers, as percentiles of the population, with NaN for an empty cell."""

    true: Floats
    shown: Floats


class Matcher:
    def __init__(
        self,
        population: pa.Table,
        copy: pa.Table,
        policy: Policy,
        level: Level,
        hierarchies: Mapping[str, Sequence[Sequence[str | None]]],
    ) -> None:
        self.rows = len(copy)
        self._kept = 1 / (1 + max(level.noise, _LEAST_NOISE))
        self._labelled: dict[str, _Labelled] = {}
        self._measured: dict[str, _Measured] = {}
        for name in copy.column_names:
            role, truth, shown = (
                policy.columns[name].role,
                column_array(population, name),
                column_array(copy, name),
            )
            noised = role.reads == "number" or (level.synthetic and role == ColumnRole.QUASI)
            true, numbers = positions(truth), positions(shown)
            if noised and true is not None and numbers is not None:
                self._measured[name] = _Measured(
                    _percentiles(true, true), _percentiles(numbers, true)
                )
                continue
            doubt = max(level.replace * (role == ColumnRole.CATEGORY), _LEAST_DOUBT)
            doubt = _SYNTHETIC_DOUBT if level.synthetic else doubt
            values = OrderedValues(truth, hierarchies.get(name, ()))
            first, beyond = values.runs(shown)
            below = np.append(0, np.cumsum(np.bincount(values.ranks)))
            share = np.maximum(below[beyond] - below[first], 1) / len(truth)
            evidence = np.log1p((1 - doubt) / doubt / share).astype(np.float32)
            self._labelled[name] = _Labelled(values.ranks, first, beyond, evidence, np.log(doubt))
        self.numbers = list(self._measured)
        self.least_spread = 1.0
        """Directions in which the numbers vary less than this are trusted no more for it. Lower is
        better for smooth, complete columns, and worse where there are ties or empty cells."""

    def scores(
        self, names: Sequence[str], people: Ints, rows: Ints | slice = slice(None)
    ) -> Floats:
        """A row for each of the population's rows `people`, and a column for each of `rows`."""
        total = self.number_scores(names, people, rows)
        for name in names:
            if name in self._labelled:
                total += self.label_scores(name, people, rows)
        return total

    def label_scores(self, name: str, people: Ints, rows: Ints | slice = slice(None)) -> Floats:
        column = self._labelled[name]
        ranks, back = np.unique(column.ranks[people], return_inverse=True)
        covered = (column.first[rows] <= ranks[:, None]) & (ranks[:, None] < column.beyond[rows])
        scores: Floats = (covered * column.evidence[rows] + np.float32(column.penalty))[back]
        return scores

    def number_scores(
        self, names: Sequence[str], people: Ints, rows: Ints | slice = slice(None)
    ) -> Floats:
        columns = [self._measured[name] for name in names if name in self._measured]
        if not columns:
            return np.zeros((len(people), len(np.arange(self.rows)[rows])), np.float32)
        true, shown = (
            np.nan_to_num(ndtri(np.column_stack(side))).astype(np.float32)
            for side in ([c.true for c in columns], [c.shown[rows] for c in columns])
        )
        # The noise is correlated as the columns are, so one rotation makes both independent.
        spreads, axes = np.linalg.eigh(true.T @ true / len(true))
        whitening = axes / np.sqrt(np.maximum(spreads, self.least_spread))
        expected, shown = true[people] @ whitening * self._kept**0.5, shown @ whitening
        lost, lengths = 1 - self._kept, np.square(shown).sum(axis=1)
        scores: Floats = expected @ (shown.T / lost)
        scores -= np.square(expected).sum(axis=1, keepdims=True) / (2 * lost)
        scores += lengths * (1 - 1 / lost) / 2 - np.float32(len(columns) * np.log(lost) / 2)
        return scores

    def guesses(self, name: str, people: Ints, rows: Ints) -> Bools:
        """Whether each row's cell is right about its person, for those who have a value."""
        if name in self._measured:
            true, shown = self._measured[name].true[people], self._measured[name].shown[rows]
            near: Bools = (np.abs(true - shown) <= _NEAR)[~np.isnan(true)]
            return near
        column = self._labelled[name]
        ranks = column.ranks[people]
        exact: Bools = (column.first[rows] == ranks) & (column.beyond[rows] == ranks + 1)
        return exact


def _percentiles(numbers: Floats, population: Floats) -> Floats:
    ordered = np.sort(population[~np.isnan(population)])
    ranks = np.searchsorted(ordered, numbers) + np.searchsorted(ordered, numbers, "right")
    return np.where(np.isnan(numbers), np.nan, (ranks + 1) / (2 * len(ordered) + 2))
