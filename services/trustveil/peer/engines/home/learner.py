"""Keeps a peer's home model up to date.

The model is held in memory only and is fitted from the store, so nothing on disk can outlast an
erasure. Fits take turns under one lock, and each ends by replacing `current` in one step. Readers
take no lock (R21). Nothing here is read by the code that talks to other members (R19).
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trustveil.arrays.rows import Ints, Rows
from trustveil.errors import TrustveilError
from trustveil.peer.engines.base import Peer
from trustveil.peer.engines.model.sums import NetworkSums
from trustveil.peer.items import ItemIndex
from trustveil.recommend.answers import UNKNOWN_USER, Profiles
from trustveil.recommend.home.model import HistoryBatch, HomeModel
from trustveil.recommend.home.own_users import DUAL_USERS
from trustveil.recommend.home.pairs import pair_signals
from trustveil.recommend.home.signals import Signal
from trustveil.recommend.home.text import text_signals
from trustveil.recommend.model.item_model import ItemModel
from trustveil.storage.database import Database
from trustveil.storage.erasures import Act

_SCHEMA = "CREATE TABLE home_learning (only INTEGER PRIMARY KEY, enabled INTEGER NOT NULL)"
_LOOK_SECONDS = 0.25
_RETRY_SECONDS = 5.0
_REST_FACTOR = 10
"""After a fit, the next batch waits this many times as long as the fit took."""
_USERS_IN_A_READ = 4096


@dataclass(frozen=True, eq=False)
class _Outside:
    """What a model draws on besides the peer's own users."""

    items: ItemIndex
    text: Sequence[Signal] = ()
    network_version: tuple[bytes, bytes] | None = None
    network: ItemModel | None = None
    pairs: Sequence[Signal] = ()
    absence: str = "this peer has not fitted its model yet"

    def has_signals_of(self, other: "_Outside") -> bool:
        """As after a change of stock that only says what is on offer."""
        return (
            self.text is other.text
            and self.pairs is other.pairs
            and self.network is other.network
            and self.absence == other.absence
        )


@dataclass(frozen=True, eq=False)
class Fitted:
    model: HomeModel
    outside: _Outside
    has_batch: bool
    """False while the model stands in for one that has read the users."""

    @classmethod
    def of(cls, outside: _Outside, batch: HistoryBatch | None) -> Self:
        users = batch or HistoryBatch.of_nobody(len(outside.items), outside.items.scale)
        others = [*outside.text, *outside.pairs]
        model = HomeModel.weighed(users, others, outside.network, outside.absence)
        return cls(model, outside, batch is not None)


class Learner:
    def __init__(self, peer: Peer, sums: NetworkSums) -> None:
        self._store, self._database, self._sums = peer.store, peer.database, sums
        self._settings = peer.settings.home
        self._fitting, self._noting = threading.Lock(), threading.Lock()
        self._changed: dict[int, float] = {}
        """The slots that have changed since the last batch, and when each first did."""
        self._withdrawn: list[Ints] = []
        self._rested_at = 0.0
        self.enabled = _stored_choice(peer.database)
        self.current = Fitted.of(_Outside(peer.store.items), None)
        peer.store.on_change(lambda slots: peer.database.after_commit(lambda: self._note(slots)))
        peer.store.on_withdraw(self._withdraw)
        peer.store.journal.on(Act.HOME_OFF, lambda _: self.switch(False))
        peer.node.every(_LOOK_SECONDS, self._fit_if_due)
        # A small peer is fitted before it serves. A large one starts without its own users.
        with suppress(TrustveilError):
            if peer.store.users.count() <= DUAL_USERS:
                self.fit()
            else:
                self.current = Fitted.of(self._outside_now(), None)

    def fit(self, with_changes: bool = True) -> Fitted:
        """Do whatever is out of date. Without `with_changes`, users' new entries may wait."""
        with self._fitting, self._failing_closed():
            old, outside, began = self.current, self._outside_now(), time.monotonic()
            before, items = old.outside.items, outside.items
            moved = before is not items and (before.ids, before.scale) != (items.ids, items.scale)
            if moved or not old.has_batch or (with_changes and self._changed):
                self.current = Fitted.of(outside, self._next_batch(items))
                self._rested_at = began + _REST_FACTOR * (time.monotonic() - began)
            elif outside.has_signals_of(old.outside):
                self.current = replace(old, outside=outside)
            else:
                self.current = Fitted.of(outside, old.model.batch)
            return self.current

    def switch(self, enabled: bool) -> None:
        with self._fitting:
            with self._database.transaction() as sql:
                sql.execute("REPLACE INTO home_learning VALUES (1, ?)", [enabled])
                if self.enabled and not enabled:
                    self._store.journal.record(Act.HOME_OFF)
            if enabled != self.enabled:
                self.enabled, self.current = enabled, Fitted.of(self.current.outside, None)
        self.fit()

    def _fit_if_due(self) -> None:
        fitted, now, settings = self.current, time.monotonic(), self._settings
        with self._noting:
            waiting, since = len(self._changed), next(iter(self._changed.values()), now)
        is_full = waiting >= settings.batch_users or now - since > 60 * settings.batch_minutes
        if (is_full or not fitted.has_batch) and now >= self._rested_at:
            self.fit()
        elif fitted.has_batch and self._is_outdated(fitted.outside):
            self.fit(with_changes=False)

    def _is_outdated(self, outside: _Outside) -> bool:
        return (
            outside.items is not self._store.items or outside.network_version != self._sums.version
        )

    def _outside_now(self) -> _Outside:
        old, version = self.current.outside, self._sums.version
        if not self._is_outdated(old):
            return old
        network, pairs, text = self._sums.model(), old.pairs, old.text
        if old.network_version is None or version[1] != old.network_version[1]:
            counts = self._sums.pair_counts()
            pairs = pair_signals(counts) if counts else []
        # Read last, so that it holds every item that the network's sums name.
        items = self._store.items
        if old.network_version is None or _description(items) != _description(old.items):
            text = text_signals(items.titles, items.attributes, items.popularity)
        return _Outside(items, text, version, network, pairs, self._sums.absence())

    def _note(self, slots: Ints) -> None:
        now = time.monotonic()
        with self._noting:
            for slot in slots.tolist() if self.enabled else ():
                self._changed.setdefault(slot, now)

    def _withdraw(self, slots: Ints) -> None:
        """Several callers at once are served by one fit."""
        self._note(slots)
        with self._noting:
            self._withdrawn.append(slots)
        with self._fitting, self._failing_closed():
            with self._noting:
                waiting, self._withdrawn = self._withdrawn, []
            if waiting:
                old, slots = self.current, np.unique(np.concatenate(waiting))
                choices = self._store.users.choices(slots)
                offered = np.where([c.share != "none" for c in choices], slots, UNKNOWN_USER)
                remaining = replace(self._shareable(offered, old.outside.items), slots=slots)
                if (batch := old.model.batch.reduced_to(remaining)) is not old.model.batch:
                    self.current = Fitted.of(old.outside, batch)

    def _next_batch(self, items: ItemIndex) -> HistoryBatch:
        with self._noting:
            self._changed = {}
        slots = self._store.users.sharing("rows", "pairs", "sums")
        if not (self.enabled and len(slots) and len(items)):
            return HistoryBatch.of_nobody(len(items), items.scale)
        return HistoryBatch.fit(self._shareable(slots, items), items.scale)

    def _shareable(self, slots: Ints, items: ItemIndex) -> Profiles:
        blocks = np.array_split(slots, 1 + len(slots) // _USERS_IN_A_READ)
        parts = [self._store.profiles(block, shareable=True, items=items) for block in blocks]
        events = [part.events for part in parts if part.events is not None]
        ratings = Rows.stack([part.ratings for part in parts])
        return Profiles(slots, ratings, Rows.stack(events) if events else None)

    @contextmanager
    def _failing_closed(self) -> Iterator[None]:
        """A fit that fails may have left someone in, so the model starts again from nobody."""
        try:
            yield
        except Exception:
            self.current = Fitted.of(self.current.outside, None)
            self._rested_at = time.monotonic() + _RETRY_SECONDS
            raise


def _description(items: ItemIndex) -> tuple[object, ...]:
    return items.ids, items.titles, items.attributes, items.catalogue.published_popularity


def _stored_choice(database: Database) -> bool:
    """Until the operator chooses, it is on, except where users joined under version 0.1.0."""
    database.migrate("home", [_SCHEMA])
    chosen = database.query("SELECT enabled FROM home_learning")
    return bool(chosen[0][0]) if chosen else not database.was_upgraded
