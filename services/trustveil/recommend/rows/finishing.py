"""The last step of both row engines, at home, and the only one that reads true ratings."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows, Scale
from trustveil.arrays.sparse import matrix_of, ratio
from trustveil.privacy.zscores import zscores
from trustveil.recommend.rows.evidence import ItemSummary, strength_of_choice

# Each prior is worth this many cells or ratings.
_ITEM_PRIOR = 15
_NEIGHBOUR_PRIOR = 80
_MEAN_PRIOR = 2
_DEVIATION_PRIOR = 5
_SLOPE_PRIOR = 5.0
_POPULARITY_PRIOR = 3
_USUAL_SLOPE = 1.4
"""Decoys pull an item's mean towards zero, so a z-score is worth more than one deviation."""
_CORRECTION = 0.5
_DECOY_DISCOUNT = 0.9


@dataclass(frozen=True)
class RatingPrior:
    """How the node's users rate on the whole: the starting point for one who has rated little."""

    mean: float
    deviation: float

    @classmethod
    def of(cls, sizes: Ints, means: Floats, deviations: Floats, scale: Scale) -> Self:
        """From each user's number of ratings, mean and deviation."""
        rated = sizes > 0
        mean = (means[rated].sum() + scale.middle) / (rated.sum() + 1)
        squares = (sizes * deviations**2).sum() + (scale.width / 4) ** 2
        return cls(float(mean), float(np.sqrt(squares / ((sizes[rated] - 1).sum() + 1))))


def denormalised(scores: Floats, rows: Ints, ratings: Rows, prior: RatingPrior) -> Floats:
    """Eq. 5 of the trust paper: the user's mean plus their deviation times the z-score."""
    return ratings.means(prior.mean)[rows] + ratings.deviations()[rows] * scores


def item_scores(summary: ItemSummary) -> Floats:
    """Each item's mean z', shrunk towards what items of its popularity get."""
    popularity = np.log1p(summary.counts)
    weights = summary.counts / (summary.counts + _ITEM_PRIOR)
    means = ratio(summary.sums, summary.counts)
    centred = popularity - weights @ popularity / (weights.sum() + 1e-12)
    slope = (weights * centred) @ means / (weights @ centred**2 + 1)
    expected = weights @ means / (weights.sum() + 1) + slope * centred
    scores: Floats = weights * means + (1 - weights) * expected
    return scores


def shrunk(scores: Floats, support: Ints, towards: Floats) -> Floats:
    """The neighbours' z-scores, which count for more the more cells stand behind them."""
    return towards + (scores - towards) * support / (support + _NEIGHBOUR_PRIOR)


def calibrated(
    scores: Floats, rows: Ints, ratings: Rows, items: Floats, prior: RatingPrior
) -> Floats:
    """Eq. 5 with each user's line fitted to how their ratings follow the `items`' scores."""
    sizes, row = ratings.sizes, ratings.row_of_cell
    known = ratings.with_values(items[ratings.items])
    centred = known.values - known.means()[row]
    squares = sizes * ratings.deviations() ** 2 + _DEVIATION_PRIOR * prior.deviation**2
    usual = _USUAL_SLOPE * np.sqrt(squares / (sizes + _DEVIATION_PRIOR))
    slopes = (ratings.row_sums(centred * ratings.values) + _SLOPE_PRIOR * usual) / (
        ratings.row_sums(centred**2) + _SLOPE_PRIOR
    )
    residuals = ratings.row_sums(ratings.values - slopes[row] * known.values)
    levels = (residuals + _MEAN_PRIOR * prior.mean) / (sizes + _MEAN_PRIOR)
    predictions: Floats = levels[rows] + slopes[rows] * scores
    return predictions


def ranking_scores(
    shares: Floats, summary: ItemSummary, ratings: Rows, disguised: Rows, patterns: Floats
) -> Floats:
    """Users x items: the like-minded's choices, corrected by what the user really chose.

    The like-minded were found with a `disguised` row, so they favour its decoys and know nothing
    of the user's latest or private ratings. Where their choices and the user's differ, the node's
    `patterns` carry the difference to related items. Popularity counts for more the shorter the
    row, and decides where nobody was found.
    """
    popularity_weight = (_POPULARITY_PRIOR / np.maximum(disguised.sizes, 1)).astype(np.float32)
    scores = shares + popularity_weight[:, None] * summary.shares.astype(np.float32)
    scores[disguised.row_of_cell, disguised.items] *= _DECOY_DISCOUNT
    scale = ratio(np.maximum(ratings.sizes, 1.0), scores.sum(axis=1))
    scores *= scale.astype(np.float32)[:, None]
    residual = matrix_of(strength_of_choice(zscores(ratings))) @ patterns - scores @ patterns
    scores += (np.float32(_CORRECTION) * residual) @ patterns.T
    return scores
