"""A checksum of each table of a database: the sum of its rows' hashes, kept by triggers."""

import marshal
import sqlite3

from xxhash import xxh3_64_intdigest

_MODULUS = 1 << 32
"""Small enough for SQLite to add up two thousand million hashes without overflow."""
_MARSHAL_VERSION = 2
"""The last whose bytes depend on the values alone, and not on which objects are shared."""


def register(sql: sqlite3.Connection) -> None:
    sql.create_function("row_hash", -1, _row_hash, deterministic=True)


def track(sql: sqlite3.Connection) -> None:
    """Keep the checksums current through every change that this connection makes."""
    for table, columns in _tables(sql).items():
        added, removed = _hash_of(columns, "new."), f"{_MODULUS} - {_hash_of(columns, 'old.')}"
        changes = {"insert": added, "delete": removed, "update": f"{added} + {removed}"}
        for event, change in changes.items():
            sql.execute(
                f"CREATE TEMP TRIGGER checksum_{table}_{event} AFTER {event} ON main.{table} BEGIN"
                f" UPDATE table_checksums SET checksum = (checksum + {change}) % {_MODULUS}"
                f" WHERE name = '{table}'; END"
            )


def untrack(sql: sqlite3.Connection) -> None:
    triggers = sql.execute("SELECT name FROM sqlite_temp_master WHERE type = 'trigger'").fetchall()
    for (trigger,) in triggers:
        sql.execute(f"DROP TRIGGER {trigger}")


def recompute(sql: sqlite3.Connection) -> None:
    sql.execute("DELETE FROM table_checksums")
    sql.executemany("INSERT INTO table_checksums VALUES (?, ?)", _computed(sql).items())


def first_mismatch(sql: sqlite3.Connection) -> str | None:
    stored = sql.execute("SELECT name, checksum FROM table_checksums").fetchall()
    return min((name for name, _ in set(stored) ^ _computed(sql).items()), default=None)


def _computed(sql: sqlite3.Connection) -> dict[str, int]:
    return {
        table: sql.execute(
            f"SELECT coalesce(sum({_hash_of(columns)}), 0) % {_MODULUS} FROM {table}"
        ).fetchone()[0]
        for table, columns in _tables(sql).items()
    }


def _tables(sql: sqlite3.Connection) -> dict[str, list[tuple[str, str]]]:
    tables: dict[str, list[tuple[str, str]]] = {}
    for table, column, kind in sql.execute(
        "SELECT t.name, c.name, c.type FROM sqlite_master AS t, pragma_table_info(t.name) AS c"
        " WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' AND t.name != 'table_checksums'"
        " ORDER BY t.name, c.cid"
    ).fetchall():
        tables.setdefault(table, []).append((column, kind))
    return tables


def _hash_of(columns: list[tuple[str, str]], row: str = "") -> str:
    # Some versions of SQLite hand a trigger the whole numbers of a REAL column as integers.
    cells = (f'{row}"{name}"' + " * 1.0 + 0.0" * (kind == "REAL") for name, kind in columns)
    return f"row_hash({', '.join(cells)})"


def _row_hash(*cells: object) -> int:
    return xxh3_64_intdigest(marshal.dumps(cells, _MARSHAL_VERSION)) % _MODULUS  # type: ignore[arg-type]
