import numpy as np
import pytest

from trustveil.arrays.rows import Scale
from trustveil.cluster.generated import generate_ratings
from trustveil.errors import InvalidInput
from trustveil.lab.runs.model import noised_totals
from trustveil.peer.engines.model.messages import pack_model, unpack_totals
from trustveil.recommend.answers import Profiles
from trustveil.recommend.model.item_model import ItemModel
from trustveil.recommend.settings import Settings


def test_a_model_predicts_the_same_ratings_after_the_scale_has_widened():
    ratings, _ = generate_ratings(900, 60)
    rows = ratings.rows()
    totals = noised_totals(
        Profiles(np.arange(len(rows)), rows), ratings.scale, Settings(), np.random.default_rng(0)
    )
    model = pack_model(totals, [b"id"], ratings.scale)

    def for_a_newcomer(scale):
        home = ItemModel.from_totals(unpack_totals(model, rows.item_count, scale), scale)
        nobody = Profiles(np.zeros(1, int), rows.empty(1, rows.item_count))
        items = np.arange(rows.item_count)
        return home.predict(nobody, 0 * items, items).values

    grown = unpack_totals(model, 70, ratings.scale).neighbours.dense()
    assert np.array_equal(grown, np.pad(totals.neighbours.dense(), (0, 10)))
    before = for_a_newcomer(ratings.scale)
    assert np.abs(for_a_newcomer(Scale(0, 10)) - before).mean() < before.std() / 4
    with pytest.raises(InvalidInput, match="not in this peer's catalogue"):
        for_a_newcomer(Scale(2, 5))
