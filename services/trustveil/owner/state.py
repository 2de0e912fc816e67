"""What the parts of an owner share: its store, grants and ledger, and views of one table."""

from collections.abc import Iterator

import pyarrow as pa

from trustveil.arrays.rows import Bools
from trustveil.errors import InvalidInput
from trustveil.owner.grants import Grants
from trustveil.owner.ledger import Ledger
from trustveil.owner.real_copies import RealCopies
from trustveil.owner.store import TableStore
from trustveil.owner.synthetic_copies import SyntheticCopies
from trustveil.runtime.node import Node
from trustveil.runtime.restore import open_journal
from trustveil.tables.levels import Level
from trustveil.tables.release import Release


class OwnerState:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.store = TableStore(node.folder)
        self.database = self.store.database
        self.ledger = Ledger(self.database)
        self.grants = Grants(self.database)
        self.journal = open_journal(node, self.database)

    def view(self, name: str, first_batch_only: bool = False) -> "TableView":
        with self.database.snapshot():
            return TableView(self, name, first_batch_only)


class TableView:
    """One edition of a table, with its levels. Drawing needs the table's lock; reading does not."""

    def __init__(self, state: OwnerState, name: str, first_batch_only: bool) -> None:
        self.contents = state.store.open(name, first_batch_only)
        self.table = self.contents.table
        self.levels = state.grants.levels(self.table)
        self.refusals: dict[str, tuple[Level, InvalidInput]] = {}
        """Levels that an inspection took out of `levels`, with the reason."""
        self.real = RealCopies(self.contents, state.grants.old_levels(self.table))
        self.synthetic = SyntheticCopies(state.store, self.contents)

    @property
    def real_levels(self) -> dict[str, Level]:
        return {name: level for name, level in self.levels.items() if not level.synthetic}

    @property
    def release(self) -> Release:
        return self.real.release

    def copies(self, level: Level) -> RealCopies | SyntheticCopies:
        return self.synthetic if level.synthetic else self.real

    def copy(self, level: Level) -> pa.Table:
        """What a recipient gets of a level that has been drawn, with hashes for pseudonyms."""
        return pa.Table.from_batches(self.pieces(level))

    def pieces(self, level: Level) -> Iterator[pa.RecordBatch]:
        return self.copies(level).pieces(level)

    def shown(self, level: Level) -> Bools:
        """Which rows of `release.truth(level)` are in this edition's copy."""
        return self.real.shown(level)

    def present(self) -> Bools:
        """Which rows of `release.truth()` are real, and not the places of absent ones."""
        return ~self.contents.keys.absent[: sum(stored.size for stored in self.contents.batches)]
