"""From noisy estimates to values worth using: each is shrunk by as much as its noise warrants."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trustveil.arrays.rows import Floats
from trustveil.recommend.model.totals import Estimate, Totals, spread

_EFFECT_VARIANCE = 0.12**2
"""Of items about the popularity trend, on the unit scale."""
_SAMPLING_VARIANCE = 0.005
"""What raters' disagreement adds to an effect, at one unit of summed popularity."""
_PREFERENCE_PRIOR = 0.3
_RESIDUAL_PRIOR = 1.2
"""How far a user's ratings are expected to vary along each kind of feature."""
_RATING_FEATURES = 16
_NOISE_WEIGHT = 0.6
"""Under 1, as the factors are shrunk once more when a user is fitted to them."""


@dataclass(frozen=True, eq=False)
class Denoised:
    """Each value is worked out when it is first needed, as a round needs only some."""

    totals: Totals

    @cached_property
    def popularity_noise(self) -> Floats:
        precision = self.totals.popularity.precision.astype(np.float64)
        return 1 / np.sqrt(np.where(precision > 0, precision, precision.max()))

    @cached_property
    def popularity(self) -> Floats:
        """Always positive, and the raw estimate wherever that stands clear of its noise."""
        raw = self.totals.popularity.values[:, 0]
        popularity: Floats = (raw + np.hypot(raw, self.popularity_noise)) / 2
        return popularity

    @cached_property
    def log_popularity(self) -> Floats:
        """Centred on the typical rated item, and flat where noise hides the differences."""
        logs = np.log(self.popularity + 2 * np.median(self.popularity_noise))
        return _centred(logs, self.popularity)

    def weights(self, power: float, floor: float) -> Floats:
        """Item weights that favour rarer items, down to `floor` deviations of the counts' noise.

        Popular items have signal to spare, and those lost in noise would only waste a user's norm.
        """
        popularity = self.popularity
        fiftieth = np.sort(popularity)[-50:][0]
        clear = popularity / (popularity + floor * self.popularity_noise)
        weights = (popularity + fiftieth / 10) ** -power * clear
        typical: float = np.sqrt(np.average(weights**2, weights=popularity))
        return np.asarray(weights / typical)

    @cached_property
    def item_weights(self) -> Floats:
        return self.weights(power=0.25, floor=3)

    @cached_property
    def effects(self) -> Floats:
        """Item effects, shrunk towards a line in log popularity."""
        raw, precision = self.totals.effects.values[:, 0], self.totals.effects.precision
        variance = _EFFECT_VARIANCE + _SAMPLING_VARIANCE / (
            self.popularity * max(self.totals.raters, 1)
        )
        reliability = precision / (1 + precision * variance)
        line = np.column_stack((np.ones(len(raw)), self.log_popularity))
        weighted = line.T * reliability
        trend = line @ np.linalg.solve(
            weighted @ line + np.eye(2) / _EFFECT_VARIANCE, weighted @ raw
        )
        return _centred(trend + (raw - trend) * reliability * _EFFECT_VARIANCE, self.popularity)

    @cached_property
    def preference_factors(self) -> Floats:
        return _shrunk_factors(self.totals.preference_factors, self.popularity)

    @cached_property
    def rating_features(self) -> Floats:
        """The main axes along which items differ in who chooses them and who rates them highly."""
        items = self.totals.preference_factors.known
        popularity, noise = self.popularity[items], self.popularity_noise[items]
        chosen = _centred(
            self.preference_factors[items] / np.sqrt(popularity + noise)[:, None], popularity
        )
        size = np.sqrt(np.average((chosen**2).sum(axis=1), weights=popularity))
        residuals = _shrunk_factors(self.totals.residual_factors, np.ones(self.totals.item_count))
        rated = _centred(residuals[items], popularity)
        features = np.hstack(
            (chosen * (_PREFERENCE_PRIOR / max(size, 1e-9)), rated * _RESIDUAL_PRIOR)
        )
        axes = np.linalg.eigh((features.T * popularity) @ features).eigenvectors
        return spread(features @ axes[:, ::-1][:, :_RATING_FEATURES], items, self.totals.item_count)


def _centred(values: Floats, weights: Floats) -> Floats:
    centred: Floats = values - weights @ values / weights.sum()
    return centred


def _shrunk_factors(estimate: Estimate, size: Floats) -> Floats:
    """The Wiener filter, on principal axes, for values whose variance goes with `size`."""
    known = estimate.known
    if not len(known):
        return estimate.values
    root = np.sqrt(estimate.precision[known].astype(np.float64))[:, None]
    scores = estimate.values[known] * root  # Their noise has variance 1.
    signal = size[known, None] * root**2
    signal /= signal.mean()
    weight = signal / (signal + 1 / max(float((scores**2).mean()) - 1, 0.05))
    scores = scores @ np.linalg.eigh((scores * weight).T @ scores).eigenvectors
    strengths = np.maximum(((scores**2 - 1) * weight).sum(axis=0) / (signal * weight).sum(), 0)
    variances = signal * strengths
    return spread(scores / root * variances / (variances + _NOISE_WEIGHT), known, len(size))
