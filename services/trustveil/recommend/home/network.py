"""The source that is the network's model, which `recommend.model` learns from noised sums."""

import numpy as np

from trustveil.arrays.sparse import matrix_of
from trustveil.recommend.home.algebra import ItemVectors
from trustveil.recommend.home.signals import Signal, Source, constant_signal
from trustveil.recommend.model.item_model import ItemModel

_MOST_PARTNERS = 1000
"""An honest model has no more items with neighbours than this."""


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
    partners = np.unique(model.neighbours.items)[:_MOST_PARTNERS]
    if len(partners):
        pairs = matrix_of(model.neighbours.take(partners))[:, partners].toarray()
        links = ItemVectors.of(partners, pairs)
        signals.append(
            Signal(
                "network neighbours", Source.SUMS, 0.15, partners, lambda a: links.summed(a.rows)
            )
        )
    if model.predicts_ratings:
        acclaim = np.maximum(model.effects, 0) * np.sqrt(model.popularity)
        signals.append(constant_signal("network ratings", Source.SUMS, 0.1, acclaim))
    return signals
