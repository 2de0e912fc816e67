"""What stands in for the network's model, measured by itself, when none could be trained."""

from dataclasses import dataclass

import numpy as np

from trustveil.arrays.rows import Ints, Scale
from trustveil.recommend.answers import Predictions, Profiles, Provenance, RankingRequest, Rankings
from trustveil.recommend.model.item_model import best_products, own_means


@dataclass(frozen=True, eq=False)
class Fallback:
    """Uses nothing of any other user, so it costs no budget. Each answer says that it is this."""

    scale: Scale
    cause: str

    def predict(self, profiles: Profiles, rows: Ints, items: Ints) -> Predictions:
        return own_means(profiles, rows, self.scale, self.cause)

    def recommend(self, request: RankingRequest) -> Rankings:
        ratings = request.profiles.ratings
        scores = 1 / np.arange(1, ratings.item_count + 1)
        items, best = best_products(np.ones((len(ratings), 1)), scores[None], request)
        note = f"{self.cause}, so items come in the catalogue's order"
        return Rankings(items, best, Provenance(notes=(note,)))
