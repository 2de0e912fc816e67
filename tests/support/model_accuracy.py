"""The model engine's accuracy on public data sets, through six peers with default settings."""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from tests.support.clusters import Cluster
from trustveil.formats.catalogue import Items
from trustveil.formats.ratings import Ratings, read_ratings
from trustveil.lab import baselines, metrics
from trustveil.lab.splits import folds, random_split
from trustveil.recommend.answers import NO_ITEM

DATA_SETS = {
    "MovieLens 100K": "ml-100k/u.data",
    "MovieLens 1M": "ml-1m/ratings.dat.gz",
    "ml-latest-small": "ml-latest-small/ratings.csv",
    "FilmTrust": "filmtrust/ratings.txt",
    "MovieTweetings": "movietweetings/ratings.dat",
    "Jester": "jester/jester-data-1.zip",
}
TARGETS = {"MovieLens 100K": (0.742, 1.7), "MovieLens 1M": (0.687, 1.95)}
"""The highest MAE, and the lowest nDCG@10 as a multiple of popularity's."""


class Figures(NamedTuple):
    mae: float
    own_mae: float
    item_mae: float
    tail_mae: float
    own_tail_mae: float
    ndcg: float
    popularity_ndcg: float
    tail_share: float

    @property
    def lift(self):
        return self.ndcg / self.popularity_ndcg


def measure(name, data, scratch):
    """The mean of the five standard folds of MovieLens 100K; one 80/20 split of the others."""
    ratings = read_ratings(data / DATA_SETS[name])
    if name == "MovieLens 100K":
        splits = folds(ratings, 5, None)
    else:
        splits = [random_split(ratings.rows(), ratings.scale, 0.2, np.random.default_rng(0))]
    runs = [_through_cluster(split, scratch / f"{name} {n}") for n, split in enumerate(splits)]
    return Figures(*np.mean(runs, axis=0))


def _through_cluster(split, root):
    train, test = _numbered(split.train, split.scale), _numbered(split.test, split.scale)
    catalogue = Items(train.items, None, None)
    with closing(Cluster.create(root, train, catalogue, owner=False, dashboard=False)) as cluster:
        client = cluster.up().client
        client.train()
        predicted = client.predict(test).table["prediction"].to_numpy()
        ranked = client.recommend_all(10).table
    users, ranks, items = (ranked[key].cast("int64").to_numpy() for key in ("user", "rank", "item"))
    lists = np.full((len(split.train), 10), NO_ITEM)
    lists[users, ranks - 1] = items
    liked, tail = metrics.liked_from(split.scale), metrics.long_tail(split.train)
    # A user with no training rating is on no peer, and so gets no list.
    held = split.test.where(split.train.sizes[split.test.row_of_cell] > 0)
    favourites = held.where(held.values >= np.float32(liked))
    asking = np.flatnonzero(favourites.sizes)
    ranking = metrics.score_lists(lists[asking], favourites.take(asking), tail)
    plain = baselines.item_mean(split.train, split.scale)
    errors, in_tail = np.abs(predicted - test.values), tail[test.item_index]
    own_errors = np.abs(split.train.means(train.values.mean())[test.user_index] - test.values)
    return Figures(
        errors.mean(),
        own_errors.mean(),
        metrics.mae(plain, split),
        errors[in_tail].mean(),
        own_errors[in_tail].mean(),
        ranking.ndcg,
        metrics.ranking(plain, split.train, held, liked).ndcg,
        ranking.tail_share,
    )


def _numbered(rows, scale):
    users, items = (list(map(str, range(count))) for count in (len(rows), rows.item_count))
    return Ratings(users, items, rows.row_of_cell, rows.items, rows.values, scale)
