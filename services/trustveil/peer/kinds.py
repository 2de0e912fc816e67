"""The kinds of event that a peer has seen, each with a number and a weight."""

from collections.abc import Sequence

import numpy as np

from trustveil.arrays.rows import Ints
from trustveil.errors import LimitExceeded
from trustveil.recommend.events import EventSettings, plain_kind
from trustveil.storage.database import Database

MAX_KINDS = 1000
_SCHEMA = "CREATE TABLE event_kinds (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)"


class EventKinds:
    def __init__(self, database: Database, settings: EventSettings) -> None:
        self._database = database
        self._settings = settings
        database.migrate("event_kinds", [_SCHEMA])
        self.weights = np.ones(MAX_KINDS + 1, np.float32)
        """By number. A weight is set before its kind is committed, so no reader misses it."""
        self._weigh(self.names())

    def names(self) -> dict[int, str]:
        return dict(self._database.query("SELECT number, name FROM event_kinds"))

    def numbers(self, kinds: Sequence[str]) -> Ints:
        """Each kind's number, which is made for a new one."""
        kinds = list(map(plain_kind, kinds))
        with self._database.transaction() as sql:
            number_of = {name: number for number, name in self.names().items()}
            new = dict(enumerate(sorted(set(kinds).difference(number_of)), len(number_of) + 1))
            if len(number_of) + len(new) > MAX_KINDS:
                raise LimitExceeded(
                    f"a peer tells at most {MAX_KINDS:,} kinds of event apart; a kind is a word "
                    "such as 'view' or 'purchase'"
                )
            sql.executemany("INSERT INTO event_kinds VALUES (?, ?)", new.items())
            self._weigh(new)
        number_of |= {name: number for number, name in new.items()}
        return np.array([number_of[kind] for kind in kinds], np.uint16)

    def _weigh(self, names: dict[int, str]) -> None:
        self.weights[list(names)] = self._settings.weights_of(list(names.values()))
