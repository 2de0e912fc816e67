import math

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from trustveil.arrays.rows import Rows, Scale
from trustveil.lab import baselines, metrics
from trustveil.recommend.answers import NO_ITEM

SCALE = Scale(1, 5)


def rows(cells, users=3, items=5):
    user, item, value = map(np.array, zip(*cells, strict=True))
    return Rows.from_cells(user, item, value.astype(float), users, items)


TRAIN = rows([(0, 0, 5), (0, 1, 3), (1, 0, 3), (1, 2, 1), (2, 0, 4), (2, 1, 2)])
TEST = rows([(0, 2, 4), (1, 1, 5), (1, 4, 2), (2, 3, 3)])


def test_errors_match_a_worked_example():
    # Item means are 1 and 2.5, and the overall mean, 3, for the two items that nobody rated.
    found = metrics.accuracy(baselines.item_mean(TRAIN, SCALE), TRAIN, TEST, SCALE)
    assert found.mae == pytest.approx((3 + 2.5 + 1 + 0) / 4)
    assert found.nmae == pytest.approx(found.mae / 4)
    assert found.rmse == pytest.approx(math.sqrt((9 + 6.25 + 1) / 4))
    assert found.coverage == 0.5


def test_the_long_tail_leaves_out_the_most_rated_fifth():
    train, test = rows([(0, 0, 4), (1, 0, 4), (1, 1, 2)]), rows([(2, 0, 5), (2, 1, 5)])
    found = metrics.accuracy(baselines.item_mean(train, SCALE), train, test, SCALE)
    assert (found.mae, found.tail_mae) == (2, 3)


def test_the_other_baselines_use_the_users_own_scale():
    own = metrics.predict_all(baselines.user_mean(TRAIN, SCALE), TRAIN, TEST)
    assert own.values.tolist() == [4, 2, 2, 3]
    scored = metrics.predict_all(baselines.item_mean_zscore(TRAIN, SCALE), TRAIN, TEST)
    assert scored.values.tolist() == [3, 1, 2, 3]


def test_only_users_who_like_a_held_out_item_are_ranked_and_never_on_rated_items():
    found = metrics.ranking(baselines.item_mean(TRAIN, SCALE), TRAIN, TEST, liked=4, count=1)
    assert (found.precision, found.recall, found.ndcg, found.item_coverage) == (1, 1, 1, 0.4)


def test_list_figures_match_a_worked_example():
    favourites = rows([(0, 1, 5), (0, 4, 5), (1, 4, 5)], users=2)
    tail = np.array([False, False, False, True, True])
    found = metrics.score_lists(np.array([[0, 1], [3, NO_ITEM]]), favourites, tail)
    second = 1 / math.log2(3)
    assert (found.precision, found.recall, found.f1) == (0.25, 0.25, 0.25)
    assert found.ndcg == pytest.approx(second / (1 + second) / 2)
    assert (found.tail_ndcg, found.tail_share) == (0, pytest.approx(1 / 3))


def test_ndcg_agrees_with_scikit_learn():
    rng = np.random.default_rng(1)
    scores, liked = rng.random((40, 60)), rng.random((40, 60)) < rng.random((40, 1)) / 2
    liked[:, 0] = True
    favourites = Rows.from_cells(*np.nonzero(liked), np.ones(liked.sum()), 40, 60)
    found = metrics.score_lists(np.argsort(-scores)[:, :10], favourites, np.ones(60, bool))
    assert found.ndcg == found.tail_ndcg == pytest.approx(ndcg_score(liked, scores, k=10))
