"""A trainer's record of the training that it is running, from which it resumes."""

import numpy as np

from trustveil.arrays.rows import Floats
from trustveil.storage.checksums import with_checksum
from trustveil.storage.database import Database
from trustveil.wire.v1 import model_pb2 as pb

_SCHEMA = """
CREATE TABLE training_plans (pairs INTEGER PRIMARY KEY, plan BLOB NOT NULL);
-- A round is stored before it is sent. Its total, as float64, follows.
CREATE TABLE training_rounds (
    pairs INTEGER REFERENCES training_plans ON DELETE CASCADE,
    number INTEGER,
    content BLOB NOT NULL,
    total BLOB,
    PRIMARY KEY (pairs, number)
);
-- The kinds whose next training does not wait for another trainer's unfinished one.
CREATE TABLE abandoned_trainings (pairs INTEGER PRIMARY KEY)
"""


class TrainingJournal:
    """There is one for the model and one for the pair counts."""

    def __init__(self, database: Database, pairs: bool) -> None:
        self._database = database
        self._pairs = pairs
        database.migrate("training_journal", [_SCHEMA])

    def plan(self) -> pb.TrainingPlan | None:
        content = self._blob("SELECT plan FROM training_plans WHERE pairs = ?")
        return pb.TrainingPlan.FromString(content) if content else None

    def start(self, plan: pb.TrainingPlan) -> None:
        with self._database.transaction():
            self.end()
            self._write("DELETE FROM abandoned_trainings WHERE pairs = ?")
            self._write(
                "INSERT INTO training_plans VALUES (?, ?)", with_checksum(plan.SerializeToString())
            )

    def end(self) -> None:
        self._write("DELETE FROM training_plans WHERE pairs = ?")

    def abandon(self) -> None:
        with self._database.transaction():
            self.end()
            self._write("REPLACE INTO abandoned_trainings VALUES (?)")

    @property
    def was_abandoned(self) -> bool:
        statement = "SELECT 1 FROM abandoned_trainings WHERE pairs = ?"
        return bool(self._database.query(statement, [self._pairs]))

    def round(self, number: int) -> bytes | None:
        return self._blob(
            "SELECT content FROM training_rounds WHERE pairs = ? AND number = ?", number
        )

    def total(self, number: int) -> Floats | None:
        found = self._blob(
            "SELECT total FROM training_rounds WHERE pairs = ? AND number = ?", number
        )
        return None if found is None else np.frombuffer(found, "<f8")

    def add_round(self, number: int, content: bytes) -> None:
        self._write(
            "INSERT INTO training_rounds VALUES (?, ?, ?, NULL)", number, with_checksum(content)
        )

    def add_total(self, number: int, total: Floats) -> None:
        self._write(
            "UPDATE training_rounds SET total = ?3 WHERE pairs = ?1 AND number = ?2",
            number,
            with_checksum(total.astype("<f8").tobytes()),
        )

    def _blob(self, statement: str, *values: object) -> bytes | None:
        found = self._database.query(statement, [self._pairs, *values])
        return self._database.verified(found[0][0]) if found and found[0][0] is not None else None

    def _write(self, statement: str, *values: object) -> None:
        with self._database.transaction() as sql:
            sql.execute(statement, [self._pairs, *values])
