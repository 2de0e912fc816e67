"""Tells other peers which rows are gone, and hears the same from them.

A peer sends its whole list, so a message may be repeated or missed. It sends again until the
other side answers, and now and then after that, in case the other side was restored from a backup.
"""

import time
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from trustveil.arrays.rows import Ints
from trustveil.errors import TrustveilError
from trustveil.network.roster import Role
from trustveil.peer.sharing.archive import Archive
from trustveil.runtime.node import Node
from trustveil.storage.database import Database
from trustveil.transport.concurrency import fan_out
from trustveil.wire.arrays import pack
from trustveil.wire.v1 import sharing_pb2 as pb
from trustveil.wire.v1.sharing_pb2_grpc import SharingServiceStub

RetractionListener: TypeAlias = Callable[[str, Ints], None]
"""Called with a peer's name and the pseudonyms of the rows that it has just retracted."""

_RETRY_SECONDS = 0.5
_REMINDER_SECONDS = 600
_CALL_SECONDS = 10
_SCHEMA = """
CREATE TABLE IF NOT EXISTS retraction_revision (id INTEGER PRIMARY KEY, revision INTEGER NOT NULL);
INSERT OR IGNORE INTO retraction_revision VALUES (1, 0);
CREATE TABLE IF NOT EXISTS retracted_by_others (peer TEXT PRIMARY KEY, pseudonyms BLOB NOT NULL)
"""


class Retractions:
    def __init__(self, node: Node, database: Database, archive: Archive) -> None:
        self._node = node
        self._database = database
        self._archive = archive
        self._listeners: list[RetractionListener] = []
        self._told: dict[str, tuple[int, float]] = {}
        database.migrate("retractions", [_SCHEMA])
        node.every(_RETRY_SECONDS, self.deliver)

    def listen(self, listener: RetractionListener) -> None:
        self._listeners.append(listener)

    def of(self, peer: str) -> Ints:
        if peer == self._node.name:
            return np.array(self._archive.retracted(), np.uint64)
        statement = "SELECT pseudonyms FROM retracted_by_others WHERE peer = ?"
        found = self._database.query(statement, [peer])
        return np.frombuffer(found[0][0] if found else b"", "<u8")

    def own_list_changed(self, retracted: list[int]) -> None:
        with self._database.transaction() as sql:
            sql.execute("UPDATE retraction_revision SET revision = revision + 1")
            self._announce(self._node.name, np.array(retracted, np.uint64))

    def receive(self, peer: str, pseudonyms: Ints) -> None:
        with self._database.transaction() as sql:
            new = np.setdiff1d(pseudonyms, self.of(peer))
            content = pseudonyms.astype("<u8").tobytes()
            sql.execute("REPLACE INTO retracted_by_others VALUES (?, ?)", (peer, content))
            self._announce(peer, new)
        if len(new):
            self._database.purge_log()

    def untold(self) -> list[str]:
        """The peers that have not confirmed the present list since this node started."""
        revision = self._revision()
        return [name for name in self._others() if self._told.get(name, (0, 0))[0] != revision]

    def deliver(self) -> None:
        now = time.monotonic()
        reminded = (name for name, (_, at) in self._told.items() if now - at > _REMINDER_SECONDS)
        names = set(self.untold()).union(reminded).intersection(self._others())
        if not names:
            return
        with self._database.snapshot():
            revision = self._revision()
            request = pb.RetractRequest(pseudonyms=pack(self.of(self._node.name)))

        def tell(name: str) -> None:
            self._node.channels.stub(name, SharingServiceStub).Retract(
                request, timeout=_CALL_SECONDS
            )
            self._told[name] = revision, now

        fan_out(names, tell, absent=TrustveilError)

    def _announce(self, peer: str, pseudonyms: Ints) -> None:
        for listener in self._listeners if len(pseudonyms) else ():
            listener(peer, pseudonyms)

    def _revision(self) -> int:
        return int(self._database.query("SELECT revision FROM retraction_revision")[0][0])

    def _others(self) -> list[str]:
        peers = self._node.roster.members(Role.PEER)
        return [peer.name for peer in peers if peer.name != self._node.name]
