"""Trainings that a trainer starts by itself, once its operator has turned them on.

When one is due depends only on the clock and on earlier trainings, which every participant sees.
It never depends on this peer's users, because starting a training is seen without noise.
"""

import random
import time
from itertools import takewhile

from trustveil.common.progress import no_progress
from trustveil.errors import InvalidInput, TrustveilError
from trustveil.peer.engines.model.enlisting import TrainingUnderWay
from trustveil.peer.engines.model.shares import ShareStore
from trustveil.peer.engines.model.trainer import NothingToLearn, Trainer
from trustveil.runtime.node import Node
from trustveil.runtime.telemetry import log
from trustveil.storage.database import Database
from trustveil.storage.erasures import Act, Journal
from trustveil.wire.sums import trainers

_DAY_SECONDS = 86_400
_MOST_DAYS = 3650
_RETRY_SECONDS = 3600
_STAND_BACK_SECONDS = 10
_MOST_DOUBLINGS = 3
_SCHEMA = "CREATE TABLE training_schedule (only INTEGER PRIMARY KEY, days REAL NOT NULL)"


class Schedule:
    def __init__(
        self, node: Node, database: Database, shares: ShareStore, trainer: Trainer, journal: Journal
    ) -> None:
        self._node = node
        self._database = database
        self._shares = shares
        self._trainer = trainer
        self._journal = journal
        self._not_before = 0.0
        self._failure: str | None = None
        database.migrate("training_schedule", [_SCHEMA])
        self.days: float = database.query("SELECT total(days) FROM training_schedule")[0][0]
        """Between trainings; 0 if they are off."""
        journal.on(Act.TRAIN_LESS, lambda e: self.set_days(self._rarer(e.details["days"])))

    def set_days(self, days: float) -> None:
        if not 0 <= days <= _MOST_DAYS:
            raise InvalidInput(
                f"trainings are up to {_MOST_DAYS:,} days apart, and 0 turns them off"
            )
        with self._database.transaction() as sql:
            sql.execute("REPLACE INTO training_schedule VALUES (1, ?)", [days])
            if self._rarer(days) != self.days:
                self._journal.record(Act.TRAIN_LESS, days=days)
        self.days, self._not_before, self._failure = days, 0.0, None

    def warning(self) -> str | None:
        if self._failure is None:
            return None
        return f"{self._node.name}'s scheduled training will be tried again: {self._failure}"

    def train_if_due(self) -> None:
        now = time.time()
        if (
            not self.days
            or now < self._not_before
            or self._node.name not in trainers(self._node.roster)
        ):
            return
        model = self._is_due(now, pairs=False)
        pairs = self._trainer.pairs_grant.is_given and self._is_due(now, pairs=True)
        self._failure = None
        if not (model or pairs):
            return
        self._not_before = now + min(_RETRY_SECONDS, self.days * _DAY_SECONDS)
        try:
            self._trainer.train(no_progress, scheduled=True, model=model, pairs=pairs)
            log.info("a scheduled training finished")
        except NothingToLearn as outcome:
            log.info("in a scheduled training, %s", outcome)
        except TrainingUnderWay:
            # Random, so that two trainers which stood back for each other do not meet again.
            self._not_before = time.time() + random.uniform(0, _STAND_BACK_SECONDS)
        except TrustveilError as error:
            self._failure = str(error)
            log.warning("a scheduled training failed: %s", error)

    def _rarer(self, days: float) -> float:
        return days and self.days and max(days, self.days)

    def _is_due(self, now: float, pairs: bool) -> bool:
        """Any trainer's training counts. Each head count that fails doubles the wait, up to eight
        times, because it costs the waiting users a little."""
        latest = self._shares.latest(pairs, _MOST_DOUBLINGS)
        if not latest or self._trainer.journals[pairs].plan():
            return True
        failures = 0 if pairs else len(list(takewhile(lambda each: each.rounds == 1, latest)))
        return now >= latest[0].started + self.days * _DAY_SECONDS * 2.0**failures
