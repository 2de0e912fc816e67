"""The durable trust lists: one record for each peer that this one has shaken hands with."""

import io

import numpy as np

from trustveil.arrays.rows import Ints
from trustveil.peer.engines.base import Peer
from trustveil.recommend.rows.shortlist import Shortlist
from trustveil.recommend.rows.trust_lists import (
    HandshakeResult,
    KeptList,
    RowVersions,
    list_lengths,
)

_SCHEMA = """
-- Lists made under other terms (level and list lengths) are not used. content is a .npz file.
CREATE TABLE IF NOT EXISTS trust_lists (
    peer TEXT PRIMARY KEY,
    terms TEXT NOT NULL,
    content BLOB NOT NULL
)
"""


class TrustListStore:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._database = peer.database
        self.revision = 0
        """Goes up with every change."""
        peer.database.migrate("trust_lists", [_SCHEMA])
        peer.publisher.on_retract(self._retract)

    @property
    def terms(self) -> str:
        level = self._peer.publisher.public_level
        return f"{level and level.noise} {list_lengths(self._peer.settings.trust)}"

    def read(self, other: str) -> HandshakeResult | None:
        statement = "SELECT content FROM trust_lists WHERE peer = ? AND terms = ?"
        found = self._database.query(statement, [other, self.terms])
        return _decode(found[0][0]) if found else None

    def write(self, other: str, lists: HandshakeResult, terms: str) -> None:
        """Rows that were retracted while the lists were being made are left out."""
        retracted = self._peer.publisher.retracted
        with self._database.transaction() as sql:
            lists = lists.without(np.append(retracted(other), retracted(self._peer.node.name)))
            sql.execute("REPLACE INTO trust_lists VALUES (?, ?, ?)", [other, terms, _encode(lists)])
            self._database.after_commit(self._count_change)

    def drop(self, other: str) -> None:
        with self._database.transaction() as sql:
            if sql.execute("DELETE FROM trust_lists WHERE peer = ?", [other]).rowcount:
                self._database.after_commit(self._count_change)

    def peers(self) -> list[str]:
        return [name for (name,) in self._database.query("SELECT peer FROM trust_lists")]

    def _count_change(self) -> None:
        self.revision += 1

    def _retract(self, owner: str, pseudonyms: Ints) -> None:
        if not len(pseudonyms):
            return
        statement = "SELECT terms, content FROM trust_lists WHERE peer = ?"
        for other in self.peers() if owner == self._peer.node.name else [owner]:
            for terms, content in self._database.query(statement, [other]):
                lists = _decode(content)
                if (remaining := lists.without(pseudonyms)) is not lists:
                    self.write(other, remaining, terms)


def _encode(lists: HandshakeResult) -> bytes:
    arrays = [lists.own.pseudonyms, lists.own.stamps, lists.their.pseudonyms, lists.their.stamps]
    kept = [(k.entries.users, k.entries.weights, k.floors, k.needed) for k in lists.lists]
    content = io.BytesIO()
    np.savez(content, *arrays, *(array for each in kept for array in each))
    return content.getvalue()


def _decode(content: bytes) -> HandshakeResult:
    with np.load(io.BytesIO(content)) as stored:
        arrays = list(stored.values())
    fours = [arrays[start : start + 4] for start in range(4, len(arrays), 4)]
    lists = (KeptList(Shortlist(u, w), floors, int(needed)) for u, w, floors, needed in fours)
    return HandshakeResult(RowVersions(*arrays[:2]), RowVersions(*arrays[2:4]), tuple(lists))
