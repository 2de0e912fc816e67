"""What the row engines take from their own peer: its rows, and what finishes an answer."""

import threading
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from trustveil.arrays.rows import Ints, Rows
from trustveil.arrays.sparse import resized
from trustveil.errors import Refused
from trustveil.network.roster import Role
from trustveil.peer.engines.base import Peer
from trustveil.peer.sharing import Published, RowLevel
from trustveil.recommend.rows.evidence import DisguisedMatrix
from trustveil.recommend.rows.finishing import RatingPrior
from trustveil.recommend.rows.recommender import LocalEvidence

_USERS_AT_ONCE = 4096
_matrices: WeakKeyDictionary[Published, DisguisedMatrix] = WeakKeyDictionary()
"""Shared among the engines, and kept for as long as the publisher keeps the rows."""


class PublishedRows:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._figures = np.zeros((0, 3))
        self._stale = set(peer.store.users.slots().tolist())
        self._stale_lock = threading.Lock()
        self._prior_lock = threading.Lock()
        self._prior: RatingPrior | None = None
        peer.store.on_change(self._changed)
        peer.store.on_forget(self._changed)

    def peers(self) -> list[str]:
        return [member.name for member in self._peer.node.roster.members(Role.PEER)]

    def grants(self, peer: str) -> bool:
        return self._peer.publisher.level_for(peer) is not None

    def level_for(self, peer: str) -> RowLevel:
        level = self._peer.publisher.level_for(peer)
        if level is None:
            raise Refused(f"{self._peer.node.name} has granted {peer} no rows")
        return level

    def public_level_for(self, peer: str) -> RowLevel:
        """The least trusted level, which is within whatever `peer` was granted."""
        granted = self.level_for(peer)
        return self._peer.publisher.public_level or granted

    def at(self, level: RowLevel | None, item_count: int) -> tuple[Published, DisguisedMatrix]:
        """The rows at a level, over a catalogue of the asker's length; none without a level."""
        if level is None:
            nobody, no_rows = np.zeros(0, np.uint64), Rows.empty(0, item_count)
            return Published(nobody, nobody, no_rows, nobody), DisguisedMatrix(no_rows)
        published = self._peer.publisher.published(level)
        if published.rows.item_count != item_count:
            rows = resized(published.rows, item_count)
            return replace(published, rows=rows), DisguisedMatrix(rows)
        return published, _matrices.setdefault(published, DisguisedMatrix(published.rows))

    def home(self, item_count: int) -> LocalEvidence:
        node = self._peer.node
        published, matrix = self.at(self._peer.publisher.level_for(node.name), item_count)
        return LocalEvidence(node.catalogue.scale, self._current_prior(), matrix, published.rows_of)

    def _changed(self, slots: Ints) -> None:
        def note() -> None:
            with self._stale_lock:
                self._stale.update(slots.tolist())

        self._peer.database.after_commit(note)

    def _current_prior(self) -> RatingPrior:
        """Private ratings are left out, since the prior shows in other users' predictions."""
        with self._prior_lock:
            with self._stale_lock:
                stale = np.array(list(self._stale), np.int64)
                self._stale.clear()
            if self._prior and not len(stale):
                return self._prior
            missing = max(int(stale.max(initial=0)) + 1 - len(self._figures), 0)
            self._figures = np.pad(self._figures, ((0, missing), (0, 0)))
            for slots in np.array_split(stale, len(stale) // _USERS_AT_ONCE + 1):
                rows = self._peer.store.rows(slots, shareable=True)
                figures = (rows.sizes, rows.means(), rows.deviations())
                self._figures[slots] = np.column_stack(figures)
            sizes, means, deviations = self._figures.T
            scale = self._peer.node.catalogue.scale
            self._prior = RatingPrior.of(sizes.astype(np.int64), means, deviations, scale)
            return self._prior
