"""What is the same for every engine: filters, paging, strangers, baskets and blocks of users."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from trustveil.arrays.interactions import Pairs
from trustveil.arrays.rows import Ints, Rows
from trustveil.common.list_options import ListOptions
from trustveil.errors import NotFound, NotReady, listed
from trustveil.network.catalogue import NOT_LISTED
from trustveil.peer.engines.base import Peer
from trustveil.peer.items import ItemIndex
from trustveil.recommend.answers import (
    UNKNOWN_USER,
    Predictions,
    Profiles,
    RankingRequest,
    Rankings,
)
from trustveil.recommend.engines import engine_named
from trustveil.recommend.provenance import Provenance

USERS_IN_A_BLOCK = 4096
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _over_one_numbering(
    method: Callable[Concatenate["Answerer", Arguments], Result],
) -> Callable[Concatenate["Answerer", Arguments], Result]:
    """Ask again if the items changed meanwhile, since the engine may have numbered them anew."""

    @wraps(method)
    def repeated(self: "Answerer", /, *given: Arguments.args, **named: Arguments.kwargs) -> Result:
        while True:
            self.items = self._store.items
            try:
                result = method(self, *given, **named)
            except Exception:
                if self.items is self._store.items:
                    raise
            else:
                if self.items is self._store.items:
                    return result

    return repeated


class Answerer:
    """One request's use of an engine. The positions in its latest answer are those of `items`."""

    def __init__(self, peer: Peer, engine: str) -> None:
        self._spec = engine_named(engine)
        self._store = peer.store
        self.engine = peer.engines[self._spec.name]
        self.items = peer.store.items
        if not self._item_count:
            raise NotReady("the catalogue is empty", "add-items")

    @_over_one_numbering
    def predict(self, pairs: Pairs) -> Predictions:
        slots, rows = self._store.users.slots_of(pairs.users), pairs.user_index
        items, scale = self._find(pairs.items)[pairs.item_index], self.items.scale
        values, support = np.empty(len(rows), np.float32), np.zeros(len(rows), np.int32)
        provenances = []
        for start in range(0, len(slots), USERS_IN_A_BLOCK):
            profiles = self._profiles(slots[start : start + USERS_IN_A_BLOCK])
            cells = np.flatnonzero((rows >= start) & (rows < start + USERS_IN_A_BLOCK))
            values[cells] = profiles.ratings.means(scale.middle)[rows[cells] - start]
            known = cells[items[cells] != NOT_LISTED]
            if len(known):
                answer = self.engine.predict(profiles, rows[known] - start, items[known])
                values[known], support[known] = answer.values, answer.support
                provenances.append(answer.provenance)
        support[slots[rows] == UNKNOWN_USER] = 0
        provenance = Provenance.combine(provenances)
        return Predictions(values.clip(scale.low, scale.high), support, provenance)

    @_over_one_numbering
    def for_users(self, slots: Ints, options: ListOptions) -> Rankings:
        """A user who is not held has an empty history, and so gets popular items."""
        return self._ranked(self._profiles(slots), options)

    @_over_one_numbering
    def for_basket(self, basket: Sequence[str], options: ListOptions, strict: bool) -> Rankings:
        found = self._find(basket)
        unknown = [item[:80] for item, at in zip(basket, found, strict=True) if at == NOT_LISTED]
        if unknown and strict:
            raise NotFound(f"there is no item {listed(unknown)} in the catalogue or the stock")
        items = np.unique(found[found != NOT_LISTED])
        events = Rows.from_sizes([len(items)], items, np.ones(len(items)), self._item_count)
        visitor = Profiles(np.array([UNKNOWN_USER]), Rows.empty(1, self._item_count), events)
        ranked = self._ranked(visitor, options)
        if unknown:
            note = Provenance(notes=(f"unknown items were passed over: {listed(unknown)}",))
            return replace(ranked, provenance=Provenance.combine([ranked.provenance, note]))
        return ranked

    @property
    def _ranked_items(self) -> ItemIndex:
        return self.items if self._spec.ranks_own_items else self.items.catalogue_only

    @property
    def _item_count(self) -> int:
        return len(self._ranked_items)

    def _ranked(self, profiles: Profiles, options: ListOptions) -> Rankings:
        allowed, skipped = self.items.allowed(options), options.offset
        request = RankingRequest(
            profiles,
            skipped + options.count,
            options.reasons,
            None if allowed is None else allowed[: self._item_count],
        )
        ranked = self.engine.recommend(request)
        if not skipped:
            return ranked
        reasons = None if ranked.reasons is None else ranked.reasons[:, skipped:]
        page = ranked.items[:, skipped:], ranked.scores[:, skipped:]
        return Rankings(*page, ranked.provenance, reasons)

    def _profiles(self, slots: Ints) -> Profiles:
        return self._store.profiles(slots, items=self._ranked_items)

    def _find(self, ids: Sequence[str]) -> Ints:
        found = self.items.find(ids)
        return np.where(found < self._item_count, found, NOT_LISTED)
