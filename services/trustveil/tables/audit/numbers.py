"""Attackers who reconstruct numeric columns from copies that they have joined row by row.

Each learns from the true values of four fifths of the rows and is scored on the rest. That is more
than a recipient has, and stands in for knowing the population well. Each tries several estimates
and is given the best for every column, so that chance favours the attacker.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trustveil.tables.audit.classes import Codes
from trustveil.tables.audit.fitting import Folds
from trustveil.tables.resolution import Doubles


@dataclass(frozen=True, eq=False)
class Numbers:
    """Columns in two forms, both standardised and with 0 for an empty cell."""

    values: Doubles
    scores: Doubles
    """Normal scores, in which the noise of the rank scale is additive."""
    filled: NDArray[np.bool_]

    @classmethod
    def of(cls, raw: Doubles) -> Self:
        scores = np.array([_normal_scores(column) for column in raw])
        return cls(standardised(raw), standardised(scores), ~np.isnan(raw))


@dataclass(frozen=True)
class Errors:
    """For each column, the mean squared error as a share of its variance."""

    linear: Doubles
    aware: Doubles
    informed: Doubles


def reconstruct(
    truth: Numbers, copies: Sequence[Numbers], folds: Folds, context: Sequence[Codes] = ()
) -> Errors:
    """`context` is the other released columns, which only the informed attacker reads."""
    values, scores = [copy.values for copy in copies], [copy.scores for copy in copies]
    linear = _linear(truth, values, truth.values, folds)
    by_rank = _linear(truth, scores, truth.scores, folds)
    bent = [folds.monotone(index, truth.values, truth.filled) for index in (linear, by_rank)]
    # Once a spiky column is read, so is its noise, and with it part of its neighbours' noise.
    combined = _linear(truth, [*bent, linear], truth.values, folds)
    aware = _best(truth.values, [linear, *bent, combined])
    informed = aware
    if context:
        missed = truth.values - aware
        hints = [folds.by_value(codes, missed) * truth.filled for codes in context]
        means = [folds.by_value(codes, truth.values) * truth.filled for codes in context]
        tries = [folds.linear_each([aware, *extra], truth.values) for extra in (hints, means)]
        informed = _best(truth.values, [aware, *tries])
    return Errors(*(_errors(truth.values, estimate) for estimate in (linear, aware, informed)))


def linear_errors(truth: Numbers, copies: Sequence[Numbers], folds: Folds) -> Doubles:
    """The linear attacker alone, who takes a fraction of the time."""
    values = [copy.values for copy in copies]
    return _errors(truth.values, _linear(truth, values, truth.values, folds))


def doubles(table: pa.Table, names: Sequence[str]) -> Doubles:
    """One column in each row, with NaN for an empty cell."""
    return np.array([table[name].to_numpy() for name in names], np.float64)


def standardised(raw: Doubles) -> Doubles:
    """An empty cell becomes 0, as does every cell of a constant column."""
    standard = np.zeros(raw.shape)
    for column, result in zip(raw, standard, strict=True):
        filled = ~np.isnan(column)
        known = column[filled]
        if len(known) and known.min() < known.max():
            result[filled] = (known - known.mean()) / known.std()
    return standard


def _normal_scores(column: Doubles) -> Doubles:
    from trustveil.tables.rank_scale import normal_scores

    filled, scores = ~np.isnan(column), column.copy()
    if len(known := column[filled]):
        scores[filled] = normal_scores(known, np.sort(known), np.full(len(known), 0.5, np.float32))
    return scores


def _linear(truth: Numbers, features: Sequence[Doubles], targets: Doubles, folds: Folds) -> Doubles:
    """All the columns together overfit a small table, so each is also estimated from itself."""
    together = folds.linear(np.vstack(features), targets) * truth.filled
    alone = [folds.linear_each(features, targets), folds.linear_each(features[:1], targets)]
    return _best(targets, [together, *alone, np.zeros_like(targets)])


def _best(targets: Doubles, estimates: Sequence[Doubles]) -> Doubles:
    winners = np.argmin([_errors(targets, estimate) for estimate in estimates], axis=0)
    return np.array([estimates[winner][at] for at, winner in enumerate(winners)])


def _errors(targets: Doubles, estimates: Doubles) -> Doubles:
    missed = estimates - targets
    errors: Doubles = np.einsum("ij,ij->i", missed, missed) / np.einsum(
        "ij,ij->i", targets, targets
    )
    return errors
