"""The last step, taken at home: each user is fitted to the public model from their own history."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints, Rows, Scale
from trustveil.arrays.sparse import matrix_of, resized
from trustveil.recommend.answers import (
    Predictions,
    Profiles,
    Provenance,
    RankingRequest,
    Rankings,
    best_allowed,
)
from trustveil.recommend.model.denoise import Denoised
from trustveil.recommend.model.queries import on_unit_scale, preference_weights
from trustveil.recommend.model.totals import Totals, spread

_BLOCK_CELLS = 1 << 20
_USER_MEAN_PRIOR, _EFFECT_PRIOR, _POPULARITY_PRIOR = 0.6, 2.5, 0.2
"""How much users differ in their mean, and in how they follow item effects and popularity."""
_PROJECTION_RIDGE = 0.05
_POPULARITY_WEIGHT = 120
"""In the ranking, popularity fades as the user's history grows."""
_FADING_ITEMS = 10
_SMALL_ERROR, _USUAL_ERROR = 0.08, 0.2


@dataclass(frozen=True, eq=False)
class ItemModel:
    """A `Recommender` that needs nothing from the network."""

    scale: Scale
    mean: float
    effects: Floats
    features: Floats
    """Items x f. A user's ratings are a ridge regression on these, scaled to a unit prior."""
    raters: Ints
    """About how many ratings the trainings saw of each item; 0 if the noise hides them."""
    trained: Bools
    """Whether the item was in the catalogue during any training."""
    predicts_ratings: bool
    """False if no training saw ratings. A prediction is then the user's own mean."""
    popularity: Floats
    """For each item, the sum of n^-1/2 over the users who met it, n being a history's size."""
    popularity_noise: Floats
    projection: Floats
    """Items x k: what each item in a history adds to the user's factors."""
    item_factors: Floats
    """(k + 1) x items. The last row is popularity."""
    neighbours: Rows
    """Items x items, sparse: what having one item adds to another's score, beyond the factors.

    What they are worth varies widely between data sets, so they are left to be weighed at home.
    """

    @classmethod
    def from_totals(cls, totals: Totals, scale: Scale) -> Self:
        known = Denoised(totals)
        popularity, effects = known.popularity, known.effects
        features = np.full((len(effects), 1), _USER_MEAN_PRIOR, np.float32)
        if totals.raters:
            trends = [_EFFECT_PRIOR * effects, _POPULARITY_PRIOR * known.log_popularity]
            features = np.hstack(
                (features, np.transpose(trends), known.rating_features), dtype=np.float32
            )
        items = totals.preference_factors.known
        weights = known.item_weights[items, None]
        weighted = known.preference_factors[items] * weights
        gram = weighted.T @ weighted
        gram += np.eye(len(gram)) * (_PROJECTION_RIDGE * np.trace(gram) / len(gram) + 1e-12)
        anyone = _POPULARITY_WEIGHT * popularity / popularity.sum()
        clear = np.where(popularity > 2 * known.popularity_noise, popularity, 0)
        return cls(
            scale,
            totals.mean,
            effects.astype(np.float32),
            features,
            np.rint(totals.raters * clear * max(1, clear.sum())).astype(np.int64),
            totals.popularity.precision > 0,
            totals.raters > 0,
            totals.users * popularity,
            totals.users * known.popularity_noise,
            spread(weighted @ np.linalg.inv(gram) * weights, items, totals.item_count),
            np.ascontiguousarray(np.vstack((known.preference_factors.T, anyone), dtype=np.float32)),
            totals.neighbours,
        )

    def predict(self, profiles: Profiles, rows: Ints, items: Ints) -> Predictions:
        if not self.predicts_ratings:
            return own_means(profiles, rows, self.scale, "the network's model has seen no ratings")
        fits = self._fit(on_unit_scale(profiles, self.scale).ratings)
        values = self.mean + self.effects[items]
        step = _BLOCK_CELLS // fits.shape[1]
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            values[part] += np.einsum("ij,ij->i", fits[rows[part]], self.features[items[part]])
        ratings = self.scale.middle + self.scale.width * values.astype(np.float64)
        support = (profiles.ratings.sizes[rows] + self.raters[items]) * self.trained[items]
        return Predictions(ratings.clip(self.scale.low, self.scale.high), support)

    def recommend(self, request: RankingRequest) -> Rankings:
        """By the factors and popularity alone. A peer blends these with its other sources."""
        weights = preference_weights(on_unit_scale(request.profiles, self.scale), self.mean)
        own = matrix_of(resized(weights, len(self.projection))) @ self.projection
        fading = _FADING_ITEMS / (_FADING_ITEMS + weights.sizes)
        user_factors = np.column_stack((own, fading.astype(np.float32)))
        return Rankings(*best_products(user_factors, self.item_factors, request))

    def _fit(self, ratings: Rows) -> Floats:
        """Ridge regression for each user, then once more with their odd ratings counting less."""
        width = self.features.shape[1]
        fits = np.zeros((len(ratings), width), np.float32)
        residuals = ratings.values - self.mean - self.effects[ratings.items]
        for users in _similar_sizes(ratings.sizes, _BLOCK_CELLS // 4 // width, width):
            places = np.arange(ratings.sizes[users[-1]])
            real = places < ratings.sizes[users, None]
            cells = np.where(real, ratings.starts[users, None] + places, 0)
            features, targets = self.features[ratings.items[cells]], residuals[cells, None]
            weights = real[..., None].astype(np.float32)
            errors = targets - features @ _ridge(features, targets, weights)
            weights *= _USUAL_ERROR / np.hypot(errors, _SMALL_ERROR)
            fits[users] = _ridge(features, targets, weights)[..., 0]
        return fits


def own_means(profiles: Profiles, rows: Ints, scale: Scale, cause: str) -> Predictions:
    values = profiles.ratings.means(scale.middle)[rows]
    note = f"{cause}, so each prediction is the user's own mean"
    return Predictions(values, np.zeros(len(rows), np.int64), Provenance(notes=(note,)))


def best_products(users: Floats, items: Floats, request: RankingRequest) -> tuple[Ints, Floats]:
    """The best allowed entries in each row of `users @ items`, which is never built whole."""
    step = max(1, _BLOCK_CELLS // items.shape[1])
    if len(users) <= step:
        return best_allowed(users @ items, request)
    blocks = np.split(np.arange(len(users)), range(step, len(users), step))
    best = [best_allowed(users[block] @ items, request.take(block)) for block in blocks]
    return np.vstack([found for found, _ in best]), np.vstack([scores for _, scores in best])


def _ridge(features: Floats, targets: Floats, weights: Floats) -> Floats:
    weighted = (features * weights).mT
    prior = np.eye(features.shape[2], dtype=np.float32)
    return np.linalg.solve(weighted @ features + prior, weighted @ targets)


def _similar_sizes(sizes: Ints, cells: int, least: int) -> Iterator[Ints]:
    """Blocks of non-empty rows, shortest first, that fit in `cells` when padded to one size."""
    order = np.argsort(sizes)[np.count_nonzero(sizes == 0) :]
    while len(order):
        longest = np.maximum(sizes[order[: cells // least]], least)
        count = max(1, np.count_nonzero(longest * np.arange(1, len(longest) + 1) <= cells))
        yield order[:count]
        order = order[count:]
