"""What an operator has granted: rows, by level and by peer, and pair counts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from trustveil.errors import Conflict, InvalidInput, LimitExceeded, NotFound
from trustveil.network.roster import EVERYONE
from trustveil.storage.database import Database
from trustveil.storage.erasures import Act, Journal

MOST_LEVELS = 16
MOST_NOISE = 100.0

_LEVEL_NAME = re.compile(r"\w[\w.-]{0,63}")
_SCHEMA = """
CREATE TABLE IF NOT EXISTS share_levels (name TEXT PRIMARY KEY, noise REAL NOT NULL);
INSERT OR IGNORE INTO share_levels VALUES ('standard', 0);
CREATE TABLE IF NOT EXISTS share_grants (peer TEXT PRIMARY KEY, level TEXT REFERENCES share_levels)
"""


@dataclass(frozen=True)
class RowLevel:
    name: str
    noise: float
    """The variance, in z-scores, of the noise that it adds to the node's disguise."""


@dataclass(frozen=True)
class RowGrants:
    """The levels, most trusted first, and the grants. A grant of None shuts a peer out.

    Rows pass through super-peers and onward, so whoever shares any shows the least trusted level
    to the whole network. No grant therefore counts unless there is one to everyone.
    """

    levels: tuple[RowLevel, ...]
    grants: Mapping[str, RowLevel | None]

    def level_for(self, peer: str) -> RowLevel | None:
        everyone = self.grants.get(EVERYONE)
        return everyone and self.grants.get(peer, everyone)

    @property
    def public_level(self) -> RowLevel | None:
        """The least trusted level, granted or not, so that revoking a grant never lowers it."""
        return self.levels[-1] if self.grants.get(EVERYONE) else None

    @property
    def best_granted(self) -> RowLevel | None:
        """The most trusted level that anyone holds: the most that any coalition can learn."""
        held = self.grants.values() if self.public_level else ()
        return next((level for level in self.levels if level in held), None)

    def shows_less_than(self, other: "RowGrants") -> bool:
        """Whether some peer, or the network as a whole, sees less under these grants."""
        pairs = [(self.level_for(p), other.level_for(p)) for p in {*self.grants, *other.grants}]
        pairs.append((self.public_level, other.public_level))
        return any(less_trusted(theirs, ours) != theirs for ours, theirs in pairs)

    def level_named(self, name: str) -> RowLevel:
        for level in self.levels:
            if level.name == name:
                return level
        raise NotFound(
            f"no level is named {name!r}; choose from "
            f"{', '.join(level.name for level in self.levels)}",
            "name-level",
        )


def less_trusted(one: RowLevel | None, other: RowLevel | None) -> RowLevel | None:
    return one and other and max(one, other, key=lambda level: level.noise)


class GrantStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.migrate("row_grants", [_SCHEMA])

    def read(self) -> RowGrants:
        with self._database.snapshot() as sql:
            named = sql.execute("SELECT name, noise FROM share_levels ORDER BY noise, rowid")
            levels = {name: RowLevel(name, noise) for name, noise in named}
            granted = sql.execute("SELECT peer, level FROM share_grants ORDER BY peer")
            return RowGrants(
                tuple(levels.values()), {peer: levels.get(name) for peer, name in granted}
            )

    def name_level(self, level: RowLevel) -> None:
        if not _LEVEL_NAME.fullmatch(level.name):
            raise InvalidInput("a level's name is up to 64 letters, digits, dots and dashes")
        if not 0 <= level.noise <= MOST_NOISE:
            raise InvalidInput(f"a level's noise is a variance from 0 to {MOST_NOISE:g}")
        with self._database.transaction() as sql:
            noises = {known.name: known.noise for known in self.read().levels}
            if noises.setdefault(level.name, level.noise) != level.noise:
                raise Conflict(
                    f"level {level.name!r} has noise {noises[level.name]:g}, and a level never "
                    "changes; choose another name"
                )
            if len(noises) > MOST_LEVELS:
                raise LimitExceeded(f"a node has at most {MOST_LEVELS} levels; grant one of them")
            sql.execute(
                "INSERT OR IGNORE INTO share_levels VALUES (?, ?)", (level.name, level.noise)
            )

    def set(self, peer: str, level: RowLevel | None) -> None:
        """Grant a level, or none. For EVERYONE, this replaces every earlier grant."""
        with self._database.transaction() as sql:
            if peer == EVERYONE:
                sql.execute("DELETE FROM share_grants")
            name = level.name if level else None
            sql.execute("REPLACE INTO share_grants VALUES (?, ?)", (peer, name))


class PairsGrant:
    """Whether the peer adds its users' events to the network's pair counts."""

    def __init__(self, database: Database, journal: Journal | None = None) -> None:
        self._database = database
        self._journal = journal or Journal()
        self._journal.on(Act.REVOKE_PAIRS, lambda _: self.set(False))
        database.migrate("pairs_grant", ["CREATE TABLE pairs_grant (only INTEGER PRIMARY KEY)"])

    @property
    def is_given(self) -> bool:
        return bool(self._database.query("SELECT 1 FROM pairs_grant"))

    def set(self, given: bool) -> None:
        with self._database.transaction() as sql:
            if self.is_given and not given:
                self._journal.record(Act.REVOKE_PAIRS)
            sql.execute(
                "REPLACE INTO pairs_grant VALUES (1)" if given else "DELETE FROM pairs_grant"
            )


def grant_pairs(database: Database) -> None:
    PairsGrant(database).set(True)


def grant_everyone(database: Database, level_name: str) -> None:
    """Let every peer see the disguised rows with no further noise; for a node not yet running."""
    grants, level = GrantStore(database), RowLevel(level_name, 0.0)
    grants.name_level(level)
    grants.set(EVERYONE, level)
