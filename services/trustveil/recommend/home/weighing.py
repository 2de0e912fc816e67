"""Fits the blend so that hidden items come first, and drops the signals that do not help.

The fit is a conditional logit over each trial's candidates, with a Gaussian prior at the signals'
usual weights. A peer with few users therefore stays near those, and a larger one follows its data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.recommend.answers import NO_ITEM
from trustveil.recommend.home.blend import Blend
from trustveil.recommend.home.candidates import Candidates
from trustveil.recommend.home.holdout import Holdout
from trustveil.recommend.home.signals import Signal, Source

_WEIGHT_PRECISION, _PRODUCT_PRECISION = 6.0, 6.0
_FLOOR = 0.3
_DEVIATIONS_TO_STAY = 2.0
_MOST_STEPS = 12
_CLOSE_ENOUGH = 0.5
"""Newton's method stops when its next step would gain less log-likelihood than this."""


def weigh(
    signals: Sequence[Signal], candidates: Candidates, holdout: Holdout
) -> tuple[Bools, Blend]:
    """Which signals stay, and the blend of those."""
    floors = (_FLOOR * np.median(candidates.peaks, axis=1)).astype(np.float32)
    start = replace(Blend.unweighed(signals), floors=floors)
    choices = _Choices.of(start, candidates, holdout)
    kept, weights = _helpful(signals, choices)
    terms = choices.terms[np.append(kept, True)]
    first, second = (side[:-1] for side in np.triu_indices(len(terms)))
    design = np.vstack((2 * terms[:-1], *(terms[at] * terms[at:] for at in range(len(terms) - 1))))
    zeros, count = np.zeros(len(first)), len(weights)
    precision = np.append(np.full(count, _WEIGHT_PRECISION), zeros + _PRODUCT_PRECISION)
    prior = np.append(start.priors[kept], zeros)
    fitted, _ = choices.fit(design, prior, precision, np.append(weights, zeros))
    products = np.zeros((count + 1, count + 1), np.float32)
    products[first, second] = fitted[count:]
    return kept, Blend(
        start.priors[kept], floors[kept], fitted[:count].astype(np.float32), products
    )


def _helpful(signals: Sequence[Signal], choices: "_Choices") -> tuple[Bools, Floats]:
    """Drop, worst first, each outside signal whose weight the trials have pulled to about zero."""
    priors = np.array([signal.prior for signal in signals])
    outside = np.array([signal.source is not Source.OWN_USERS for signal in signals])
    kept, weights = np.ones(len(signals), bool), priors.copy()
    while True:
        precision = np.full(kept.sum(), _WEIGHT_PRECISION)
        design = 2 * choices.terms[:-1][kept]
        weights[kept], errors = choices.fit(design, priors[kept], precision, weights[kept])
        needed = np.minimum(_DEVIATIONS_TO_STAY * errors, priors[kept] / 2)
        margins = np.where(outside[kept], (weights[kept] - needed) / errors, np.inf)
        if margins.min() >= 0 or kept.sum() == 1:
            return kept, weights[kept]
        kept[np.flatnonzero(kept)[margins.argmin()]] = False


@dataclass(frozen=True, eq=False)
class _Choices:
    """The candidates of all trials that found a hidden item, laid end to end."""

    terms: Floats
    chosen: Floats
    """How much each candidate counts as its trial's choice."""
    sizes: Ints

    @classmethod
    def of(cls, blend: Blend, candidates: Candidates, holdout: Holdout) -> Self:
        # A user counts by the root of their history's length, however much of it is hidden.
        hidden = holdout.hidden.sizes
        say = np.sqrt((hidden + candidates.sizes) / 5) / hidden
        chosen = holdout.gains(candidates.items) ** 2 * say[:, None]
        real = (candidates.items != NO_ITEM) & chosen.any(axis=1, keepdims=True)
        sizes = real.sum(axis=1)
        terms = blend.terms_of(candidates)
        terms = terms.reshape(len(terms), -1).compress(real.ravel(), axis=1)
        return cls(terms, chosen[real].astype(np.float32), sizes[sizes > 0])

    def fit(
        self, design: Floats, prior: Floats, precision: Floats, start: Floats
    ) -> tuple[Floats, Floats]:
        """The most probable weights for the rows of `design`, and their standard errors."""
        if not len(self.sizes):
            return prior, precision**-0.5
        starts, weights = np.cumsum(self.sizes) - self.sizes, start
        totals = np.add.reduceat(self.chosen, starts)
        for _ in range(_MOST_STEPS):
            logits = weights.astype(np.float32) @ design
            odds = np.exp(logits - np.repeat(np.maximum.reduceat(logits, starts), self.sizes))
            expected = odds * np.repeat(totals / np.add.reduceat(odds, starts), self.sizes)
            slope = design @ (self.chosen - expected) + precision * (prior - weights)
            weighted = design * expected
            means = np.add.reduceat(weighted, starts, axis=1)
            curvature = weighted @ design.T - (means / totals) @ means.T + np.diag(precision)
            covariance = np.linalg.inv(curvature)
            step = covariance @ slope
            weights = weights + step / max(1, np.abs(step).max())
            if step @ slope / 2 < _CLOSE_ENOUGH:
                break
        return weights, np.sqrt(np.abs(covariance.diagonal()))
