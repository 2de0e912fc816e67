"""Turns a peer's ratings into published rows, and is the engines' only source of them."""

import threading
from contextlib import suppress

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.errors import Conflict, LimitExceeded, NotReady, Refused
from trustveil.network.roster import EVERYONE
from trustveil.peer.sharing.archive import BASE, Archive, Published
from trustveil.peer.sharing.grants import GrantStore, PairsGrant, RowGrants, RowLevel, less_trusted
from trustveil.peer.sharing.retractions import RetractionListener, Retractions
from trustveil.peer.store import InteractionStore
from trustveil.privacy.decoys import filled_in, own_popularity
from trustveil.privacy.disguise import DisguiseSettings, disguise, due
from trustveil.privacy.randomness import secure_generator
from trustveil.runtime.node import Node
from trustveil.storage.database import Database
from trustveil.storage.erasures import Act, JournalEntry

_HOME = RowLevel("home", BASE)


class Publisher:
    """The database's lock guards the state in memory too: it changes only as a transaction ends."""

    def __init__(
        self, node: Node, database: Database, store: InteractionStore, settings: DisguiseSettings
    ) -> None:
        self.node = node
        self.store = store
        self._database = database
        self._settings = settings
        self._archive = Archive(database)
        self._grants = GrantStore(database)
        self.retractions = Retractions(node, database, self._archive)
        self.terms: RowGrants = self._grants.read()
        self._cache: dict[tuple[float, int], Published] = {}
        self._publishing = threading.Lock()
        self.pairs_grant = PairsGrant(database, store.journal)
        self._changed = set(store.users.slots().tolist())
        self._declined: str | None = None
        store.on_change(self._user_changed)
        store.on_forget(self._user_forgotten)
        store.journal.on(Act.LOWER_ROWS, self._lower_again)
        node.warn(lambda: self._declined)
        node.warn(self._retraction_warning)
        node.warn(self._dormant_grants_warning)

    def level_for(self, peer: str) -> RowLevel | None:
        """The level from which everything sent to `peer` is computed; None if it gets nothing."""
        if peer == self.node.name and self.public_level:
            return _HOME
        return self.terms.level_for(peer)

    @property
    def public_level(self) -> RowLevel | None:
        """The level for whatever goes through a super-peer or is passed onward."""
        return self.terms.public_level

    def published(self, level: RowLevel) -> Published:
        """The rows at a level, for an engine. After a restore they may hold people who were erased
        since, so until it is confirmed only this peer itself gets any."""
        if level is not _HOME:
            self.node.require_latest()
        return self.stored(level)

    def stored(self, level: RowLevel) -> Published:
        """The stored rows at a level. It is the same object for as long as nothing changes."""
        # A change replaces the cache, so rows that were read just before it do not outlive it.
        cache, key = self._cache, (level.noise, len(self.node.catalogue))
        return cache.get(key) or cache.setdefault(key, self._archive.read(*key))

    def row_of(self, slot: int) -> dict[str, object]:
        """What others can see, or could before it was withdrawn, of one user's row."""
        ids = self.node.catalogue.items
        level = self.terms.best_granted or self.terms.levels[0]
        items, values = self._archive.rows_of(np.array([slot]), level.noise, len(ids)).row(0)
        cells = zip(items.tolist(), values.tolist(), strict=True)
        return {"level": level.name, "cells": [{"item": ids[at], "value": z} for at, z in cells]}

    def publish_if_idle(self) -> tuple[str, ...]:
        """For a request that is being answered, which must not wait behind an import."""
        if self.public_level and not self._changed:
            return ()
        with self._publishing:
            return () if self.public_level and self._database.is_writing() else self.publish()

    def publish(self) -> tuple[str, ...]:
        """Disguise and store the ratings that are due. Gives the reason if it may not."""
        if not self.public_level:
            return (
                f"{self.node.name} shares no rows, as its operator has granted none to everyone",
            )
        if not self._changed:
            return ()
        try:
            self.node.require_latest()
            with self._database.transaction():
                self._publish_changed()
                self._database.after_commit(self._changed.clear)
        except NotReady as reason:
            self._declined = f"{self.node.name} publishes no new ratings: {reason}"
            return (self._declined,)
        self._declined = None
        return ()

    def on_retract(self, listener: RetractionListener) -> None:
        """Hear, inside the transaction, of rows retracted by this node or by another."""
        self.retractions.listen(listener)

    def retracted(self, peer: str) -> Ints:
        """The pseudonyms of all rows that `peer` is known to have retracted."""
        return self.retractions.of(peer)

    def is_erased(self, slot: int) -> bool:
        return slot in self._archive.erased_slots()

    def grant(self, peer: str, name: str, noise: float | None) -> None:
        """Give `peer` a level; with `noise`, name that level and draw it first."""
        with self._database.transaction():
            if peer != EVERYONE and not self.public_level:
                raise Refused(
                    "rows that one peer holds also pass through super-peers, which shows the least "
                    "trusted level to the whole network, so that takes a grant to everyone first",
                    "grant-everyone",
                )
            if noise is not None:
                self._grants.name_level(RowLevel(name, noise))
                if all(level.noise != noise for level in self.terms.levels):
                    self.node.require_latest()
                    self._archive.add_level(noise, len(self.node.catalogue), secure_generator())
                    if self._archive.has_rows():
                        self.store.journal.tally(Act.PUBLISH)
            self._set_grant(peer, self._grants.read().level_named(name))

    def revoke(self, peer: str) -> None:
        self._set_grant(peer, None)

    def _set_grant(self, peer: str, level: RowLevel | None) -> None:
        with self._database.transaction():
            self._grants.set(peer, level)
            terms = self._grants.read()
            if terms.shows_less_than(self.terms):
                self.store.journal.record(Act.LOWER_ROWS, peer, level=level and vars(level))
            self._database.after_commit(lambda: setattr(self, "terms", terms))

    def _lower_again(self, entry: JournalEntry) -> None:
        """Leave each peer that the act concerned with the less trusted of its level and that."""
        level = RowLevel(**fields) if (fields := entry.details["level"]) else None
        with self._database.transaction():
            try:
                if level:
                    self._grants.name_level(level)
                    noise, item_count = level.noise, len(self.node.catalogue)
                    self._archive.add_level(noise, item_count, secure_generator())
            except (Conflict, LimitExceeded):  # Levels were named in a rehearsal.
                level = None
            held = self._grants.read().grants
            # A grant to everyone replaces the others, so they are set after it.
            others = held.keys() - {EVERYONE} if entry.scope == EVERYONE else ()
            for peer in (entry.scope, *others):
                self._set_grant(peer, less_trusted(held.get(peer, held.get(EVERYONE)), level))

    def _publish_changed(self) -> None:
        slots = np.array(sorted(self._changed - self._archive.erased_slots()), np.int64)
        choices = self.store.users.choices(slots)
        willing = np.array([choice.share == "rows" for choice in choices], bool)
        extra_noise = np.array([choice.extra_noise for choice in choices])[willing]
        slots = slots[willing]
        ratings = self.store.rows(slots, shareable=True)
        before = self._archive.rows_of(slots, BASE, ratings.item_count)
        new = ratings.where(due(ratings, before))
        if not len(new.items):
            return
        popularity = kinds = None
        if self._settings.needs_popularity:
            popularity, kinds = self._popularity(new, before), self._kinds(new.item_count)
        rng, scale, settings = secure_generator(), self.node.catalogue.scale, self._settings
        batch = disguise(ratings, scale, settings, rng, popularity, before, extra_noise, kinds)
        self._archive.extend(slots, batch, rng)
        self.store.journal.tally(Act.PUBLISH)
        self._database.after_commit(self._drop_cache)

    def _popularity(self, new: Rows, before: Rows) -> Floats:
        """The catalogue's, and the node's own for the items that it has none for."""
        public = self.node.catalogue.popularity
        if public is None:
            return self._own_popularity(new, before)
        public = public[: new.item_count]
        if not public.all():
            with suppress(NotReady):
                return filled_in(public, self._own_popularity(new, before))
        return public

    def _kinds(self, item_count: int) -> Ints:
        """Items whose popularity is in doubt: 1 if listed later, 2 if the catalogue omits it."""
        kinds = self._archive.listed_later(item_count).astype(np.int64)
        public = self.node.catalogue.popularity
        if public is not None:
            kinds[public[:item_count] == 0] = 2
        return kinds

    def _own_popularity(self, new: Rows, before: Rows) -> Floats:
        """Counts of the cells that are or are about to be out.

        Counting any other rating, such as a private one, would show it in other users' decoys.
        """
        out = self._archive.read(BASE, new.item_count).rows
        newcomers = int(np.count_nonzero(new.sizes[before.sizes == 0]))
        return own_popularity(out.item_sizes() + new.item_sizes(), len(out) + newcomers)

    def _user_changed(self, slots: Ints) -> None:
        self._changed.update(slots.tolist())
        willing = np.array(
            [choice.share == "rows" for choice in self.store.users.choices(slots)], bool
        )
        withdrawn = self._archive.set_withdrawn(slots[~willing].tolist(), True)
        returned = self._archive.set_withdrawn(slots[willing].tolist(), False)
        if withdrawn or returned:
            self._offer_changed(withdrawn)

    def _user_forgotten(self, slots: Ints) -> None:
        if erased := self._archive.erase(slots.tolist()):
            self._offer_changed(erased)

    def _offer_changed(self, retracted: list[int]) -> None:
        self._drop_cache()
        self._database.after_commit(self._drop_cache)
        self.retractions.own_list_changed(retracted)

    def _drop_cache(self) -> None:
        self._cache = {}

    def _dormant_grants_warning(self) -> str | None:
        if self.public_level or not any(self.terms.grants.values()):
            return None
        return f"{self.node.name}'s grants to single peers have no effect without one to everyone"

    def _retraction_warning(self) -> str | None:
        if untold := ", ".join(self.retractions.untold()):
            return f"{untold} will hear of the rows that {self.node.name} retracted once reachable"
        return None
