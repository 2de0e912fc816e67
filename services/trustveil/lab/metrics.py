"""How well a recommender predicts held-out ratings and ranks held-out favourites."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from trustveil.arrays.lookup import among
from trustveil.arrays.rows import Bools, Floats, Ints, Rows, Scale
from trustveil.arrays.sparse import cell_keys
from trustveil.lab.splits import Split
from trustveil.recommend.answers import NO_ITEM, Predictions, Profiles, RankingRequest, Recommender

HEAD_SHARE = 0.2
"""The long tail is every item outside this share of the most rated ones."""

_BLOCK_CELLS = 4_000_000
_BLOCK_USERS = 1024


@dataclass(frozen=True)
class Accuracy:
    mae: float
    nmae: float
    """MAE over the width of the scale."""
    rmse: float
    coverage: float
    """The share of predictions that other people's ratings stand behind."""
    tail_mae: float


@dataclass(frozen=True)
class Ranking:
    """Means over the users who like a held-out item. A figure that no user has is NaN."""

    precision: float
    recall: float
    f1: float
    ndcg: float
    tail_ndcg: float
    """nDCG of the same lists when only liked items of the long tail count."""
    tail_share: float
    """The share of recommendations that are from the long tail."""
    item_coverage: float
    """The share of all items that anyone is recommended."""
    tail_coverage: float
    """The same share of the long tail."""


def liked_from(scale: Scale) -> float:
    """The lowest rating that counts as a hit: 4 on a scale of 1 to 5."""
    return scale.low + 0.75 * scale.width


def long_tail(train: Rows) -> Bools:
    tail = np.ones(train.item_count, np.bool_)
    by_popularity = np.argsort(-train.item_sizes(), kind="stable")
    tail[by_popularity[: round(HEAD_SHARE * train.item_count)]] = False
    return tail


def predict_all(recommender: Recommender, train: Rows, test: Rows) -> Predictions:
    """A prediction for each cell of `test`, whose rows are the same users as those of `train`."""
    values, support = [], []
    for profiles in _blocks(train, np.flatnonzero(test.sizes)):
        asked = test.take(profiles.slots)
        answer = recommender.predict(profiles, asked.row_of_cell, asked.items)
        values.append(answer.values)
        support.append(answer.support)
    return Predictions(np.concatenate(values), np.concatenate(support))


def accuracy(recommender: Recommender, train: Rows, test: Rows, scale: Scale) -> Accuracy:
    predicted = predict_all(recommender, train, test)
    errors = np.abs(predicted.values.astype(np.float64) - test.values)
    return Accuracy(
        mae=_mean(errors),
        nmae=_mean(errors) / scale.width,
        rmse=_mean(errors**2) ** 0.5,
        coverage=_mean(predicted.support > 0),
        tail_mae=_mean(errors[long_tail(train)[test.items]]),
    )


def mae(recommender: Recommender, split: Split) -> float:
    return accuracy(recommender, split.train, split.test, split.scale).mae


def ranking(
    recommender: Recommender, train: Rows, test: Rows, liked: float, count: int = 10
) -> Ranking:
    """Rank all of each user's unrated items. A hit is a held-out rating of `liked` or more."""
    favourites = test.where(test.values >= np.float32(liked))
    users = np.flatnonzero(favourites.sizes)
    lists = np.full((len(train), count), NO_ITEM)
    for profiles in _blocks(train, users):
        items = recommender.recommend(RankingRequest(profiles, count)).items
        lists[profiles.slots, : items.shape[1]] = items
    return score_lists(lists[users], favourites.take(users), long_tail(train))


def score_lists(lists: Ints, favourites: Rows, tail: Bools) -> Ranking:
    """Score one list for each row of `favourites`, none of which is empty."""
    listed, hits = lists != NO_ITEM, _hits(lists, favourites)
    recommended = np.bincount(lists[listed], minlength=favourites.item_count) > 0
    precision, recall = _mean(hits), _mean(hits.sum(axis=1) / favourites.sizes)
    return Ranking(
        precision=precision,
        recall=recall,
        f1=2 * precision * recall / (precision + recall) if precision + recall else 0.0,
        ndcg=_mean(_ndcg(hits, favourites.sizes)),
        tail_ndcg=_mean(_ndcg(hits & tail[lists], favourites.where(tail[favourites.items]).sizes)),
        tail_share=_mean(tail[lists[listed]]),
        item_coverage=_mean(recommended),
        tail_coverage=_mean(recommended[tail]),
    )


def ndcg_of_each(lists: Ints, favourites: Rows) -> Floats:
    return _ndcg(_hits(lists, favourites), favourites.sizes)


def figures_table(figures: Mapping[str, Mapping[str, float]]) -> pa.Table:
    """A column for each method, and a row for each figure that the first method has."""
    names = list(next(iter(figures.values())))
    # Spaces let a narrow terminal wrap the labels between words.
    columns = {
        method.replace("_", " "): pa.array(map(own.get, names), pa.float64(), from_pandas=True)
        for method, own in figures.items()
    }
    return pa.table({"figure": pa.array([name.replace("_", " ") for name in names]), **columns})


def known_mean(figures: Sequence[float]) -> float:
    """The mean of those that are not NaN."""
    values = np.array(figures)
    return _mean(values[~np.isnan(values)])


def _hits(lists: Ints, favourites: Rows) -> Bools:
    return among((np.arange(len(lists))[:, None] << 32) + lists, cell_keys(favourites))


def _ndcg(hits: Bools, wanted: Ints) -> Floats:
    """For the rows that have something to find."""
    discounts = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    ideal = np.cumsum(discounts)[np.minimum(wanted[wanted > 0], len(discounts)) - 1]
    scores: Floats = hits[wanted > 0] @ discounts / ideal
    return scores


def _mean(values: Floats | Bools) -> float:
    return float(values.mean()) if values.size else float("nan")


def _blocks(train: Rows, users: Ints) -> Iterator[Profiles]:
    size = max(1, min(_BLOCK_USERS, _BLOCK_CELLS // train.item_count))
    for start in range(0, len(users), size):
        yield Profiles(users[start : start + size], train.take(users[start : start + size]))
