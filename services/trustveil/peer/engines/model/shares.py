"""The trainings that a peer has answered, and its shares of those that are still open.

One training of each kind is open at a time. Closing it drops its shares, since with this peer's key
a share is its own sum under only a part of the noise. The training's id stays for ever, because a
second share under the same masks would give away the difference between the two.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from trustveil.peer.engines.model.messages import counts_pairs
from trustveil.privacy.masking import MaskedShare
from trustveil.storage.checksums import with_checksum
from trustveil.storage.database import Database
from trustveil.wire.v1 import model_pb2 as pb

_FIRST_SCHEMA = """
CREATE TABLE IF NOT EXISTS model_rounds (
    number INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    training BLOB NOT NULL,
    cost REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS model_rounds_by_training ON model_rounds (training);
CREATE TABLE IF NOT EXISTS model_shares (round INTEGER PRIMARY KEY, share BLOB NOT NULL)
"""
_SCHEMA = """
-- A round in the first format names no training terms, so it can never be answered again.
DROP TABLE model_rounds;
DROP TABLE model_shares;
CREATE TABLE answered_trainings (
    number INTEGER PRIMARY KEY,
    id BLOB NOT NULL UNIQUE,
    pairs INTEGER NOT NULL,
    started REAL NOT NULL,
    rounds INTEGER NOT NULL,
    spent REAL NOT NULL,
    terms BLOB -- NULL once it is closed
);
CREATE TABLE stored_shares (
    digest BLOB NOT NULL,
    part INTEGER NOT NULL,
    pairs INTEGER NOT NULL,
    share BLOB NOT NULL,
    PRIMARY KEY (digest, part)
)
"""
_SELECT = "SELECT started, rounds, spent, terms FROM answered_trainings"


@dataclass(frozen=True)
class AnsweredTraining:
    started: float
    rounds: int
    spent: float
    is_open: bool
    terms: pb.TrainingTerms
    """Empty once it is closed."""


class ShareStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.migrate("shares", [_FIRST_SCHEMA, _SCHEMA])

    def training(self, training_id: bytes) -> AnsweredTraining | None:
        return next(iter(self._trainings("WHERE id = ?", training_id)), None)

    def latest(self, pairs: bool, count: int) -> list[AnsweredTraining]:
        """Newest first."""
        return self._trainings("WHERE pairs = ? ORDER BY number DESC LIMIT ?", pairs, count)

    def open_training(self, pairs: bool) -> AnsweredTraining | None:
        return next((each for each in self.latest(pairs, 1) if each.is_open), None)

    def share(self, digest: bytes, part: int) -> MaskedShare | None:
        statement = "SELECT share FROM stored_shares WHERE digest = ? AND part = ?"
        found = self._database.query(statement, [digest, part])
        return np.frombuffer(self._database.verified(found[0][0]), "<u8") if found else None

    def pair_round_digest(self) -> bytes:
        """That of the open training of pair counts, which has one round."""
        return bytes(self._database.query("SELECT digest FROM stored_shares WHERE pairs")[0][0])

    def add(self, asked: pb.Round, digest: bytes, parts: Iterable[MaskedShare]) -> None:
        """Store a round's share. A new training closes the one of its kind that was open."""
        terms, pairs = asked.training, counts_pairs(asked.training)
        with self._database.transaction() as sql:
            self.count_round(terms.id, pairs, asked.mu_squared, terms)
            for part, share in enumerate(parts):
                stored = digest, part, pairs, with_checksum(share.astype("<u8").tobytes())
                sql.execute("INSERT INTO stored_shares VALUES (?, ?, ?, ?)", stored)

    def count_round(
        self, training_id: bytes, pairs: bool, mu_squared: float, terms: pb.TrainingTerms | None
    ) -> None:
        """Without `terms`, a restore has lost the round's share, and so the training is closed."""
        with self._database.transaction() as sql:
            if not terms or not self.training(training_id):
                self.close(pairs)
                stored = terms and with_checksum(terms.SerializeToString())
                sql.execute(
                    "INSERT OR IGNORE INTO answered_trainings VALUES (NULL, ?, ?, ?, 0, 0, ?)",
                    (training_id, pairs, time.time(), stored),
                )
            sql.execute(
                "UPDATE answered_trainings SET rounds = rounds + 1, spent = spent + ? WHERE id = ?",
                (mu_squared, training_id),
            )

    def close(self, pairs: bool) -> None:
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM stored_shares WHERE pairs = ?", [pairs])
            sql.execute(
                "UPDATE answered_trainings SET terms = NULL WHERE pairs = ? AND terms NOT NULL",
                [pairs],
            )

    def _trainings(self, condition: str, *values: object) -> list[AnsweredTraining]:
        return [
            AnsweredTraining(
                started,
                rounds,
                spent,
                terms is not None,
                pb.TrainingTerms.FromString(self._database.verified(terms) if terms else b""),
            )
            for started, rounds, spent, terms in self._database.query(
                f"{_SELECT} {condition}", values
            )
        ]
