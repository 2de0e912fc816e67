"""Each table's levels, and which recipient holds which."""

from trustveil.errors import NotFound, listed
from trustveil.owner.store import StoredTable
from trustveil.storage.database import Database
from trustveil.tables.levels import Level

_SCHEMA = """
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


class Grants:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.migrate("grants", [_SCHEMA])

    def levels(self, table: StoredTable) -> dict[str, Level]:
        """The most trusted first."""
        rows = self._database.query(
            "SELECT name, settings FROM levels WHERE table_id = ? ORDER BY rowid", [table.id]
        )
        found = [(name, Level.model_validate_json(settings)) for name, settings in rows]
        return dict(sorted(found, key=lambda pair: pair[1].order))

    def level(self, table: StoredTable, name: str) -> Level:
        levels = self.levels(table)
        if name not in levels:
            raise NotFound(
                f"{table.name} has no level {name!r}"
                + (f", only {listed(list(levels), 20)}" if levels else "")
                + "; a grant can also make one from --noise, --k and --replace"
            )
        return levels[name]

    def holders(self, table: StoredTable) -> dict[str, str]:
        """The level of each recipient."""
        return dict(
            self._database.query(
                "SELECT recipient, level FROM grants WHERE table_id = ? ORDER BY recipient",
                [table.id],
            )
        )

    def open_to(self, table: StoredTable, recipient: str) -> dict[str, Level]:
        """The recipient's own level, then all that are no more trusted; none without a grant."""
        if (own := self.holders(table).get(recipient)) is None:
            return {}
        levels = self.levels(table)
        return {own: levels[own]} | {n: lv for n, lv in levels.items() if levels[own].covers(lv)}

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

    def mark_released(self, table: StoredTable, level: str) -> None:
        self._run("UPDATE levels SET released = 1 WHERE table_id = ? AND name = ?", table.id, level)

    def erase(self, table: StoredTable) -> None:
        self._run("DELETE FROM levels WHERE table_id = ?", table.id)

    def _prune(self, table: StoredTable) -> None:
        """A mistyped level that nobody holds or has fetched should not constrain later ones."""
        for name in (
            self.levels(table).keys() - table.policy.levels - {*self.holders(table).values()}
        ):
            self._run(
                "DELETE FROM levels WHERE table_id = ? AND name = ? AND NOT released",
                table.id,
                name,
            )

    def _run(self, statement: str, *parameters: object) -> None:
        with self._database.transaction() as sql:
            sql.execute(statement, parameters)
