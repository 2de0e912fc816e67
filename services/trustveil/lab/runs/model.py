"""The `model` engine in one process: the same sums and noise as a network, without the masks."""

import numpy as np

from trustveil.arrays.rows import Floats, Rows, Scale
from trustveil.lab.runs import PEERS
from trustveil.privacy.accounting import cost_of
from trustveil.privacy.clipping import UNIT
from trustveil.privacy.masking import total_deviation
from trustveil.recommend.answers import Recommender
from trustveil.recommend.model import training
from trustveil.recommend.model.fallback import Fallback
from trustveil.recommend.model.item_model import ItemModel
from trustveil.recommend.model.queries import Query, answer, on_unit_scale
from trustveil.recommend.model.totals import Totals
from trustveil.recommend.settings import Settings

_NOISELESS_COST = 1e6


def fit(
    train: Rows, scale: Scale, settings: Settings, rng: np.random.Generator, private: bool = True
) -> Recommender:
    try:
        return ItemModel.from_totals(noised_totals(train, scale, settings, rng, private), scale)
    except training.TooFewUsers as shortfall:
        return Fallback(scale, None, str(shortfall))


def noised_totals(
    train: Rows, scale: Scale, settings: Settings, rng: np.random.Generator, private: bool = True
) -> Totals:
    """One training over all of `train`, with the noise that six peers would add."""
    ratings, reach = on_unit_scale(train, scale), np.ones(len(train))

    def ask(query: Query, cost: float) -> tuple[Floats, float]:
        deviation = total_deviation(cost, PEERS)
        noise = rng.normal(0, deviation if private else 0, query.size)
        return answer(query, ratings, reach) / UNIT + noise, deviation

    cost = cost_of(settings.model.epsilon, settings.model.delta) if private else _NOISELESS_COST
    return training.train(Totals.nothing(train.item_count), cost, ask)
