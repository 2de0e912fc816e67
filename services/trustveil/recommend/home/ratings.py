"""Rating predictions: the peer's own matrix factorisation, weighed against the network's model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from trustveil.arrays.lookup import positions
from trustveil.arrays.rows import Floats, Ints, Rows, Scale
from trustveil.arrays.sparse import matrix_of, resized, with_rows
from trustveil.recommend.answers import Predictions, Profiles
from trustveil.recommend.home.algebra import ItemVectors
from trustveil.recommend.home.holdout import Holdout
from trustveil.recommend.home.preferences import Preferences
from trustveil.recommend.model.item_model import ItemModel

FEWEST_RATERS = 10
"""Predictions are numbers and not ranks, so an item with fewer raters is not learned at all."""
_MANY_RATERS = 40
_RANK, _SWEEPS = 6, 7
_BIAS_RIDGE, _FACTOR_RIDGE = 4.0, 1.5
_TRIALS = 400
_PRIOR_SHARES, _PRIOR_STRENGTH = np.array([0.7, 0.3]), 1.0
_SMALL_ERROR = 0.1


@dataclass(frozen=True, eq=False)
class _Factors:
    """On a scale of width 1, a rating is the user's bias, the item's mean and a dot product."""

    item_means: Floats
    features: Floats
    """Items x (1 + rank). The first is 1, to carry the user's bias."""

    @classmethod
    def refined(cls, ratings: Rows, start: Self | None, sweeps: int) -> Self:
        """By alternating least squares."""
        by_item = matrix_of(ratings.with_values(ratings.values + 1)).T.tocsr()
        raters = Rows(by_item.indptr, by_item.indices, by_item.data - 1, len(ratings))
        items = np.flatnonzero(raters.sizes >= FEWEST_RATERS)
        raters, mean = raters.take(items), float(ratings.values.mean())
        if start is None:
            draws = np.random.default_rng(0).normal(0, 0.1, (len(ratings), 1 + _RANK))
            users = np.column_stack((ratings.means(mean) - mean, draws[:, 1:]))
        for _ in range(sweeps):
            users = users if start is None else start.of_users(ratings)
            residuals = raters.with_values(raters.values - mean - users[raters.items, 0])
            fitted = np.zeros((ratings.item_count, 1 + _RANK), np.float32)
            fitted[items] = _Regression(_with_ones(users)).solve(residuals)
            start = cls(mean + fitted[:, 0], _with_ones(fitted))
        assert start is not None
        return start

    def of_users(self, ratings: Rows) -> Floats:
        residuals = ratings.values - self.item_means[ratings.items]
        return self._regression.solve(ratings.with_values(residuals))

    def predict(self, ratings: Rows, rows: Ints, items: Ints) -> Floats:
        products = np.einsum("ij,ij->i", self.of_users(ratings)[rows], self.features[items])
        values: Floats = self.item_means[items] + products
        return values

    @cached_property
    def _regression(self) -> "_Regression":
        return _Regression(self.features)


class _Regression:
    """One ridge regression for each row, on the features of that row's columns."""

    def __init__(self, features: Floats) -> None:
        columns = np.arange(len(features))
        squares = (features[:, :, None] * features[:, None]).reshape(len(features), -1)
        self._features = ItemVectors.of(columns, features)
        self._squares = ItemVectors.of(columns, squares)

    def solve(self, targets: Rows) -> Floats:
        ridge = np.diag([_BIAS_RIDGE, *[_FACTOR_RIDGE] * _RANK])
        squares = self._squares.summed(targets.with_values(np.ones_like(targets.values)))
        sums = self._features.summed(targets)[..., None]
        solutions: Floats = np.linalg.solve(squares.reshape(-1, *ridge.shape) + ridge, sums)
        return solutions[..., 0]


def _with_ones(fitted: Floats) -> Floats:
    return np.hstack((np.ones((len(fitted), 1)), fitted[:, 1:]), dtype=np.float32)


@dataclass(frozen=True, eq=False)
class OwnRatings:
    factors: _Factors
    raters: Ints
    holdout: Holdout
    """On a scale from 0 to 1, as is `guesses`."""
    guesses: Floats
    """The predictions of the hidden ratings, from a fit that had not seen them."""

    @classmethod
    def fit(cls, users: Profiles, scale: Scale) -> Self | None:
        ratings = _as_shares(users.ratings, scale)
        raters = ratings.item_sizes()
        trials = min(_TRIALS, int(np.count_nonzero(ratings.sizes > 1)))
        if raters.max(initial=0) < FEWEST_RATERS or not trials:
            return None
        holdout = Holdout.of(Preferences(users.slots, ratings), trials)
        shown, hidden = holdout.askers.rows, holdout.hidden
        without = with_rows(ratings, positions(users.slots, holdout.askers.slots), shown)
        factors = _Factors.refined(without, None, _SWEEPS)
        guesses = factors.predict(shown, hidden.row_of_cell, hidden.items)
        return cls(_Factors.refined(ratings, factors, 1), raters, holdout, guesses)

    def bands(self, items: Ints) -> Ints:
        return np.searchsorted([FEWEST_RATERS, _MANY_RATERS], self.raters[items], side="right")


@dataclass(frozen=True, eq=False)
class RatingBlend:
    """The user's own mean, plus a share of how far each model departs from it."""

    scale: Scale
    own: OwnRatings
    network: ItemModel | None
    shares: Floats
    """For items with few, some and many raters here: the network's share and the peer's own."""

    @classmethod
    def weighed(cls, own: OwnRatings, network: ItemModel | None, scale: Scale) -> Self:
        if network is None or not network.predicts_ratings:
            return cls(scale, own, None, np.tile([0.0, 1.0], (3, 1)))
        shown, hidden = own.holdout.askers.rows, own.holdout.hidden
        ratings = shown.with_values(scale.low + scale.width * shown.values)
        theirs = listed_predictions(network, ratings, hidden.row_of_cell, hidden.items).values
        means = shown.means()[hidden.row_of_cell]
        departures = np.column_stack(((theirs - scale.low) / scale.width, own.guesses))
        departures, truth = departures - means[:, None], hidden.values - means
        bands = [own.bands(hidden.items) == band for band in range(3)]
        return cls(scale, own, network, np.array([_shares(departures[b], truth[b]) for b in bands]))

    def predict(self, ratings: Rows, rows: Ints, items: Ints) -> Predictions:
        scale, shares = self.scale, self.shares[self.own.bands(items)]
        means = ratings.means(scale.middle)[rows]
        own = self.own.factors.predict(_as_shares(ratings, scale), rows, items)
        values = means + shares[:, 1] * (scale.low + scale.width * own - means)
        support = self.own.raters[items] // FEWEST_RATERS * FEWEST_RATERS
        if self.network is not None:
            theirs = listed_predictions(self.network, ratings, rows, items)
            values += shares[:, 0] * (theirs.values - means)
            support = support + theirs.support
        return Predictions(values.clip(scale.low, scale.high), support)


def listed_predictions(network: ItemModel, ratings: Rows, rows: Ints, items: Ints) -> Predictions:
    """The network's. An item that only this peer has gets the user's own mean."""
    listed = np.flatnonzero(items < len(network.effects))
    values, support = ratings.means(network.scale.middle)[rows], np.zeros(len(rows), np.int64)
    profiles = Profiles(np.arange(len(ratings)), resized(ratings, len(network.effects)))
    theirs = network.predict(profiles, rows[listed], items[listed])
    values[listed] = np.where(np.isnan(theirs.values), values[listed], theirs.values)
    support[listed] = theirs.support
    return Predictions(values, support, theirs.provenance)


def _as_shares(ratings: Rows, scale: Scale) -> Rows:
    return ratings.with_values((ratings.values - scale.low) / scale.width)


def _shares(departures: Floats, truth: Floats) -> Floats:
    """Close to least absolute error. A model that points the wrong way gets no share."""
    shares = _PRIOR_SHARES
    for _ in range(3):
        weighted = departures.T / np.hypot(truth - departures @ shares, _SMALL_ERROR)
        squares = weighted @ departures + _PRIOR_STRENGTH * np.eye(2)
        sums = weighted @ truth + _PRIOR_STRENGTH * _PRIOR_SHARES
        shares = np.linalg.solve(squares, sums)
        if shares.min() < 0:
            shares = np.where(shares > 0, np.maximum(sums / squares.diagonal(), 0), 0)
    return shares
