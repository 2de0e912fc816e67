"""The rounds of one training. Every choice here follows from noised totals, never from a history.

1. A head count: are there enough users to be worth their budget, and do they give ratings?
2. Item counts, which set the item weights of the later rounds.
3. With ratings: item effects, in two rounds. The second measures what the first got wrong.
4. Second moments of the most popular items, whose eigenvectors are a first guess at the factors.
   What those leave unexplained gives the items' neighbours.
5. Preference factors for many more items: a step of subspace iteration.
6. With ratings: residual factors, by the same step on the rating residuals.

The constants here, in `denoise` and in `item_model` were chosen on MovieLens 1M and samples of it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.errors import NotReady
from trustveil.recommend.model.denoise import Denoised
from trustveil.recommend.model.neighbours import merged_neighbours, neighbour_weights
from trustveil.recommend.model.queries import HEAD_COUNT_SIZE, MAX_FACTORS, ItemQuery, Statistic
from trustveil.recommend.model.totals import Estimate, Totals, spread

RunRound: TypeAlias = Callable[[ItemQuery, float], tuple[Floats, float]]
"""Runs a round at the given mu^2, and returns its total and the deviation of the total's noise."""


class _Split(NamedTuple):
    """The parts of a training's budget that the rounds after the head count get."""

    counts: float
    effects: float
    moments: float
    preferences: float
    residuals: float


MOST_ROUNDS = 7
HEAD_COUNT_PART = 0.004
_WITH_RATINGS = _Split(0.07, 0.17, 0.28, 0.406, 0.07)
_EVENTS_ONLY = _Split(0.1, 0, 0.36, 0.536, 0)
_FEWEST_USERS_AT_MU_1 = 120
_MAX_EFFECT_ITEMS = 100_000
_MAX_FACTOR_ITEMS = 8_000
_MAX_HEAD_ITEMS = 480
_HEAD_ITEMS_A_FACTOR = 14
"""With fewer, a user's factors would only repeat their own history back."""
_TYPICAL_RESIDUAL = 0.24


class TooFewUsers(NotReady):
    """The head count found that the noise would drown what these users have to say."""

    def __init__(self, users: float, needed: float) -> None:
        super().__init__(
            f"about {max(0, round(users))} users (counted with noise) can take part, "
            f"and this training needs {round(needed)}"
        )


def fewest_users(mu_squared: float) -> float:
    """Below this many users, a training's totals would be mostly noise."""
    return float(_FEWEST_USERS_AT_MU_1 / np.sqrt(mu_squared))


def train(earlier: Totals, mu_squared: float, run: RunRound, needed_users: float = 0) -> Totals:
    """Spend `mu_squared` on the users who take part, and merge what is learned with `earlier`."""
    budget = mu_squared * (1 - 1e-9)  # So that rounding cannot take the parts past the whole.
    cohort, mean_sum = _head_count(earlier, budget, run)
    if cohort.users < (needed := max(needed_users, fewest_users(budget))):
        raise TooFewUsers(cohort.users, needed)
    totals = replace(earlier, users=earlier.users + cohort.users)
    if cohort.raters:
        raters = earlier.raters + cohort.raters
        mean = np.clip((earlier.mean * earlier.raters + mean_sum) / raters, -0.5, 0.5)
        totals = replace(totals, raters=raters, mean=float(mean))
    split = _WITH_RATINGS if cohort.raters else _EVENTS_ONLY
    totals = cohort.count_items(totals, split.counts * budget)
    for _ in range(2 if cohort.raters else 0):
        totals = cohort.measure_effects(totals, split.effects / 2 * budget)
    totals = cohort.measure_preferences(totals, split.moments * budget, split.preferences * budget)
    return cohort.measure_residuals(totals, split.residuals * budget) if cohort.raters else totals


def _head_count(earlier: Totals, budget: float, run: RunRound) -> tuple["_Cohort", float]:
    """The users of this training, and the sum of their mean ratings."""
    ones = np.ones(earlier.item_count)
    total, deviation = run(
        ItemQuery(Statistic.HEAD_COUNT, 0 * ones, ones), HEAD_COUNT_PART * budget
    )
    users, raters, twice_mean_sum = (np.sqrt(HEAD_COUNT_SIZE) * total).tolist()
    if raters < min(fewest_users(budget), users / 2):
        raters = 0.0
    elif users - raters < 3 * deviation * np.sqrt(2 * HEAD_COUNT_SIZE):
        users = raters = (users + raters) / 2  # Everyone rates, so these are two counts of one.
    detail = np.sqrt(max(0, earlier.users + users) * np.sqrt(budget))
    return _Cohort(run, users, raters, float(detail)), twice_mean_sum / 2


@dataclass(frozen=True)
class _Cohort:
    """The users of one training. Each method asks them something and returns better totals."""

    run: RunRound
    users: float
    raters: float
    detail: float
    """How much structure shows through the noise: 40 for 1,000 users at epsilon 8."""

    def count_items(self, totals: Totals, budget: float) -> Totals:
        ones = np.ones(totals.item_count)
        query = ItemQuery(Statistic.ITEM_COUNTS, 0 * ones, ones)
        counts = self._estimate(query, budget, gains=self.users * ones)
        return replace(totals, popularity=totals.popularity.merged(counts))

    def measure_effects(self, totals: Totals, budget: float) -> Totals:
        known = Denoised(totals)
        weights = _only(known.weights(power=0.75, floor=1), _most_popular(known, _MAX_EFFECT_ITEMS))
        query = ItemQuery(Statistic.RESIDUALS, totals.mean + known.effects, weights)
        gains = self.raters * known.popularity * weights / _TYPICAL_RESIDUAL
        errors = self._estimate(query, budget, gains)
        effects = totals.effects.merged(
            replace(errors, values=errors.values + known.effects[:, None])
        )
        return replace(totals, effects=effects.only(query.items))

    def measure_preferences(self, totals: Totals, moments_budget: float, budget: float) -> Totals:
        known = Denoised(totals)
        items = _most_popular(known, _MAX_FACTOR_ITEMS)
        weights = _only(known.item_weights, items)
        basis, neighbours = self._measure_moments(known, moments_budget)
        query = ItemQuery(
            Statistic.PREFERENCES, np.full(len(weights), totals.mean), weights, basis[items]
        )
        factors = self._estimate(query, budget, gains=self.users * weights)
        merged = totals.preference_factors.merged_up_to_rotation(factors)
        return replace(totals, preference_factors=merged, neighbours=neighbours)

    def measure_residuals(self, totals: Totals, budget: float) -> Totals:
        known = Denoised(totals)
        items = _most_popular(known, _MAX_FACTOR_ITEMS)
        weights = _only(known.weights(power=0.25, floor=2), items)
        basis = known.rating_features[items, : int(np.clip(self.detail / 10, 2, 12))]
        basis /= np.maximum(np.sqrt(known.popularity[items] @ basis**2), 1e-9)
        query = ItemQuery(Statistic.RESIDUALS, totals.mean + known.effects, weights, basis)
        factors = self._estimate(query, budget, gains=self.raters * known.popularity * weights)
        merged = totals.residual_factors.merged_up_to_rotation(factors)
        return replace(totals, residual_factors=merged)

    def _measure_moments(self, known: Denoised, budget: float) -> tuple[Floats, Rows]:
        """From the popular items' second moments: a first basis, items x k, and the neighbours."""
        totals = known.totals
        head = _most_popular(known, int(min(5 * self.detail, _MAX_HEAD_ITEMS)))
        weights = _only(known.item_weights, head)
        typical = (known.popularity * weights)[head, None]
        typical /= np.linalg.norm(typical)
        query = ItemQuery(
            Statistic.SECOND_MOMENTS, np.full(len(weights), totals.mean), weights, typical
        )
        total, deviation = self.run(query, budget)
        moments = np.zeros((len(head), len(head)))
        moments[~np.tri(len(head), dtype=bool)] = total
        moments = moments + moments.T
        # A few new users cannot find the structure by themselves, so earlier trainings count too.
        earlier_weight = (totals.users / self.users - 1) ** 2
        new = neighbour_weights(moments / deviation, weights[head])
        neighbours = merged_neighbours(totals.neighbours, head, new, 1 / (1 + earlier_weight))
        earlier = known.preference_factors[head] * weights[head, None]
        earlier -= typical @ (typical.T @ earlier)
        moments /= np.sqrt(2) * self.users
        moments += earlier_weight * earlier.shape[1] * earlier @ earlier.T
        basis = np.hstack((typical / 4, _whitened_axes(moments))) * weights[head, None]
        return spread(basis, head, totals.item_count), neighbours

    def _estimate(self, query: ItemQuery, budget: float, gains: Floats) -> Estimate:
        """Run a round whose total is, item by item, the gain times the values sought."""
        total, deviation = self.run(query, budget)
        gains = gains[query.items]
        values = total.reshape(len(gains), -1) / gains[:, None]
        return Estimate.at(query.items, values, (gains / deviation) ** 2, len(query.weights))


def _whitened_axes(moments: Floats) -> Floats:
    strengths, axes = np.linalg.eigh(moments)
    rank = int(np.clip(len(moments) / _HEAD_ITEMS_A_FACTOR, 1, MAX_FACTORS - 1))
    relative = np.maximum(strengths[-rank:] / max(strengths[-1], 1e-9), 1e-3)
    whitened: Floats = axes[:, -rank:] * relative**-0.75
    return whitened


def _most_popular(known: Denoised, count: int) -> Ints:
    return np.sort(np.argsort(-known.popularity, kind="stable")[:count])


def _only(weights: Floats, items: Ints) -> Floats:
    return spread(weights[items], items, len(weights))
