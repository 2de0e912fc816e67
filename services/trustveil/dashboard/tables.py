"""One table: its levels side by side, who holds them, its ledger, and the pooling attack."""

from dataclasses import asdict
from typing import Any

import pyarrow as pa

from trustveil.client.client import Client
from trustveil.client.tables import TablesClient
from trustveil.errors import NotFound
from trustveil.network.roster import Role
from trustveil.transport.concurrency import fan_out

_PREVIEW_ROWS = 2
_LEDGER_ENTRIES = 200


def names(client: Client) -> list[dict[str, str]]:
    """The tables of the operator's owners that answer."""
    listed, _ = fan_out(client.session.own(Role.OWNER), lambda name: client.tables.at(name).list())
    return [{"owner": owner, "table": table.name} for owner in listed for table in listed[owner]]


def overview(tables: TablesClient, name: str) -> dict[str, Any]:
    summary = next((table for table in tables.list() if table.name == name), None)
    if summary is None:
        raise NotFound(f"there is no table {name!r}")
    preview, ledger = tables.preview(name, _PREVIEW_ROWS), tables.ledger(name)
    levels = [
        {
            **asdict(figures.level),
            "holders": [g.recipient for g in summary.grants if g.level == figures.level.name],
            "sample": _sample(preview.copies.get(figures.level.name, pa.table({}))),
        }
        for figures in preview.figures
    ]
    return {
        "rows": summary.rows,
        "columns": [asdict(column) for column in summary.columns],
        "truth": _sample(preview.truth),
        "levels": levels,
        "notes": preview.notes,
        "ledger": [asdict(entry) for entry in reversed(ledger[-_LEDGER_ENTRIES:])],
        "ledger_length": len(ledger),
    }


def _sample(table: pa.Table) -> list[tuple[str, list[str]]]:
    return [(name, list(map(_text, table[name].to_pylist()))) for name in table.column_names]


def _text(cell: object) -> str:
    """Written here, because JavaScript would round a long whole number."""
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return "" if cell is None else str(cell)
