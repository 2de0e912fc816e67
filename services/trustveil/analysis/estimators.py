"""Regressions and shares from unbiased moments, with each row's influence on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from trustveil.analysis.cells import NoValidAnswer
from trustveil.analysis.moments import Moments
from trustveil.tables.resolution import Doubles

_MOST_MIXED = 7
_MOST_STEPS = 60
_WORST_RELATIVE_ERROR = 1 / 3
"""Of the predictors' variance in any direction. Past it, dividing by that variance is unsafe."""


@dataclass(frozen=True, eq=False)
class Fit:
    estimates: Doubles
    influences: Doubles
    """For each row and term. A term's error is about the sum of its column."""
    response: Callable[[Doubles], Doubles]
    """How the estimates move when a small matrix is added to the total moments."""


def linear(moments: Moments, outcome: int, predictors: NDArray[np.intp]) -> Fit:
    inverse = _inverse(moments, predictors)
    slopes = inverse @ moments.total[predictors, outcome]
    residual = np.eye(len(moments.total))[outcome]
    residual[predictors] = -slopes
    influences = moments.times(residual)[:, predictors] @ inverse
    return Fit(slopes, influences, lambda error: inverse @ error[predictors] @ residual)


def shares(moments: Moments, first: NDArray[np.intp], second: NDArray[np.intp]) -> Fit:
    """Of each pair of groups, with the second running fastest."""
    rows, cells = moments.total[0, 0], np.ix_(first, second)
    estimates = moments.total[cells].ravel() / rows
    units = np.eye(len(moments.total))[second]
    products = np.stack([moments.times(unit)[:, first] for unit in units], axis=2)
    influences = products.reshape(len(products), -1) - np.outer(moments.weights, estimates)
    return Fit(estimates, influences / rows, lambda error: error[cells].ravel() / rows)


def logistic(moments: Moments, outcome: int, predictors: NDArray[np.intp]) -> Fit:
    """The first predictor is the constant.

    A logistic fit depends on the outcome only through its products with the predictors, which the
    linear fit reproduces. So the logistic curve is fitted to the corrected line, on example rows.
    """
    if len(moments.mixed_among(predictors)) > _MOST_MIXED:
        raise NoValidAnswer(
            f"a logistic regression can correct at most {_MOST_MIXED} predictors that were "
            "replaced or have empty cells; leave some out"
        )
    line, rows = linear(moments, outcome, predictors), moments.total[0, 0]
    rate = moments.total[0, outcome] / rows
    error = np.linalg.norm(moments.weights * (moments.means[:, outcome] - rate)) / rows
    if min(rate, 1 - rate) <= 4 * error:
        raise NoValidAnswer("the outcome is too rare, or too common, to show above the noise")
    seen = sum((table.T * weights) @ table for table, weights in moments.examples(predictors))
    slopes = logit(rate) * np.eye(len(predictors))[0]
    for _ in range(_MOST_STEPS):
        scores, curvature = np.zeros(line.influences.shape), np.zeros((len(slopes), len(slopes)))
        for table, weights in moments.examples(predictors):
            chances = expit(table @ slopes)
            scores += table * (weights * (table @ line.estimates - chances))[:, None]
            curvature += (table.T * (weights * chances * (1 - chances))) @ table
        if (root := _whitening(curvature)) is None:
            break
        inverse = root @ root.T
        step = inverse @ scores.sum(axis=0)
        change = np.sqrt(abs(step @ seen @ step) / rows)
        if change < 1e-7:
            return _through(line, slopes, inverse @ seen, scores @ inverse)
        slopes = slopes + step / max(change, 1)
    raise NoValidAnswer(
        "the logistic regression does not converge: some predictor separates the outcomes, or has "
        "too few rows with one of them to show above the noise"
    )


def _through(line: Fit, estimates: Doubles, derivative: Doubles, direct: Doubles) -> Fit:
    """A fit that each row moves `direct`ly, and also by moving the `line`."""
    influences = direct + line.influences @ derivative.T
    return Fit(estimates, influences, lambda error: derivative @ line.response(error))


def _inverse(moments: Moments, predictors: NDArray[np.intp]) -> Doubles:
    """Of the predictors' moments, provided that those are well enough known to divide by."""
    root = _whitening(moments.total[np.ix_(predictors, predictors)])
    if root is not None:
        directions = root.T @ np.eye(len(moments.total))[predictors]
        errors = [np.linalg.norm(moments.times(way) @ way) for way in directions]
        if max(errors) <= _WORST_RELATIVE_ERROR:
            return root @ root.T
    raise NoValidAnswer(
        "the predictors cannot be told apart: once the noise is allowed for, one is nearly "
        "constant, follows from the others, or varies in only a few rows; leave it out"
    )


def _whitening(matrix: Doubles) -> Doubles | None:
    """A matrix R with R R' the inverse of this one, or None if it is not positive definite."""
    if not np.isfinite(matrix).all() or (np.diag(matrix) <= 0).any():
        return None
    units = np.sqrt(np.diag(matrix))
    sizes, axes = np.linalg.eigh(matrix / np.outer(units, units))
    return axes / np.sqrt(sizes) / units[:, None] if sizes[0] > 1e-12 else None
