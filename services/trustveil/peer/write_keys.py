"""Idempotency keys, by which a write that is sent again counts once."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import asdict

from trustveil.common.interaction import MAX_KEY_LENGTH, Imported
from trustveil.errors import Conflict, InvalidInput
from trustveil.storage.database import Database

KEPT_SECONDS = 24 * 3600
_SCHEMA = """
-- Both hashes depend on the key, which is not stored, so neither can be matched to a user.
CREATE TABLE write_keys (
    key_hash BLOB PRIMARY KEY,
    content_hash BLOB NOT NULL,
    time INTEGER NOT NULL,
    result TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX write_keys_by_time ON write_keys (time)
"""


class WriteKeys:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.migrate("write_keys", [_SCHEMA])

    def once(
        self, caller: str, key: str, content: bytes, write: Callable[[], Imported]
    ) -> Imported:
        """Run `write`, unless this caller has sent this key: then give what it gave that time."""
        if len(key) > MAX_KEY_LENGTH:
            raise InvalidInput(f"an idempotency key has at most {MAX_KEY_LENGTH} characters")
        named = json.dumps([caller, key]).encode()
        key_hash, content_hash = (hashlib.sha256(named + more).digest() for more in (b"", content))
        with self._database.transaction() as sql:
            statement = "SELECT content_hash, result FROM write_keys WHERE key_hash = ?"
            for earlier, result in sql.execute(statement, [key_hash]).fetchall():
                if earlier != content_hash:
                    raise Conflict("this idempotency key was already used for a different write")
                return Imported(**json.loads(result))
            stored = write()
            row = key_hash, content_hash, int(time.time()), json.dumps(asdict(stored))
            sql.execute("INSERT INTO write_keys VALUES (?, ?, ?, ?)", row)
        return stored

    def expire(self) -> None:
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM write_keys WHERE time < ?", [time.time() - KEPT_SECONDS])
