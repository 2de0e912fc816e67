"""A peer's last few models, or pair counts, so that its operator can go back to one."""

import hashlib
import sqlite3
import time
from collections.abc import Callable, Sequence
from itertools import pairwise

from trustveil.errors import Conflict, NotFound
from trustveil.storage.checksums import with_checksum
from trustveil.storage.database import Database
from trustveil.wire.v1 import model_pb2 as pb

LATEST, NONE = "latest", "none"
_SCHEMA = """
CREATE TABLE sum_versions (
    number INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT NOT NULL UNIQUE,
    received REAL NOT NULL,
    source TEXT NOT NULL,
    content BLOB NOT NULL
);
-- The version that the operator chose in place of the latest; '' for none at all.
CREATE TABLE chosen_versions (kind TEXT PRIMARY KEY, name TEXT NOT NULL)
"""


def name_of(trainings: Sequence[bytes]) -> str:
    """The same on every peer."""
    return hashlib.sha256(b"".join(trainings)).hexdigest()[:10]


def insert_version(
    sql: sqlite3.Connection, kind: str, name: str, source: str, content: bytes
) -> None:
    sql.execute(
        "INSERT INTO sum_versions VALUES (NULL, ?, ?, ?, ?, ?)",
        (kind, name, time.time(), source, with_checksum(content)),
    )


class Versions:
    """`latest` and `in_use` are names, and are empty where there is no such version."""

    def __init__(
        self,
        database: Database,
        kind: str,
        most: int,
        migrations: Sequence[str | Callable[[sqlite3.Connection], object]] = (),
    ) -> None:
        self._database = database
        self._kind = kind
        self._most = most
        self._listeners: list[Callable[[], None]] = []
        database.migrate("sum_versions", [_SCHEMA])
        database.migrate(kind, migrations)
        self.latest, self.in_use = self._names()

    def on_change(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)

    def kept(self) -> list[pb.KeptVersion]:
        """Oldest first."""
        found = self._database.query(
            "SELECT name, received, source FROM sum_versions WHERE kind = ? ORDER BY number",
            [self._kind],
        )
        return [
            pb.KeptVersion(
                kind=self._kind, name=name, received=at, source=source, in_use=name == self.in_use
            )
            for name, at, source in found
        ]

    def content(self, name: str) -> bytes:
        """Empty for the empty name."""
        if not name:
            return b""
        statement = "SELECT content FROM sum_versions WHERE kind = ? AND name = ?"
        if not (found := self._database.query(statement, [self._kind, name])):
            raise NotFound(f"no version is named {name[:20]!r}", "list-versions")
        return self._database.verified(found[0][0])

    def add(self, name: str, source: str, content: bytes) -> None:
        with self._database.transaction() as sql:
            if self._database.query("SELECT 1 FROM sum_versions WHERE name = ?", [name]):
                raise Conflict(f"a version named {name} is stored already")
            insert_version(sql, self._kind, name, source, content)
            if len(kept := self.kept()) > self._most:
                sql.execute("DELETE FROM sum_versions WHERE name = ?", [self._least_useful(kept)])
            self._database.after_commit(self._announce)

    def use(self, name: str) -> None:
        """Use a kept version, NONE or LATEST, until this is called again."""
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM chosen_versions WHERE kind = ?", [self._kind])
            if name != LATEST:
                chosen = "" if name == NONE else name or "?"
                self.content(chosen)
                sql.execute("INSERT INTO chosen_versions VALUES (?, ?)", (self._kind, chosen))
            self._database.after_commit(self._announce)

    def _least_useful(self, kept: list[pb.KeptVersion]) -> str:
        """Of the older half, the one that was the latest for the shortest time.

        Dropping the oldest would let a burst of spoiled versions push out every good one.
        """
        spans = {old.name: new.received - old.received for old, new in pairwise(kept)}
        older = [each.name for each in kept[: -(self._most // 2)] if not each.in_use]
        return min(older, key=spans.__getitem__)

    def _names(self) -> tuple[str, str]:
        [(latest, chosen)] = self._database.query(
            "SELECT (SELECT name FROM sum_versions WHERE kind = ?1 ORDER BY number DESC LIMIT 1),"
            " (SELECT name FROM chosen_versions WHERE kind = ?1)",
            [self._kind],
        )
        return latest or "", (latest or "") if chosen is None else chosen

    def _announce(self) -> None:
        before, (self.latest, self.in_use) = self.in_use, self._names()
        for listener in self._listeners if self.in_use != before else ():
            listener()
