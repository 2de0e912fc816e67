"""Each table's levels, which recipient may fetch which, and which editions they have fetched."""

from trustveil.errors import NotFound, listed
from trustveil.owner.store import StoredTable
from trustveil.storage.database import Database
from trustveil.tables.levels import Level
from trustveil.tables.summaries import Holding

_FIRST = """
CREATE TABLE IF NOT EXISTS levels (
    table_id INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE, name TEXT NOT NULL,
    settings TEXT NOT NULL, released INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (table_id, name)
);
CREATE TABLE IF NOT EXISTS grants (
    table_id INTEGER NOT NULL, recipient TEXT NOT NULL, level TEXT NOT NULL,
    PRIMARY KEY (table_id, recipient),
    FOREIGN KEY (table_id, level) REFERENCES levels ON DELETE CASCADE
)
"""
_EDITIONS = """
ALTER TABLE levels ADD COLUMN released_by_0_1 INTEGER NOT NULL DEFAULT 0;
UPDATE levels SET released_by_0_1 = released;
CREATE TABLE holdings (
    table_id INTEGER NOT NULL, recipient TEXT NOT NULL, level TEXT NOT NULL,
    edition INTEGER NOT NULL, PRIMARY KEY (table_id, recipient, level),
    FOREIGN KEY (table_id, level) REFERENCES levels ON DELETE CASCADE
);
INSERT INTO holdings
SELECT DISTINCT tables.id, recipient, level, 1 FROM ledger
    JOIN tables ON tables.name = table_name AND policy IS NOT NULL
    JOIN levels ON table_id = tables.id AND levels.name = level
WHERE event = 'release' AND ledger.id > (
    SELECT coalesce(max(id), 0) FROM ledger WHERE table_name = tables.name AND event = 'remove'
)
"""
_EXTENT = "ALTER TABLE levels ADD COLUMN released_extent INTEGER NOT NULL DEFAULT 0"


class Grants:
    def __init__(self, database: Database) -> None:
        """The ledger's table must exist."""
        self._database = database
        database.migrate("grants", [_FIRST, _EDITIONS, _EXTENT])

    def levels(self, table: StoredTable) -> dict[str, Level]:
        """The most trusted first, and the synthetic ones last."""
        return self._levels(table, "true")

    def released_levels(self, table: StoredTable) -> dict[str, Level]:
        return self._levels(table, "released")

    def old_levels(self, table: StoredTable) -> list[Level]:
        """Those of which 0.1.0 released a copy, which must stay as it was."""
        return list(self._levels(table, "released_by_0_1").values())

    def level(self, table: StoredTable, name: str) -> Level:
        levels = self.levels(table)
        if name not in levels:
            others = f", only {listed(list(levels), 20)}" if levels else ""
            raise NotFound(f"{table.name} has no level {name!r}{others}", "level-settings")
        return levels[name]

    def holders(self, table: StoredTable) -> dict[str, str]:
        """The level of each recipient."""
        statement = "SELECT recipient, level FROM grants WHERE table_id = ? ORDER BY recipient"
        return dict(self._database.query(statement, [table.id]))

    def holdings(self, table: StoredTable) -> list[Holding]:
        """What has been fetched of the real rows, also by those whose grant was withdrawn."""
        rows = self._database.query(
            "SELECT recipient, level, edition FROM holdings WHERE table_id = ? ORDER BY 1, 2",
            [table.id],
        )
        levels = self.levels(table)
        return [Holding(*row) for row in rows if not levels[row[1]].synthetic]

    def open_to(self, table: StoredTable, recipient: str) -> dict[str, Level]:
        """The recipient's own level, then all that are no more trusted; none without a grant.

        Real rows cannot be ranked against an epsilon, so a level of them opens only the least
        trusted synthetic level that the policy names.
        """
        if (name := self.holders(table).get(recipient)) is None:
            return {}
        levels = self.levels(table)
        own = levels[name]
        named = [n for n, level in levels.items() if level.synthetic and n in table.policy.levels]
        return {name: own} | {
            other: level
            for other, level in levels.items()
            if own.covers(level) and (level.synthetic == own.synthetic or other in named[-1:])
        }

    def define(self, table: StoredTable, name: str, level: Level) -> None:
        self._run(
            "INSERT OR IGNORE INTO levels (table_id, name, settings) VALUES (?, ?, ?)",
            table.id,
            name,
            level.model_dump_json(exclude_unset=True),
        )

    def give(self, table: StoredTable, recipient: str, level: str) -> None:
        self._run("INSERT OR REPLACE INTO grants VALUES (?, ?, ?)", table.id, recipient, level)
        self._prune(table)

    def withdraw(self, table: StoredTable, recipient: str) -> None:
        self._run("DELETE FROM grants WHERE table_id = ? AND recipient = ?", table.id, recipient)
        self._prune(table)

    def mark_released(self, table: StoredTable, recipient: str, level: str) -> None:
        self._run("UPDATE levels SET released = 1 WHERE table_id = ? AND name = ?", table.id, level)
        holding = table.id, recipient, level, table.edition
        self._run("INSERT OR REPLACE INTO holdings VALUES (?, ?, ?, ?)", *holding)

    def extend_release(self, table: StoredTable, level: str, extent: int) -> bool:
        """Whether a copy of this many batches or cohorts is more than the level has released."""
        with self._database.transaction() as sql:
            statement = (
                "UPDATE levels SET released_extent = ?1"
                " WHERE table_id = ?2 AND name = ?3 AND released_extent < ?1"
            )
            return sql.execute(statement, (extent, table.id, level)).rowcount > 0

    def mark_all_released(self, table: StoredTable) -> None:
        self._run("UPDATE levels SET released = 1 WHERE table_id = ?", table.id)

    def remove(self, table: StoredTable) -> None:
        self._run("DELETE FROM levels WHERE table_id = ?", table.id)

    def _levels(self, table: StoredTable, condition: str) -> dict[str, Level]:
        rows = self._database.query(
            f"SELECT name, settings FROM levels WHERE table_id = ? AND {condition} ORDER BY rowid",
            [table.id],
        )
        found = [(name, Level.model_validate_json(settings)) for name, settings in rows]
        return dict(sorted(found, key=lambda pair: pair[1].rank))

    def _prune(self, table: StoredTable) -> None:
        """A mistyped level that nobody holds or has fetched should not constrain later ones."""
        unreleased = self._levels(table, "NOT released").keys()
        for name in unreleased - table.policy.levels - {*self.holders(table).values()}:
            self._run("DELETE FROM levels WHERE table_id = ? AND name = ?", table.id, name)

    def _run(self, statement: str, *parameters: object) -> None:
        with self._database.transaction() as sql:
            sql.execute(statement, parameters)
