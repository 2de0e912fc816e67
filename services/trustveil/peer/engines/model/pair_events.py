"""The events that pair counts have spent. Each is spent once, even by a training that fails."""

import json

import numpy as np

from trustveil.arrays.rows import Ints, Rows
from trustveil.storage.checksums import with_checksum
from trustveil.storage.database import Database

_SCHEMA = """
-- items holds int32 catalogue positions. It is NULL for a user who was forgotten: their list is
-- erased, so they must stay out for good, or their events could be spent a second time.
CREATE TABLE spent_pair_events (slot INTEGER PRIMARY KEY, items BLOB)
"""


class PairEvents:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.migrate("pair_events", [_SCHEMA])

    def unspent(self, slots: Ints, history: Rows) -> Rows:
        """The cells of these users' histories that may still be counted."""
        spent, kept = self._spent(slots), np.ones(len(history.items), bool)
        for row, slot in enumerate(slots.tolist()):
            if slot in spent:
                cells, items = slice(history.starts[row], history.starts[row + 1]), spent[slot]
                kept[cells] = items is not None and ~np.isin(history.items[cells], items)
        return history.where(kept)

    def spend(self, slots: Ints, events: Rows) -> None:
        with self._database.transaction() as sql:
            spent, lists = self._spent(slots), []
            for row in np.flatnonzero(events.sizes).tolist():
                slot = int(slots[row])
                if (earlier := spent.get(slot, events.items[:0])) is not None:
                    items = np.concatenate((earlier, events.row(row)[0])).astype("<i4")
                    lists.append((slot, with_checksum(items.tobytes())))
            sql.executemany("REPLACE INTO spent_pair_events VALUES (?, ?)", lists)

    def forget(self, slots: Ints) -> None:
        with self._database.transaction() as sql:
            erased = ([slot] for slot in slots.tolist())
            sql.executemany("REPLACE INTO spent_pair_events VALUES (?, NULL)", erased)

    def items_of(self, slot: int) -> Ints:
        items = self._spent(np.array([slot])).get(slot)
        return np.zeros(0, np.int32) if items is None else np.sort(items)

    def _spent(self, slots: Ints) -> dict[int, Ints | None]:
        found = self._database.query(
            "SELECT slot, items FROM spent_pair_events"
            " WHERE slot IN (SELECT value FROM json_each(?))",
            [json.dumps(slots.tolist())],
        )
        return {
            slot: None if items is None else np.frombuffer(self._database.verified(items), "<i4")
            for slot, items in found
        }
