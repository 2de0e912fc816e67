"""The source that is the network's model, which `recommend.model` learns from noised sums."""

import numpy as np

from trustveil.recommend.home.algebra import ItemVectors
from trustveil.recommend.home.signals import Signal, Source, constant_signal
from trustveil.recommend.model.item_model import ItemModel


def model_signals(model: ItemModel) -> list[Signal]:
    signals = [constant_signal("network popularity", Source.SUMS, 0.3, model.popularity)]
    items = np.flatnonzero(model.item_factors[:-1].any(axis=0))
    if len(items):
        projection = ItemVectors.of(items, model.projection[items])
        factors = np.ascontiguousarray(model.item_factors[:-1, items])
        signals.append(
            Signal(
                "network factors",
                Source.SUMS,
                0.7,
                items,
                lambda askers: projection.summed(askers.rows) @ factors,
            )
        )
    if model.predicts_ratings:
        acclaim = np.maximum(model.effects, 0) * np.sqrt(model.popularity)
        signals.append(constant_signal("network ratings", Source.SUMS, 0.1, acclaim))
    return signals
