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
from trustveil.common.ids import check_ids, plain_id
from trustveil.errors import NotFound
from trustveil.recommend.answers import UNKNOWN_USER
from trustveil.storage.database import Database

Share: TypeAlias = Literal["rows", "pairs", "sums", "none"]

ID_HASH_BYTES, ITEM_HASH_BYTES = 32, 8
_HASHES_IN_A_QUERY = 500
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
# A user who came after a restored backup, of whom only the hash is known. An import may bring them.
_AWAITED = "ALTER TABLE users ADD COLUMN awaited INTEGER NOT NULL DEFAULT 0"


@dataclass(frozen=True)
class Choice:
    """The most that a user lets leave the node. The operator's grants may allow less."""

    share: Share = "rows"
    extra_noise: float = 0.0


class Users:
    """Each user has a slot: a number that is never reused and that outlasts `forget`.

    Changes go through `InteractionStore`, which tells those who depend on them.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        database.migrate("users", [_SCHEMA, _AWAITED])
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
            raise no_such_user(user)
        return int(found[0][0])

    def slots_of(self, users: Sequence[str]) -> Ints:
        """Each user's slot, or UNKNOWN_USER."""
        ids = list(map(plain_id, users))
        statement = "SELECT id, slot FROM users WHERE id IN (SELECT value FROM json_each(?))"
        found = dict(self._database.query(statement, [json.dumps(ids)]))
        return np.array([found.get(user, UNKNOWN_USER) for user in ids], np.int64)

    def sharing(self, *shares: Share) -> Ints:
        """The slots of the users whose choice is one of these."""
        found = self._database.query(
            "SELECT slot FROM users WHERE id IS NOT NULL"
            " AND share IN (SELECT value FROM json_each(?)) ORDER BY slot",
            [json.dumps(shares)],
        )
        return np.array(found, np.int64).reshape(-1)

    def lasting_slots(self, users: Sequence[str]) -> Ints:
        """As `slots_of`, but a user who was forgotten is found too."""
        slots = self.slots_of(users)
        absent = np.flatnonzero(slots == UNKNOWN_USER)
        slots[absent] = self.slots_of_hashes([self.hash_of(users[at]) for at in absent.tolist()])
        return slots

    def slots_of_hashes(self, hashes: Sequence[bytes]) -> Ints:
        """Each one's slot, or UNKNOWN_USER."""
        found: dict[bytes, int] = {}
        for start in range(0, len(hashes), _HASHES_IN_A_QUERY):
            some = hashes[start : start + _HASHES_IN_A_QUERY]
            marks = ", ".join("?" * len(some))
            statement = f"SELECT id_hash, slot FROM users WHERE id_hash IN ({marks})"
            found.update(self._database.query(statement, some))
        return np.array([found.get(id_hash, UNKNOWN_USER) for id_hash in hashes], np.int64)

    def hashes_of(self, slots: Ints) -> list[bytes]:
        found = self._database.query(
            "SELECT id_hash FROM json_each(?) AS asked JOIN users ON slot = asked.value"
            " ORDER BY asked.key",
            [json.dumps(slots.tolist())],
        )
        return [id_hash for (id_hash,) in found]

    def is_forgotten(self, user: str) -> bool:
        statement = "SELECT 1 FROM users WHERE id_hash = ? AND id IS NULL AND NOT awaited"
        return bool(self._database.query(statement, [self.hash_of(user)]))

    def knows(self, user: str) -> bool:
        """Whether the user is held now or once was."""
        return bool(self.lasting_slots([user])[0] != UNKNOWN_USER)

    def choices(self, slots: Ints) -> list[Choice]:
        found = self._database.query(
            "SELECT coalesce(share, 'none'), coalesce(extra_noise, 0) FROM json_each(?) AS asked"
            " LEFT JOIN users ON slot = asked.value AND users.id IS NOT NULL ORDER BY asked.key",
            [json.dumps(slots.tolist())],
        )
        return [Choice(*fields) for fields in found]

    def enrol(self, users: Sequence[str], lift_erasures: bool) -> Ints:
        """Each user's slot, which is made for a new one.

        A forgotten user gets their slot and their choice back if `lift_erasures`. Otherwise they
        stay forgotten, and get UNKNOWN_USER.
        """
        check_ids("user", users)
        on_return = "UPDATE SET id = excluded.id" + ("" if lift_erasures else " WHERE awaited")
        with self._database.transaction() as sql:
            slots = self.slots_of(users)
            if UNKNOWN_USER not in slots:
                return slots
            sql.executemany(
                f"INSERT INTO users (id_hash, id) VALUES (?, ?) ON CONFLICT DO {on_return}",
                (
                    (self.hash_of(user), plain_id(user))
                    for user in compress(users, slots == UNKNOWN_USER)
                ),
            )
            return self.slots_of(users)

    def change_choice(self, slot: int, share: Share | None, extra_noise: float | None) -> Choice:
        with self._database.transaction() as sql:
            [fields] = sql.execute(
                "UPDATE users SET share = coalesce(?, share),"
                " extra_noise = coalesce(?, extra_noise) WHERE slot = ?"
                " RETURNING share, extra_noise * 1.0",
                [share, extra_noise, slot],
            ).fetchall()
        return Choice(*fields)

    def reserve(self, hashes: Sequence[bytes]) -> Ints:
        """Each hash's slot, which is made for a user who came after a restored backup."""
        with self._database.transaction() as sql:
            statement = "INSERT INTO users (id_hash, awaited) VALUES (?, 1) ON CONFLICT DO NOTHING"
            sql.executemany(statement, zip(hashes))
            return self.slots_of_hashes(hashes)

    def erase(self, id_hash: bytes) -> int:
        """Clear the id, and give the slot. A hash that is not held is remembered as forgotten."""
        with self._database.transaction() as sql:
            [(slot,)] = sql.execute(
                "INSERT INTO users (id_hash) VALUES (?) ON CONFLICT"
                " DO UPDATE SET id = NULL, awaited = 0 RETURNING slot",
                [id_hash],
            ).fetchall()
        return int(slot)

    def hash_of(self, user: str) -> bytes:
        return hmac.digest(self._id_key, plain_id(user).encode(), "sha256")

    def item_hash(self, id_hash: bytes, item: str) -> bytes:
        """It differs from user to user, so that equal hashes do not show a popular item."""
        return hmac.digest(self._id_key, id_hash + item.encode(), "sha256")[:ITEM_HASH_BYTES]


def no_such_user(user: str) -> NotFound:
    return NotFound(f"there is no user {user!r}; ids are text, so 007 is not 7")
