"""Recommenders that know nothing of taste, which an engine has to beat."""

from dataclasses import dataclass, replace

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows, Scale
from trustveil.privacy.zscores import zscores
from trustveil.recommend.answers import (
    Predictions,
    Profiles,
    RankingRequest,
    Rankings,
    best_allowed,
)


@dataclass(frozen=True)
class Baseline:
    """Predicts an item's figure, perhaps on the user's own scale, and ranks by popularity."""

    figures: Floats
    counts: Ints
    scale: Scale
    mean: float
    """Stands in for the mean of a user with no ratings."""
    standardised: bool
    """Whether the figures are z-scores rather than ratings."""

    def predict(self, profiles: Profiles, rows: Ints, items: Ints) -> Predictions:
        values = self.figures[items]
        if self.standardised:
            own = profiles.ratings
            values = own.means(self.mean)[rows] + own.deviations()[rows] * values
        return Predictions(np.clip(values, self.scale.low, self.scale.high), self.counts[items])

    def recommend(self, request: RankingRequest) -> Rankings:
        scores = np.tile(self.counts.astype(np.float32), (len(request.profiles.slots), 1))
        return Rankings(*best_allowed(scores, request))


def item_mean(train: Rows, scale: Scale) -> Baseline:
    """Each item's mean rating."""
    counts, mean = train.item_sizes(), float(train.values.mean())
    means = np.where(counts > 0, train.item_sums(train.values) / np.maximum(counts, 1), mean)
    return Baseline(means, counts, scale, mean, standardised=False)


def item_mean_zscore(train: Rows, scale: Scale, seen: Rows | None = None) -> Baseline:
    """Each item's mean z-score, on the user's own scale; from the disguised rows, if `seen`."""
    plain = item_mean(zscores(train) if seen is None else seen, scale)
    return replace(plain, mean=float(train.values.mean()), standardised=True)


def user_mean(train: Rows, scale: Scale) -> Baseline:
    """The user's own mean rating, whatever the item."""
    mean = float(train.values.mean())
    return Baseline(np.zeros(train.item_count), train.item_sizes(), scale, mean, standardised=True)
