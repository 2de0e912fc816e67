import numpy as np
import pytest

from trustveil.arrays.rows import Rows, Scale
from trustveil.cluster.generated import generate_ratings
from trustveil.lab import baselines, metrics
from trustveil.lab.runs.model import fit
from trustveil.lab.splits import random_split
from trustveil.network.catalogue import MAX_ITEMS
from trustveil.peer.engines.model.messages import pack_model
from trustveil.privacy.accounting import mu_squared_of
from trustveil.privacy.clipping import UNIT
from trustveil.recommend.answers import NO_ITEM, Profiles, RankingRequest
from trustveil.recommend.model import training
from trustveil.recommend.model.item_model import ItemModel
from trustveil.recommend.model.queries import clipped_sum, on_unit_scale
from trustveil.recommend.model.totals import Estimate, Totals
from trustveil.recommend.settings import Settings
from trustveil.transport.status import MAX_MESSAGE_BYTES

MU_SQUARED, SCALE = mu_squared_of(8, 1e-5), Scale(1, 5)


@pytest.fixture(scope="module")
def split():
    return random_split(generate_ratings(1800)[0].rows(), SCALE, 0.2, np.random.default_rng(0))


@pytest.fixture(scope="module")
def model(split):
    return fit(split.train, SCALE, Settings(), np.random.default_rng(0))


def trained(rows, earlier=None, budget=MU_SQUARED, parts=None, unrated=None):
    users = profiles(rows) if unrated is None else with_events(rows, unrated)
    rng, users = np.random.default_rng(len(rows.items)), on_unit_scale(users, SCALE)

    def ask(query, part):
        if parts is not None:
            parts.append(part)
        noise = rng.normal(0, part**-0.5, query.size)
        return clipped_sum(query, users, np.ones(len(users.slots))) / UNIT + noise, part**-0.5

    return training.train(earlier or Totals.nothing(rows.item_count), budget, ask)


def profiles(rows):
    return Profiles(np.arange(len(rows)), rows)


def with_events(rows, unrated):
    """The same histories, in which the marked cells are events with no rating."""
    events = rows.with_values(np.ones(len(rows.items))).where(unrated)
    return Profiles(np.arange(len(rows)), rows.where(~unrated), events)


def quality(recommender, split):
    ndcg = metrics.ranking(recommender, split.train, split.test, 4).ndcg
    return metrics.mae(recommender, split), ndcg


def test_it_beats_true_item_means_and_popularity(split, model):
    error, ndcg = quality(model, split)
    plain_error, plain_ndcg = quality(baselines.item_mean(split.train, SCALE), split)
    assert error < plain_error
    assert ndcg > 1.2 * plain_ndcg


def test_the_rounds_spend_the_whole_budget_and_no_more(split):
    parts = []
    trained(split.train, parts=parts)
    assert len(parts) == training.MOST_ROUNDS
    assert 0.9999 * MU_SQUARED < sum(parts) < MU_SQUARED


def test_too_few_users_pay_only_for_the_head_count(split):
    parts = []
    with pytest.raises(training.TooFewUsers, match="needs 72"):
        trained(split.train.take(np.arange(10)), parts=parts)
    assert sum(parts) < 0.005 * MU_SQUARED


def test_trainings_on_different_users_add_up(split):
    first = totals = trained(split.train.take(np.arange(300)))
    for users in np.split(np.arange(300, 1800), 5):
        totals = trained(split.train.take(users), totals)
    (error, ndcg), (first_error, first_ndcg) = (
        quality(ItemModel.from_totals(each, SCALE), split) for each in (totals, first)
    )
    assert error < first_error - 0.01
    assert ndcg > first_ndcg


def test_a_small_training_does_not_spoil_a_large_one(split):
    large = trained(split.train.take(np.arange(1650)))
    merged = trained(split.train.take(np.arange(1650, 1800)), large)
    before, after = (quality(ItemModel.from_totals(each, SCALE), split) for each in (large, merged))
    assert after == pytest.approx(before, rel=0.03)


def test_factors_are_turned_to_fit_before_they_are_averaged():
    values = np.random.default_rng(0).normal(size=(50, 2))
    turned = np.column_stack((-values[:, 1], np.zeros(50), values[:, 0]))
    merged = Estimate(values, np.ones(50)).merged_up_to_rotation(Estimate(turned, np.ones(50)))
    assert np.allclose(merged.values, np.column_stack((values, np.zeros(50))))


@pytest.mark.parametrize("items", [1, 2, 3, 30])
@pytest.mark.parametrize("epsilon", [2, 1000])
@pytest.mark.parametrize("rating", [1, 3])
def test_tiny_catalogues_and_users_who_all_agree(items, epsilon, rating):
    cells = np.tile(np.arange(items), 500)
    rows = Rows.from_sizes(np.full(500, items), cells, np.full(len(cells), rating), items)
    budget = mu_squared_of(epsilon, 1e-5)
    with np.errstate(all="raise", under="ignore"):
        model = ItemModel.from_totals(trained(rows, trained(rows, budget=budget), budget), SCALE)
    predicted = model.predict(profiles(rows), np.zeros(items, int), np.arange(items))
    assert predicted.values == pytest.approx(rating, abs=0.6)
    assert (model.recommend(RankingRequest(profiles(rows), 10)).items == NO_ITEM).all()


def test_a_user_gets_the_same_answers_alone_as_in_a_block(split, model):
    rows = Rows.stack([split.train, Rows.empty(1, split.train.item_count)])
    items = np.arange(len(rows)) % rows.item_count
    together = model.predict(profiles(rows), np.arange(len(rows)), items).values
    lists = model.recommend(RankingRequest(profiles(rows), 5)).items
    for user in (0, 77, len(rows) - 1):
        alone = profiles(rows.take(np.array([user])))
        value = model.predict(alone, np.zeros(1, int), items[[user]]).values
        assert value == pytest.approx(together[user], abs=1e-3)
        assert np.array_equal(model.recommend(RankingRequest(alone, 5)).items[0], lists[user])


def test_events_alone_rank_well_in_fewer_rounds_and_predict_each_users_mean(split):
    parts, everything = [], np.ones(len(split.train.items), bool)
    model = ItemModel.from_totals(trained(split.train, parts=parts, unrated=everything), SCALE)
    assert len(parts) < training.MOST_ROUNDS
    assert 0.9999 * MU_SQUARED < sum(parts) < MU_SQUARED
    lists = model.recommend(RankingRequest(with_events(split.train, everything), 10)).items
    asking, tail = np.flatnonzero(split.test.sizes), metrics.long_tail(split.train)
    found = metrics.score_lists(lists[asking], split.test.take(asking), tail)
    popular = metrics.ranking(baselines.item_mean(split.train, SCALE), split.train, split.test, 1)
    assert found.ndcg > 1.2 * popular.ndcg
    predicted = model.predict(profiles(split.train), np.array([0]), np.array([3]))
    assert predicted.values == pytest.approx(split.train.row(0)[1].mean())
    assert "no ratings" in predicted.provenance.notes[0]


def test_users_with_events_only_improve_the_lists_and_do_not_spoil_the_predictions(split):
    raters = split.train.row_of_cell < 600
    alone, mixed = (
        quality(ItemModel.from_totals(totals, SCALE), split)
        for totals in (trained(split.train.where(raters)), trained(split.train, unrated=~raters))
    )
    assert mixed[0] < alone[0] + 0.005
    assert mixed[1] > alone[1]


def test_two_items_that_always_go_together_are_each_others_nearest_neighbours():
    rng = np.random.default_rng(0)
    met = rng.random((3000, 100)) < 0.04
    met[:, 71] = met[:, 17]
    rows = Rows.from_cells(*np.nonzero(met), np.full(met.sum(), 3), *met.shape)
    everything = np.ones(met.sum(), bool)
    first = trained(rows, unrated=everything)
    few = rows.take(np.arange(150))
    later = trained(few, first, unrated=everything[: len(few.items)])
    for totals in (first, later):
        model = ItemModel.from_totals(totals, SCALE)
        weights = model.neighbours.dense() + model.projection @ model.item_factors[:-1]
        np.fill_diagonal(weights, 0)
        assert (weights[17].argmax(), weights[71].argmax()) == (71, 17)


@pytest.mark.extended
def test_the_model_of_the_largest_catalogue_fits_in_a_message():
    rng, users = np.random.default_rng(0), 10_000
    items = (rng.random(10 * users) ** 6 * MAX_ITEMS).astype(int)
    ratings = rng.integers(1, 6, len(items))
    rows = Rows.from_cells(np.arange(len(items)) // 10, items, ratings, users, MAX_ITEMS)
    totals = trained(rows, budget=mu_squared_of(1000, 1e-5))
    assert pack_model(totals, [b"id"], SCALE).ByteSize() < MAX_MESSAGE_BYTES
