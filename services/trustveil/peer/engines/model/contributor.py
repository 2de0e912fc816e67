"""A peer's answer to a round: the only place where anything of its ratings leaves for the model."""

import hashlib
import hmac
import sqlite3
from collections.abc import Sequence

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from trustveil.errors import Conflict, InvalidInput, LimitExceeded, Refused
from trustveil.network.roster import Role
from trustveil.peer.engines.base import Peer
from trustveil.peer.engines.model.budget import Budgets
from trustveil.peer.engines.model.messages import unpack_query
from trustveil.privacy import masking
from trustveil.privacy.randomness import secure_generator
from trustveil.recommend.answers import Profiles
from trustveil.recommend.model.queries import ItemQuery, clipped_sum, on_unit_scale
from trustveil.wire.sums import require_trainer
from trustveil.wire.v1 import model_pb2 as pb

TRAINING_ID_BYTES = 16
_LEAST_COST = 1e-12
"""Below this the noise would overflow 64 bits."""
_MOST_ROUNDS = 32
_BLOCK_USERS = 1024
_SCHEMA = """
-- A share is dropped once nobody should need it. Its digest stays for ever: a second share under
-- the same masks would give away the difference between the two.
CREATE TABLE IF NOT EXISTS model_rounds (
    number INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    training BLOB NOT NULL,
    cost REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS model_rounds_by_training ON model_rounds (training);
CREATE TABLE IF NOT EXISTS model_shares (round INTEGER PRIMARY KEY, share BLOB NOT NULL)
"""


class Contributor:
    def __init__(self, peer: Peer, budgets: Budgets) -> None:
        self._node = peer.node
        self._database = peer.database
        self._store = peer.store
        self._budgets = budgets
        self._database.migrate("shares", [_SCHEMA])

    def share(self, content: bytes, seal: bytes) -> masking.Share:
        """The share for a serialised round. It and its charge are on disk when this returns."""
        digest = hashlib.sha256(content).digest()
        asked = self._sealed_round(content, digest, seal)
        with self._database.transaction() as sql:
            stored = self._stored_share(sql, digest)
            if stored is not None:
                return stored
            self._node.require_latest()
            query, keys = unpack_query(asked.query), self._participants(asked)
            total = self._charged_sum(query, asked, self._training_left(sql, asked))
            noised = masking.noised(total, asked.cost, len(keys), secure_generator())
            share = masking.masked(noised, self._node.name, self._node.agreement_key, keys, digest)
            number = sql.execute(
                "INSERT INTO model_rounds VALUES (NULL, ?, ?, ?)",
                [digest, asked.training, asked.cost],
            ).lastrowid
            sql.execute("DELETE FROM model_shares WHERE round <= ? - ?", [number, _MOST_ROUNDS])
            sql.execute(
                "INSERT INTO model_shares VALUES (?, ?)", [number, share.astype("<u8").tobytes()]
            )
        return share

    def settle(self, finished: Sequence[bytes]) -> None:
        """Close the books on trainings that reached the model, and drop the shares up to them.

        With this node's key a stored share is its own sum under only a part of the noise.
        """
        with self._database.transaction() as sql:
            self._budgets.settle(finished)
            sql.executemany(
                "DELETE FROM model_shares"
                " WHERE round <= (SELECT max(number) FROM model_rounds WHERE training = ?)",
                ([training] for training in finished),
            )

    def _sealed_round(self, content: bytes, digest: bytes, seal: bytes) -> pb.Round:
        try:
            asked = pb.Round.FromString(content)
        except DecodeError:
            raise InvalidInput("the round is not a valid message") from None
        node = self._node
        trainer_key = bytes.fromhex(require_trainer(node.roster, asked.trainer).agreement_key)
        genuine = masking.seal(node.agreement_key, trainer_key, digest, asked.trainer, node.name)
        if not hmac.compare_digest(seal, genuine):
            raise Refused(f"{node.name} was sent a round without the seal of {asked.trainer}")
        return asked

    def _stored_share(self, sql: sqlite3.Connection, digest: bytes) -> masking.Share | None:
        found = sql.execute(
            "SELECT share FROM model_rounds LEFT JOIN model_shares ON round = number"
            " WHERE digest = ?",
            [digest],
        ).fetchone()
        if found and found[0] is None:
            raise Conflict(f"{self._node.name} has answered this round, and will not again")
        return np.frombuffer(found[0], "<u8") if found else None

    def _participants(self, asked: pb.Round) -> dict[str, bytes]:
        """Their keys, which must be the roster's: whoever chose a key could remove its mask."""
        name, peers = self._node.name, self._node.roster.members(Role.PEER)
        listed = {peer.name: bytes.fromhex(peer.agreement_key) for peer in peers}
        keys = {each.name: each.agreement_key for each in asked.participants}
        if [each.name for each in asked.participants] != sorted(keys) or name not in keys:
            raise InvalidInput(f"a round must list {name} and the others once each, in order")
        if not keys.items() <= listed.items():
            raise Refused(f"the round's participants or keys are not those in {name}'s roster")
        return keys

    def _training_left(self, sql: sqlite3.Connection, asked: pb.Round) -> float:
        if len(asked.training) != TRAINING_ID_BYTES or not asked.cost >= _LEAST_COST:
            raise InvalidInput("a round needs a training id and a positive cost")
        rounds, spent = sql.execute(
            "SELECT count(*), total(cost) FROM model_rounds WHERE training = ?", [asked.training]
        ).fetchone()
        if rounds >= _MOST_ROUNDS:
            raise LimitExceeded(f"a training has at most {_MOST_ROUNDS} rounds")
        left: float = self._budgets.training_cost - spent
        if asked.cost > left:
            raise Refused(f"the round would take the training past {self._node.name}'s epsilon")
        return left

    def _charged_sum(self, query: ItemQuery, asked: pb.Round, left: float) -> NDArray[np.int64]:
        total = np.zeros(query.size, np.int64)
        everyone = self._store.users.slots()
        for start in range(0, len(everyone), _BLOCK_USERS):
            slots = everyone[start : start + _BLOCK_USERS]
            slots = slots[[choice.share != "none" for choice in self._store.users.choices(slots)]]
            ratings = self._store.rows(slots, shareable=True)
            reach = self._budgets.charge(slots, ratings.sizes, asked.training, asked.cost, left)
            total += clipped_sum(
                query, on_unit_scale(Profiles(slots, ratings), self._node.catalogue.scale), reach
            )
        return total
