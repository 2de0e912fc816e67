"""The second stage of a list: one number for each candidate, from all the signals' scores.

Each score is divided by the asker's best scores from that signal, and then compressed like a
logarithm. The blend is a quadratic in these levels and in the length of the history. Its products
can express that text matters where an item is rare, or that two sources must agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.rows import Floats, Ints
from trustveil.recommend.answers import NO_ITEM
from trustveil.recommend.home.candidates import Candidates
from trustveil.recommend.home.signals import Signal

_LINEAR_BELOW = 0.07
_USUAL_LOG_SIZE = 3


@dataclass(frozen=True, eq=False)
class Blend:
    priors: Floats
    floors: Floats
    """Added to each asker's peak, so that a signal with little to say is not blown up."""
    weights: Floats
    products: Floats
    """An upper triangle over the terms of `terms_of`."""

    @classmethod
    def unweighed(cls, signals: Sequence[Signal]) -> Self:
        priors = np.array([signal.prior for signal in signals], np.float32)
        products = np.zeros((len(signals) + 1,) * 2, np.float32)
        return cls(priors, np.zeros_like(priors), priors, products)

    def terms_of(self, candidates: Candidates) -> Floats:
        """(Signals + 1) x askers x candidates, all near zero: the levels, and the size."""
        units = _LINEAR_BELOW * (candidates.peaks + self.floors[:, None]) + 1e-20
        terms = np.empty((len(units) + 1, *candidates.items.shape), np.float32)
        terms[:-1] = (np.arcsinh(np.clip(candidates.scores / units[..., None], -100, 100)) - 1) / 2
        terms[-1] = 0.8 * (np.log(np.maximum(candidates.sizes, 1))[:, None] - _USUAL_LOG_SIZE)
        return terms

    def logits(self, candidates: Candidates) -> Floats:
        """Askers x candidates, and -inf for NO_ITEM."""
        terms = self.terms_of(candidates)
        flat = terms.reshape(len(terms), -1)
        logits = 2 * self.weights @ flat[:-1] + np.einsum("ij,ij->j", self.products @ flat, flat)
        logits = logits.reshape(candidates.items.shape)
        if not candidates.sizes.all():
            # No held-out user has an empty history, so the fit says nothing of strangers.
            strangers = candidates.sizes == 0
            logits[strangers] = np.tensordot(self.priors, terms[:-1, strangers], 1)
        return np.where(candidates.items == NO_ITEM, -np.inf, logits)

    def ordered(self, candidates: Candidates) -> Ints:
        order = np.argsort(-self.logits(candidates), axis=1, kind="stable")
        return np.take_along_axis(candidates.items, order, 1)
