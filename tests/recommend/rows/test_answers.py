"""What both row engines promise, on awkward users and on public data sets."""

import gc
import weakref

import numpy as np
import pytest

from tests.support.row_engines import dicts, rows_of
from trustveil.cluster.generated import generate_ratings
from trustveil.formats.ratings import read_ratings
from trustveil.lab import baselines, metrics, splits
from trustveil.lab.runs import neighbours, trust
from trustveil.recommend.answers import NO_ITEM, UNKNOWN_USER, Profiles, RankingRequest
from trustveil.recommend.rows import recommender as row_recommender
from trustveil.recommend.settings import Settings

engines = pytest.mark.parametrize("engine", [trust, neighbours], ids=["trust", "neighbours"])
presets = pytest.mark.parametrize("preset", ["standard", "paper"])


def fitted(engine, train, scale, preset="standard"):
    return engine.fit(train, scale, Settings(preset=preset), np.random.default_rng(0))


@engines
@presets
def test_awkward_users_get_usable_answers(engine, preset):
    ratings, _ = generate_ratings(80, 40)
    count = ratings.rows().item_count
    awkward = [{}, {3: 5}, dict.fromkeys(range(9), 2), {i: 1 + i % 5 for i in range(count - 2)}]
    train = rows_of(awkward + dicts(ratings.rows()), count)
    recommender = fitted(engine, train, ratings.scale, preset)
    profiles = Profiles(np.array([UNKNOWN_USER, 1, 2, 3]), train.take(np.arange(4)))
    rows, items = np.divmod(np.random.default_rng(0).permutation(4 * count), count)

    predicted = recommender.predict(profiles, rows, items)
    assert np.all((predicted.values >= 1) & (predicted.values <= 5))
    assert not predicted.support[rows == 0].any()
    assert predicted.support[rows == 1].any()
    assert predicted.values[rows == 1].mean() > predicted.values[rows == 2].mean()

    lists = recommender.recommend(RankingRequest(profiles, 10)).items.tolist()
    for rated, best in zip(awkward, lists, strict=True):
        assert len(set(best) - {NO_ITEM} - set(rated)) == min(10, count - len(rated))
        assert not set(best) & set(rated)


@engines
def test_the_size_of_blocks_changes_no_answer(engine, monkeypatch):
    ratings, _ = generate_ratings(90, 40)
    train = ratings.rows()
    recommender, everyone = fitted(engine, train, ratings.scale), Profiles(np.arange(90), train)
    pairs = np.random.default_rng(0).integers(90, size=300), np.arange(300) % train.item_count
    request = RankingRequest(everyone, 5)
    whole = recommender.predict(everyone, *pairs), recommender.recommend(request)
    monkeypatch.setattr(row_recommender, "BLOCK_USERS", 7)
    monkeypatch.setattr(row_recommender, "_RANKED_CELLS", 100)
    assert recommender.predict(everyone, *pairs).values == pytest.approx(whole[0].values, abs=1e-4)
    assert recommender.recommend(request).scores == pytest.approx(whole[1].scores, abs=1e-4)


@engines
def test_a_request_for_reasons_is_told_that_there_are_none(engine):
    ratings, _ = generate_ratings(40, 20)
    train = ratings.rows()
    recommender, everyone = fitted(engine, train, ratings.scale), Profiles(np.arange(40), train)
    (note,) = recommender.recommend(RankingRequest(everyone, 3, reasons=2)).provenance.notes
    assert "only the model engine" in note
    assert not recommender.recommend(RankingRequest(everyone, 3)).provenance.notes


@engines
def test_a_finished_run_frees_its_rows_without_the_cycle_collector(engine):
    ratings, _ = generate_ratings(40, 20)
    train = ratings.rows()
    gc.disable()
    try:
        recommender = fitted(engine, train, ratings.scale)
        recommender.recommend(RankingRequest(Profiles(np.arange(40), train), 3))
        rows = weakref.ref(train)
        del recommender, train
        assert rows() is None
    finally:
        gc.enable()


def mae(recommender, split):
    return metrics.accuracy(recommender, split.train, split.test, split.scale).mae


def ndcg(recommender, split):
    return metrics.ranking(recommender, split.train, split.test, 4).ndcg


@engines
@pytest.mark.parametrize(
    ("preset", "highest_mae", "lowest_gain"),
    [("standard", 0.765, 1.6), pytest.param("paper", 0.775, 1.75, marks=pytest.mark.extended)],
)
def test_accuracy_on_movielens_100k(data_dir, engine, preset, highest_mae, lowest_gain):
    errors, gains = [], []
    for split in splits.folds(read_ratings(data_dir / "ml-100k/u.data"), 5, None):
        recommender = fitted(engine, split.train, split.scale, preset)
        errors.append(mae(recommender, split))
        popularity = baselines.item_mean(split.train, split.scale)
        gains.append(ndcg(recommender, split) / ndcg(popularity, split))
    assert np.mean(errors) < highest_mae
    assert np.mean(gains) > lowest_gain


@pytest.mark.extended
@engines
@pytest.mark.parametrize(
    "file", ["filmtrust/ratings.txt", "movietweetings/ratings.dat", "ml-latest-small/ratings.csv"]
)
def test_sparse_sets_beat_the_users_own_mean(data_dir, engine, file):
    split = next(splits.folds(read_ratings(data_dir / file), 5, np.random.default_rng(0)))
    own_mean = baselines.user_mean(split.train, split.scale)
    assert mae(fitted(engine, split.train, split.scale), split) < mae(own_mean, split)
