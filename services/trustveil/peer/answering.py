"""What is the same for every engine: blocks of users, and the fallback for unknown items."""

import numpy as np

from trustveil.arrays.rows import Ints, Scale
from trustveil.network.catalogue import NOT_LISTED
from trustveil.peer.store import RatingStore
from trustveil.recommend.answers import UNKNOWN_USER, Predictions, Profiles, Provenance, Recommender

USERS_IN_A_BLOCK = 4096


def predict(
    engine: Recommender, store: RatingStore, scale: Scale, slots: Ints, rows: Ints, items: Ints
) -> Predictions:
    """Rate catalogue position `items[k]` for the user whose slot is `slots[rows[k]]`."""
    values = np.empty(len(rows), np.float32)
    support = np.zeros(len(rows), np.int32)
    provenances = []
    for start in range(0, len(slots), USERS_IN_A_BLOCK):
        block = slots[start : start + USERS_IN_A_BLOCK]
        profiles = Profiles(block, store.rows(block))
        pairs = np.flatnonzero((rows >= start) & (rows < start + len(block)))
        values[pairs] = profiles.ratings.means(scale.middle)[rows[pairs] - start]
        listed = pairs[items[pairs] != NOT_LISTED]
        if len(listed):
            answer = engine.predict(profiles, rows[listed] - start, items[listed])
            values[listed], support[listed] = answer.values, answer.support
            provenances.append(answer.provenance)
    support[slots[rows] == UNKNOWN_USER] = 0
    return Predictions(values.clip(scale.low, scale.high), support, Provenance.combine(provenances))
