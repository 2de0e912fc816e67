"""The last step, taken at home: each user is fitted to the public model from their true ratings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints, Rows, Scale
from trustveil.arrays.sparse import matrix_of
from trustveil.recommend.answers import (
    NO_ITEM,
    Predictions,
    Profiles,
    RankingRequest,
    Rankings,
    best_allowed,
)
from trustveil.recommend.model.denoise import Denoised
from trustveil.recommend.model.queries import likings, on_unit_scale
from trustveil.recommend.model.totals import Totals, spread

_BLOCK_CELLS = 1 << 20
_LEVEL_PRIOR, _EFFECT_PRIOR, _POPULARITY_PRIOR = 0.6, 2.5, 0.2
"""How much users differ in their level, and in how they follow item effects and popularity."""
_TASTE_RIDGE = 0.05
_POPULARITY_WEIGHT = 120
"""In the ranking, popularity fades as the user's own ratings grow in number."""
_FADING_RATINGS = 10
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
    tastes: Floats
    """Items x k: what liking an item says of a user's taste."""
    appeal: Floats
    """(k + 1) x items: how much each taste likes an item, and then how much anyone does."""

    @classmethod
    def from_totals(cls, totals: Totals, scale: Scale) -> Self:
        known = Denoised(totals)
        popularity, effects = known.popularity, known.effects
        level = np.full(len(effects), _LEVEL_PRIOR)
        trends = [level, _EFFECT_PRIOR * effects, _POPULARITY_PRIOR * known.log_popularity]
        items = totals.likings.known
        weights = known.liking_weights[items, None]
        weighted = known.likings[items] * weights
        gram = weighted.T @ weighted
        gram += np.eye(len(gram)) * (_TASTE_RIDGE * np.trace(gram) / len(gram) + 1e-12)
        anyone = _POPULARITY_WEIGHT * popularity / popularity.sum()
        clear = np.where(popularity > 2 * known.popularity_noise, popularity, 0)
        return cls(
            scale,
            totals.mean,
            effects.astype(np.float32),
            np.hstack((np.column_stack(trends), known.taste_features), dtype=np.float32),
            np.rint(totals.users * clear * max(1, clear.sum())).astype(np.int64),
            totals.popularity.precision > 0,
            spread(weighted @ np.linalg.inv(gram) * weights, items, totals.item_count),
            np.ascontiguousarray(np.vstack((known.likings.T, anyone), dtype=np.float32)),
        )

    def predict(self, profiles: Profiles, rows: Ints, items: Ints) -> Predictions:
        fits = self._fit(on_unit_scale(profiles.ratings, self.scale))
        values = self.mean + self.effects[items]
        step = _BLOCK_CELLS // fits.shape[1]
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            values[part] += np.einsum("ij,ij->i", fits[rows[part]], self.features[items[part]])
        ratings = self.scale.middle + self.scale.width * values.astype(np.float64)
        support = (profiles.ratings.sizes[rows] + self.raters[items]) * self.trained[items]
        return Predictions(ratings.clip(self.scale.low, self.scale.high), support)

    def recommend(self, request: RankingRequest) -> Rankings:
        ratings, reasons = request.profiles.ratings, request.reasons
        liked = ratings.with_values(likings(on_unit_scale(ratings, self.scale), self.mean))
        fading = _FADING_RATINGS / (_FADING_RATINGS + ratings.sizes)
        # The catalogue may have grown since the ratings were read.
        own = matrix_of(liked) @ self.tastes[: ratings.item_count]
        tastes = np.column_stack((own, fading))
        items, scores = best_products(tastes.astype(np.float32), self.appeal, request)
        named = self._reasons(liked, items, reasons) if reasons else None
        return Rankings(items, scores, reasons=named)

    def _reasons(self, liked: Rows, items: Ints, count: int) -> Ints:
        """A score is a sum with one term for each of the user's ratings; these are the largest."""
        reasons = np.full((*items.shape, count), NO_ITEM, np.int32)
        for user, offered in enumerate(items):
            own, strengths = liked.row(user)
            terms = (self.tastes[own] * strengths[:, None] @ self.appeal[:-1, offered]).T
            best = np.argsort(-terms, axis=1, kind="stable")[:, :count]
            helped = (np.take_along_axis(terms, best, 1) > 0) & (offered != NO_ITEM)[:, None]
            reasons[user, :, : best.shape[1]] = np.where(helped, own[best], NO_ITEM)
        return reasons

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


def best_products(users: Floats, items: Floats, request: RankingRequest) -> tuple[Ints, Floats]:
    """The best unrated entries in each row of `users @ items`, which is never built whole."""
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
