"""A service's SQLite database: durable commits, readers that never wait, and migrations.

Damage is caught in three ways. Triggers keep a checksum of each table, which is compared when the
database opens. A commit counter beside the database shows when recent commits were lost with the
write-ahead log. Blobs that a service acts on carry a checksum of their own, tested at each read.
"""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from trustveil.errors import Conflict, NotReady
from trustveil.storage import table_checksums
from trustveil.storage.atomic import replacing
from trustveil.storage.checksums import with_checksum, without_checksum
from trustveil.storage.faults import clear_fault, damaged, missing, naming_faults

FORMAT = 2
COUNTER_SUFFIX = ".commits"
Migration: TypeAlias = str | Callable[[sqlite3.Connection], object]
"""SQL statements with semicolons between them, or a function that runs some."""

_OLDEST_SQLITE = (3, 35)
"""The first with RETURNING, and with upserts that name no conflict target."""
_BUSY_MILLISECONDS = 5000
_PURGE_MILLISECONDS = 500
_BRIEF_WRITE_SECONDS = 0.05
_IDLE_READERS = 8
_OWN_TABLES = f"""
CREATE TABLE schema_versions (component TEXT PRIMARY KEY, version INTEGER NOT NULL);
CREATE TABLE table_checksums (name TEXT PRIMARY KEY, checksum INTEGER NOT NULL);
CREATE TABLE commits (count INTEGER NOT NULL);
INSERT INTO commits VALUES (0);
PRAGMA user_version = {FORMAT}
"""
_NOTE_UPGRADE = "INSERT INTO schema_versions VALUES ('made_in_format', 1)"


class Database:
    """One connection that writers take turns on, and others for readers."""

    def __init__(self, path: Path) -> None:
        """Open a database that `create` made, after checking all of it."""
        self.path = path
        self._lock = threading.RLock()
        self._local = threading.local()
        self._readers: list[sqlite3.Connection] = []
        self._after_commit: list[Callable[[], object]] = []
        self._purge_is_due = True  # The last process may have ended between a commit and its purge.
        stored_format = verify(path)
        with naming_faults(path):
            self._writer = connect(path)
            self._writer.executescript(
                """
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = FULL;
                PRAGMA fullfsync = ON;
                PRAGMA checkpoint_fullfsync = ON;
                PRAGMA secure_delete = ON;
                PRAGMA foreign_keys = ON;
                PRAGMA recursive_triggers = ON;
                PRAGMA journal_size_limit = 67108864;
                PRAGMA cache_size = -24000; -- KiB. A large import writes all over its indexes.
                """
            )
            self._counter = os.open(_counter_file(path), os.O_WRONLY | os.O_CREAT, 0o600)
            if stored_format < FORMAT:
                self._change_schema([_OWN_TABLES, _NOTE_UPGRADE])
            else:
                table_checksums.track(self._writer)

    @classmethod
    def create(cls, path: Path) -> "Database":
        """Make a new database and open it."""
        if path.exists() or _counter_file(path).exists():
            raise Conflict(f"{path} exists already, or once did")
        with replacing(path) as draft, closing(connect(draft)) as sql:
            sql.execute("PRAGMA journal_mode = MEMORY")
            sql.execute("PRAGMA synchronous = OFF")
            sql.executescript(_OWN_TABLES)
            table_checksums.recompute(sql)
        return cls(path)

    @property
    def was_upgraded(self) -> bool:
        """Whether 0.1.0 made it, so that it keeps that release's defaults where they differ."""
        return bool(self.query("SELECT 1 FROM schema_versions WHERE component = 'made_in_format'"))

    def migrate(self, component: str, steps: Sequence[Migration]) -> None:
        """Bring a component's tables up to date: all the steps that are due, or none of them.

        A released step never changes. The first must also suit a database from 0.1.0, which
        recorded no versions, so it says `IF NOT EXISTS`.
        """
        with self._lock:
            found = self.query(
                "SELECT version FROM schema_versions WHERE component = ?", [component]
            )
            done = found[0][0] if found else 0
            if done > len(steps):
                raise _too_new(self.path)
            if done < len(steps):
                record = f"REPLACE INTO schema_versions VALUES ('{component}', {len(steps)})"
                self._change_schema([*steps[done:], record])

    def query(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Read what is committed or, inside a transaction or snapshot, what that sees."""
        with self._reading() as sql:
            return sql.execute(statement, parameters).fetchall()

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """Several reads that see one state, and that wait for no writer."""
        with self._reading() as sql:
            if sql.in_transaction:
                yield sql
                return
            with sql, self._using(sql):
                sql.execute("BEGIN")
                yield sql

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing. Inside another transaction, this one becomes part of it."""
        with self._lock, naming_faults(self.path), self._using(sql := self._writer):
            if sql.in_transaction:
                yield sql
                return
            self._after_commit = []
            actions = self._after_commit
            changes, count = sql.total_changes, None
            with sql:
                sql.execute("BEGIN IMMEDIATE")
                yield sql
                if sql.total_changes != changes:
                    sql.execute("UPDATE commits SET count = count + 1")
                    [(count,)] = sql.execute("SELECT count FROM commits").fetchall()
            for action in actions:
                action()
            if count is not None:
                # Not synced: after a power cut it may lag behind the database, but never lead.
                os.pwrite(self._counter, with_checksum(count.to_bytes(8)), 0)
                clear_fault(self.path.parent)

    def is_writing(self) -> bool:
        """Whether another thread is in a long write, which a reader must not wait for."""
        if not self._lock.acquire(timeout=_BRIEF_WRITE_SECONDS):
            return True
        self._lock.release()
        return False

    def after_commit(self, action: Callable[[], object]) -> None:
        """Run `action` if and when the current transaction commits, before any other starts."""
        self._after_commit.append(action)

    def verified(self, stored: bytes) -> bytes:
        """The content of a blob that was stored through `with_checksum`."""
        return without_checksum(stored, self.path)

    def purge_log(self) -> None:
        """Overwrite what has been deleted, which stays on disk until the log is emptied."""
        self._purge_is_due = True
        self.finish_purge(_PURGE_MILLISECONDS)

    def finish_purge(self, wait_milliseconds: int = 20) -> None:
        """Call now and then: a long read, such as a backup's, holds a purge up."""
        if self._purge_is_due:
            with self._lock, naming_faults(self.path):
                self._writer.execute(f"PRAGMA busy_timeout = {wait_milliseconds}")
                checkpoint = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                [(self._purge_is_due, _, _)] = checkpoint.fetchall()
                self._writer.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")

    def close(self) -> None:
        with self._lock:
            while self._readers:
                self._readers.pop().close()
            self._writer.close()
            os.close(self._counter)

    def _change_schema(self, steps: Sequence[Migration]) -> None:
        with self.transaction() as sql:
            table_checksums.untrack(sql)
            for step in steps:
                if callable(step):
                    step(sql)
                else:
                    _run_script(sql, step)
            table_checksums.recompute(sql)
            table_checksums.track(sql)

    @contextmanager
    def _using(self, sql: sqlite3.Connection) -> Iterator[None]:
        outer, self._local.sql = getattr(self._local, "sql", None), sql
        try:
            yield
        finally:
            self._local.sql = outer

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        if current := getattr(self._local, "sql", None):
            yield current
            return
        with naming_faults(self.path):
            try:
                sql = self._readers.pop()
            except IndexError:
                sql = connect(self.path)
                sql.execute("PRAGMA query_only = ON")
            try:
                yield sql
            finally:
                if len(self._readers) < _IDLE_READERS:
                    self._readers.append(sql)
                else:
                    sql.close()


def connect(path: Path, mode: str = "rw") -> sqlite3.Connection:
    """A bare connection to a file that exists."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise NotReady(
            f"this Python has SQLite {sqlite3.sqlite_version}, and Trustveil needs 3.35 or later; "
            "use a newer Python build"
        )
    address = f"{path.resolve().as_uri()}?mode={mode}"
    sql = sqlite3.connect(address, isolation_level=None, check_same_thread=False, uri=True)
    sql.execute("PRAGMA temp_store = MEMORY")
    table_checksums.register(sql)
    return sql


def verify(path: Path) -> int:
    """Check a whole database without changing it, and give its format."""
    if not path.exists():
        raise missing(path)
    # SQLite would delete the write-ahead log of an empty file.
    if not path.stat().st_size:
        raise damaged(path, "it is empty")
    counter = _counter_file(path)
    counted = counter.read_bytes() if counter.exists() else b""
    with naming_faults(path), closing(connect(path, "ro")) as sql:
        sql.execute("BEGIN")
        stored_format: int = sql.execute("PRAGMA user_version").fetchone()[0]
        if stored_format > FORMAT:
            raise _too_new(path)
        if stored_format < 1 or sql.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
            raise damaged(path, "its pages do not fit together")
        commits = 0
        if stored_format == FORMAT:
            if table := table_checksums.first_mismatch(sql):
                raise damaged(path, f"its table {table} does not match its checksum")
            (commits,) = sql.execute("SELECT count FROM commits").fetchone()
    # A power cut can leave the unsynced counter empty or zeroed, which says nothing.
    if any(counted) and commits < int.from_bytes(without_checksum(counted, counter)):
        raise damaged(path, f"its latest commits are gone, as when {path.name}-wal is lost")
    return stored_format


def _counter_file(path: Path) -> Path:
    return path.with_name(path.name + COUNTER_SUFFIX)


def _too_new(path: Path) -> Conflict:
    return Conflict(f"{path} was written by a later Trustveil than this one; upgrade Trustveil")


def _run_script(sql: sqlite3.Connection, script: str) -> None:
    """Statement by statement, because `executescript` would commit the transaction."""
    statement = ""
    for part in script.split(";"):
        statement += part + ";"
        if sqlite3.complete_statement(statement):
            sql.execute(statement)
            statement = ""
    sql.execute(statement)
