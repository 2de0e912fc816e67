"""The source that is the network's model, which `recommend.model` learns from noised sums."""

import numpy as np

from trustveil.arrays.rows import Floats
from trustveil.arrays.sparse import matrix_of
from trustveil.recommend.home.algebra import ItemVectors
from trustveil.recommend.home.signals import Signal, Source, constant_signal, linear_signal
from trustveil.recommend.model.item_model import ItemModel

_MOST_PARTNERS = 1000
"""An honest model has no more items with neighbours than this."""


def model_signals(model: ItemModel) -> list[Signal]:
    """The model comes from another member, so its numbers are first brought into range."""
    popularity = _in_range(model.popularity)
    signals = [constant_signal("network popularity", Source.SUMS, 0.3, popularity)]
    if len(items := np.flatnonzero(model.item_factors[:-1].any(axis=0))):
        projection = ItemVectors.of(items, _in_range(model.projection[items]))
        factors = _in_range(model.item_factors[:-1].take(items, axis=1))
        signals.append(
            Signal(
                "network factors",
                Source.SUMS,
                1.1,
                items,
                lambda askers: projection.summed(askers.rows) @ factors,
            )
        )
    if len(partners := np.unique(model.neighbours.items)[:_MOST_PARTNERS]):
        links = matrix_of(model.neighbours.take(partners))[:, partners].toarray()
        signals.append(
            linear_signal("network neighbours", Source.SUMS, 0.15, partners, _in_range(links))
        )
    if model.predicts_ratings:
        acclaim = _in_range(model.effects) * np.sqrt(np.abs(popularity))
        signals.append(constant_signal("network ratings", Source.SUMS, 0.1, acclaim))
    return signals


def _in_range(values: Floats) -> Floats:
    """From -1 to 1. The blend does not depend on a signal's unit."""
    finite = np.nan_to_num(values, posinf=0, neginf=0)
    scaled: Floats = (finite / np.abs(finite).max(initial=1e-30)).astype(np.float32)
    return scaled
