"""A peer's users: who they are, and what each lets leave the node."""

import hmac
import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal, TypeAlias

import numpy as np

from trustveil.arrays.rows import Ints
from trustveil.common.validation import check_ids, plain_id
from trustveil.errors import NotFound
from trustveil.recommend.answers import UNKNOWN_USER
from trustveil.storage.database import Database

Share: TypeAlias = Literal["rows", "pairs", "sums", "none"]

_SCHEMA = """
CREATE TABLE IF NOT EXISTS id_key (key BLOB NOT NULL);
-- Forgetting clears the id. The hash and the choice stay, so a returning user is as protected.
CREATE TABLE IF NOT EXISTS users (
    slot INTEGER PRIMARY KEY,
    id_hash BLOB NOT NULL UNIQUE,
    id TEXT UNIQUE,
    share TEXT NOT NULL DEFAULT 'rows',
    extra_noise REAL NOT NULL DEFAULT 0
)
"""


@dataclass(frozen=True)
class Choice:
    """The most that a user lets leave the node. The operator's grants may allow less."""

    share: Share = "rows"
    extra_noise: float = 0.0


class Users:
    """Each user has a slot: a number that is never reused and that outlasts `forget`.

    Changes go through `RatingStore`, which tells those who depend on them.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        database.migrate("users", [_SCHEMA])
        with database.transaction() as sql:
            if not sql.execute("SELECT 1 FROM id_key").fetchone():
                sql.execute("INSERT INTO id_key VALUES (?)", [secrets.token_bytes(32)])
        self._id_key: bytes = database.query("SELECT key FROM id_key")[0][0]

    def slots(self) -> Ints:
        found = self._database.query("SELECT slot FROM users WHERE id IS NOT NULL ORDER BY slot")
        return np.array(found, np.int64).reshape(-1)

    def page(self, after: str = "", limit: int = -1) -> dict[str, int]:
        """Slots by id, in order of id."""
        statement = "SELECT id, slot FROM users WHERE id > ? ORDER BY id LIMIT ?"
        return dict(self._database.query(statement, [after, limit]))

    def pages(self, size: int) -> Iterator[dict[str, int]]:
        after = ""
        while users := self.page(after, size):
            yield users
            after = next(reversed(users))

    def count(self) -> int:
        return int(self._database.query("SELECT count(id) FROM users")[0][0])

    def slot_of(self, user: str) -> int:
        found = self._database.query("SELECT slot FROM users WHERE id = ?", [plain_id(user)])
        if not found:
            raise NotFound(f"there is no user {user!r}; ids are text, so 007 is not 7")
        return int(found[0][0])

    def slots_of(self, users: Sequence[str]) -> Ints:
        """Each user's slot, or STRANGER."""
        found = self._database.query(
            "SELECT coalesce(slot, ?) FROM json_each(?) AS asked"
            " LEFT JOIN users ON users.id = asked.value ORDER BY asked.key",
            [UNKNOWN_USER, json.dumps(list(map(plain_id, users)))],
        )
        return np.array(found, np.int64).reshape(-1)

    def knows(self, user: str) -> bool:
        """Whether the user is held now or once was."""
        statement = "SELECT 1 FROM users WHERE id_hash = ?"
        return bool(self._database.query(statement, [self._hash(user)]))

    def choices(self, slots: Ints) -> list[Choice]:
        found = self._database.query(
            "SELECT coalesce(share, 'none'), coalesce(extra_noise, 0) FROM json_each(?) AS asked"
            " LEFT JOIN users ON slot = asked.value AND users.id IS NOT NULL ORDER BY asked.key",
            [json.dumps(slots.tolist())],
        )
        return [Choice(*fields) for fields in found]

    def enrol(self, users: Sequence[str]) -> Ints:
        """Each user's slot. One who was forgotten gets theirs back, with their choice."""
        check_ids("user", users)
        with self._database.transaction() as sql:
            slots = self.slots_of(users)
            if UNKNOWN_USER not in slots:
                return slots
            sql.executemany(
                "INSERT INTO users (id_hash, id) VALUES (?, ?)"
                " ON CONFLICT (id_hash) DO UPDATE SET id = excluded.id",
                (
                    (self._hash(user), plain_id(user))
                    for user in compress(users, slots == UNKNOWN_USER)
                ),
            )
            return self.slots_of(users)

    def record_choice(self, slot: int, choice: Choice) -> None:
        statement = "UPDATE users SET share = ?, extra_noise = ? WHERE slot = ?"
        self._database.query(statement, [choice.share, choice.extra_noise, slot])

    def erase_id(self, slot: int) -> None:
        self._database.query("UPDATE users SET id = NULL WHERE slot = ?", [slot])

    def _hash(self, user: str) -> bytes:
        return hmac.digest(self._id_key, plain_id(user).encode(), "sha256")
