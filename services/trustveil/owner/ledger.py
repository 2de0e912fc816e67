"""The record of every grant, release, erasure and refusal. Entries are only ever added."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, replace
from datetime import UTC, datetime

from trustveil.errors import NotFound, StorageFault, TrustveilError
from trustveil.storage.database import Database
from trustveil.tables.summaries import LedgerEntry

_SCHEMA = """
CREATE TABLE IF NOT EXISTS ledger (
    id INTEGER PRIMARY KEY, table_name TEXT NOT NULL, time TEXT NOT NULL, event TEXT NOT NULL,
    caller TEXT NOT NULL, recipient TEXT NOT NULL, level TEXT NOT NULL, detail TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS ledger_by_table ON ledger (table_name, id)
"""
_PAGE = 2000
_LONGEST_NAME = 100
_LONGEST_DETAIL = 1000


@dataclass(frozen=True)
class LedgerContext:
    """Who asks for what. Its texts come from the wire, and may name nothing that exists."""

    verb: str
    table: str
    caller: str
    recipient: str = ""
    level: str = ""

    def at(self, level: str) -> "LedgerContext":
        return replace(self, level=level)


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.migrate("ledger", [_SCHEMA])

    def write(self, context: LedgerContext, event: str, detail: str = "") -> None:
        """Part of the current transaction, if any: a change and its entry commit together."""
        names = [text[:_LONGEST_NAME] for text in astuple(context)[1:]]
        time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        with self._database.transaction() as sql:
            sql.execute(
                "INSERT INTO ledger (table_name, caller, recipient, level, time, event, detail) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                (*names, time, event, detail[:_LONGEST_DETAIL]),
            )

    def refuse(self, context: LedgerContext, reason: object) -> None:
        self.write(context, "refuse", f"{context.verb}: {reason}")

    @contextmanager
    def refusals(
        self, context: LedgerContext, unquoted: tuple[type[Exception], ...] = ()
    ) -> Iterator[None]:
        """Record a refusal made inside. The text of an `unquoted` error may hold cell values."""
        try:
            yield
        except TrustveilError as error:
            vague = "the rows, the keys, the policy or a level was not valid"
            # On a full disk this fails too, and the first failure is the one to report.
            with suppress(StorageFault):
                self.refuse(context, vague if isinstance(error, unquoted) else error)
            raise

    def pages(self, table: str) -> Iterator[list[LedgerEntry]]:
        after = 0
        while rows := self._database.query(
            "SELECT id, time, event, caller, recipient, level, detail FROM ledger "
            "WHERE table_name = ? AND id > ? ORDER BY id LIMIT ?",
            (table, after, _PAGE),
        ):
            after = rows[-1][0]
            yield [LedgerEntry(*row[1:]) for row in rows]
        if not after:
            raise NotFound(f"the ledger has nothing on {table!r}", "list-tables")
