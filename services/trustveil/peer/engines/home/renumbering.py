"""Lets a model go on answering while it is fitted again for a changed list of items.

When the catalogue grows or the stock changes, the member's own items move to other positions.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from trustveil.arrays.rows import Ints, Rows
from trustveil.peer.items import ItemIndex
from trustveil.recommend.answers import (
    NO_ITEM,
    Predictions,
    Profiles,
    RankingRequest,
    Rankings,
    Recommender,
)
from trustveil.recommend.home.model import HomeModel, ranked


def answering_for(model: HomeModel, fitted: ItemIndex, current: ItemIndex) -> Recommender:
    return model if fitted is current else _Renumbered(model, *_positions(fitted, current))


@lru_cache(maxsize=1)
def _positions(fitted: ItemIndex, current: ItemIndex) -> tuple[Ints, Ints]:
    to_fitted, to_current = fitted.positions(current.ids), current.positions(fitted.ids)
    return np.append(to_fitted, NO_ITEM), np.append(to_current, NO_ITEM)


@dataclass(frozen=True, eq=False)
class _Renumbered:
    model: HomeModel
    to_fitted: Ints
    to_current: Ints
    """Both end in NO_ITEM, which is also where NO_ITEM leads."""

    def predict(self, profiles: Profiles, rows: Ints, items: Ints) -> Predictions:
        items = self.to_fitted.take(items, mode="clip")
        known = np.flatnonzero(items != NO_ITEM)
        values = profiles.ratings.means(self.model.batch.scale.middle)[rows]
        support = np.zeros(len(rows), np.int64)
        answer = self.model.predict(self._profiles(profiles), rows[known], items[known])
        values[known], support[known] = answer.values, answer.support
        return Predictions(values, support, answer.provenance)

    def recommend(self, request: RankingRequest) -> Rankings:
        allowed = np.zeros(len(self.to_fitted), bool)
        count = min(request.profiles.ratings.item_count, len(allowed) - 1)
        allowed[:count] = True if request.allowed is None else request.allowed[:count]
        lists, reasons = np.full((len(request.profiles.slots), request.count), NO_ITEM), None
        if len(self.to_current) > 1:
            profiles, allowed = self._profiles(request.profiles), allowed[self.to_current[:-1]]
            answer = self.model.recommend(replace(request, profiles=profiles, allowed=allowed))
            lists = self.to_current[answer.items]
            reasons = None if answer.reasons is None else self.to_current[answer.reasons]
        return ranked(lists, request, self.model.provenance, reasons)

    def _profiles(self, profiles: Profiles) -> Profiles:
        events = None if profiles.events is None else self._rows(profiles.events)
        return Profiles(profiles.slots, self._rows(profiles.ratings), events)

    def _rows(self, rows: Rows) -> Rows:
        items = self.to_fitted.take(rows.items, mode="clip")
        cells = (part[items != NO_ITEM] for part in (rows.row_of_cell, items, rows.values))
        users, items, values = cells
        return Rows.from_cells(users, items, values, len(rows), len(self.to_current) - 1)
