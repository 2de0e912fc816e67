"""The rounds of one training. Every choice here follows from noised totals, never from ratings.

1. A census: are there enough users to be worth their budget, and what is their mean rating?
2. Item counts, which set the item weights of the later rounds.
3. Item effects, in two rounds: the second measures what the first got wrong.
4. Second moments of the most popular items, whose eigenvectors are a first guess at tastes.
5. Likings by taste, for all items: a step of subspace iteration, which reaches the long tail.
6. Opinions by taste: the same step on rating residuals.

The constants here, in `denoise` and in `home` were chosen on MovieLens 1M and samples of it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from trustveil.arrays.rows import Floats, Ints
from trustveil.errors import LimitExceeded, NotReady
from trustveil.recommend.model.denoise import Denoised
from trustveil.recommend.model.queries import MAX_TASTES, Kind, Query
from trustveil.recommend.model.totals import Estimate, Totals, spread

Ask: TypeAlias = Callable[[Query, float], tuple[Floats, float]]
"""Runs a round at the given cost, and returns its total and the deviation of the total's noise."""

ROUNDS = 7
MAX_ITEMS = 200_000
_CENSUS, _COUNTS, _EFFECTS, _PAIRS, _LIKINGS, _OPINIONS = 0.004, 0.07, 0.17, 0.28, 0.406, 0.07
"""The parts of a training's cost."""
_FEWEST_USERS_AT_COST_1 = 120
_MAX_FACTOR_ITEMS = 8_000
_MAX_HEAD_ITEMS = 480
_HEAD_ITEMS_A_TASTE = 14
"""With fewer, a user's tastes would only repeat their own ratings back."""
_TYPICAL_RESIDUAL = 0.24


class TooFewUsers(NotReady):
    """The census found that the noise would drown what these users have to say."""

    def __init__(self, users: float, needed: float) -> None:
        super().__init__(
            f"about {max(0, round(users))} users (counted with noise) can take part, "
            f"and a training at this epsilon needs {round(needed)}"
        )


def train(earlier: Totals, cost: float, ask: Ask) -> Totals:
    """Spend `cost` on the users who take part, and merge what is learned with `earlier`."""
    if earlier.item_count > MAX_ITEMS:
        raise LimitExceeded(
            f"the model engine takes up to {MAX_ITEMS:,} items, "
            f"and the catalogue has {earlier.item_count:,}"
        )
    cost *= 1 - 1e-9  # So that rounding cannot take the sum of the parts past the whole.
    ones = np.ones(earlier.item_count)
    census, _ = ask(Query(Kind.CENSUS, 0 * ones, ones), _CENSUS * cost)
    users, mean_sum = float(np.sqrt(2) * census[0]), census[1] / np.sqrt(2)
    needed = _FEWEST_USERS_AT_COST_1 / np.sqrt(cost)
    if users < needed:
        raise TooFewUsers(users, needed)
    all_users = earlier.users + users
    mean = float(np.clip((earlier.mean * earlier.users + mean_sum) / all_users, -0.5, 0.5))
    totals = replace(earlier, users=all_users, mean=mean)
    cohort = _Cohort(ask, users, detail=float(np.sqrt(all_users * np.sqrt(cost))))
    totals = cohort.count(totals, _COUNTS * cost)
    for _ in range(2):
        totals = cohort.measure_effects(totals, _EFFECTS / 2 * cost)
    totals = cohort.measure_likings(totals, _PAIRS * cost, _LIKINGS * cost)
    return cohort.measure_opinions(totals, _OPINIONS * cost)


@dataclass(frozen=True)
class _Cohort:
    """The users of one training. Each method asks them something and returns better totals."""

    ask: Ask
    users: float
    detail: float
    """How much structure shows through the noise: 40 for 1,000 users at epsilon 8."""

    def count(self, totals: Totals, cost: float) -> Totals:
        ones = np.ones(totals.item_count)
        counts = self._estimate(Query(Kind.COUNTS, 0 * ones, ones), cost, gains=ones)
        return replace(totals, popularity=totals.popularity.merged(counts))

    def measure_effects(self, totals: Totals, cost: float) -> Totals:
        known = Denoised(totals)
        weights = known.weights(power=0.75, floor=1)
        query = Query(Kind.RESIDUALS, totals.mean + known.effects, weights)
        errors = self._estimate(query, cost, gains=known.popularity * weights / _TYPICAL_RESIDUAL)
        effects = replace(errors, values=errors.values + known.effects[:, None])
        return replace(totals, effects=totals.effects.merged(effects))

    def measure_likings(self, totals: Totals, pairs_cost: float, cost: float) -> Totals:
        known = Denoised(totals)
        items = _most_popular(known, _MAX_FACTOR_ITEMS)
        weights = _only(known.liking_weights, items)
        basis = self._first_tastes(known, pairs_cost)[items]
        query = Query(Kind.LIKINGS, np.full(len(weights), totals.mean), weights, basis)
        likings = totals.likings.merged_up_to_rotation(self._estimate(query, cost, gains=weights))
        return replace(totals, likings=likings)

    def measure_opinions(self, totals: Totals, cost: float) -> Totals:
        known = Denoised(totals)
        items = _most_popular(known, _MAX_FACTOR_ITEMS)
        weights = _only(known.weights(power=0.25, floor=2), items)
        basis = known.taste_features[items, : int(np.clip(self.detail / 10, 2, 12))]
        basis /= np.maximum(np.sqrt(known.popularity[items] @ basis**2), 1e-9)
        query = Query(Kind.RESIDUALS, totals.mean + known.effects, weights, basis)
        opinions = self._estimate(query, cost, gains=known.popularity * weights)
        return replace(totals, opinions=totals.opinions.merged_up_to_rotation(opinions))

    def _first_tastes(self, known: Denoised, cost: float) -> Floats:
        """Items x k: popularity, and the whitened eigenvectors of the popular items' moments."""
        totals = known.totals
        head = _most_popular(known, int(min(5 * self.detail, _MAX_HEAD_ITEMS)))
        weights = _only(known.liking_weights, head)
        typical = (known.popularity * weights)[head, None]
        typical /= np.linalg.norm(typical)
        query = Query(Kind.PAIRS, np.full(len(weights), totals.mean), weights, typical)
        moments = np.zeros((len(head), len(head)))
        moments[~np.tri(len(head), dtype=bool)] = self.ask(query, cost)[0] / np.sqrt(2) / self.users
        # A few new users cannot find the tastes by themselves, so earlier trainings have their say.
        earlier = known.likings[head] * weights[head, None]
        earlier -= typical @ (typical.T @ earlier)
        say = (totals.users / self.users - 1) ** 2 * earlier.shape[1]
        strengths, axes = np.linalg.eigh(moments + moments.T + say * earlier @ earlier.T)
        rank = int(np.clip(len(head) / _HEAD_ITEMS_A_TASTE, 1, MAX_TASTES - 1))
        relative = np.maximum(strengths[-rank:] / max(strengths[-1], 1e-9), 1e-3)
        basis = np.hstack((typical / 4, axes[:, -rank:] * relative**-0.75)) * weights[head, None]
        return spread(basis, head, totals.item_count)

    def _estimate(self, query: Query, cost: float, gains: Floats) -> Estimate:
        """Run a round whose total is, item by item, users x gain x the values sought."""
        total, deviation = self.ask(query, cost)
        gains = self.users * gains[query.items]
        values = total.reshape(len(gains), -1) / gains[:, None]
        return Estimate.at(query.items, values, (gains / deviation) ** 2, len(query.weights))


def _most_popular(known: Denoised, count: int) -> Ints:
    return np.sort(np.argsort(-known.popularity, kind="stable")[:count])


def _only(weights: Floats, items: Ints) -> Floats:
    return spread(weights[items], items, len(weights))
