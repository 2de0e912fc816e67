"""The demo's chapters on tables. The table is always generated."""

import tempfile
import tomllib
from pathlib import Path
from typing import Any

from trustveil.analysis import ReleasedCopy
from trustveil.cli.demo.printing import (
    heading,
    show_table,
)
from trustveil.cli.output import progress_bar
from trustveil.client.client import Client
from trustveil.cluster.generated import TABLE_POLICY, generate_table

_TABLE = "demo-members"


def show_release(client: Client) -> None:
    tables, policy = client.tables, tomllib.loads(TABLE_POLICY)
    if _TABLE not in [table.name for table in tables.list()]:
        tables.add(_TABLE, generate_table(), policy)
    heading(
        "Trust-level release",
        "The data owner holds a generated table. Three recipients each fetch the copy that their "
        "certificate entitles them to. Here is one person in each.",
    )
    rows = [{"copy": "the truth", **tables.preview(_TABLE, 1).truth.to_pylist()[0]}]
    # The table's own levels, since a cluster may have kept it from an earlier demo.
    summary = next(table for table in tables.list() if table.name == _TABLE)
    for level in (each.name for each in summary.levels if each.epsilon is None):
        tables.grant(_TABLE, f"demo-{level}", level)
        rows.append(
            {"copy": level, **tables.read(_TABLE, f"demo-{level}").slice(0, 1).to_pylist()[0]}
        )
    show_table([{key: str(row[key]) for key in rows[-1]} for row in rows])
    _show_pooling(client)
    _show_analysis(client)


def _show_analysis(client: Client) -> None:
    heading(
        "A synthetic copy, and answers with honest intervals",
        "The press gets differentially private rows of nobody. Each recipient estimates the mean "
        "income on the premium plan from their copy and its manifest alone.",
    )
    client.tables.grant(_TABLE, "demo-press", epsilon=1)
    truth = generate_table().group_by("plan").aggregate([("income", "mean")]).to_pylist()
    true_mean = next(row["income_mean"] for row in truth if row["plan"] == "premium")
    rows: list[dict[str, Any]] = [{"copy": "the truth", "estimate": round(true_mean)}]
    with tempfile.TemporaryDirectory() as folder:
        for recipient in ("auditor", "partner", "press"):
            file = Path(folder, f"{recipient}.csv")
            client.tables.fetch(_TABLE, file, f"demo-{recipient}")
            means = ReleasedCopy.read(file).mean("income", by="plan")
            term = next(term for term in means.terms if "premium" in term.name)
            interval = f"{term.low:.0f} to {term.high:.0f}"
            rows.append({"copy": recipient, "estimate": round(term.estimate), "95%": interval})
    show_table(rows)


def _show_pooling(client: Client) -> None:
    heading(
        "The pooling attack fails",
        "The recipients pool their copies to reconstruct the numbers; an error of 1 means "
        "they learn nothing. Together they do no better than the auditor alone. Had the noise "
        "been independent, they would have.",
    )
    with progress_bar() as progress:
        audit = client.tables.audit(_TABLE, progress=progress)
    rows = [
        {"copies": row.level, "smallest class": row.smallest_class, "error": row.linear_error}
        for row in audit.rows
    ]
    rows[-1]["error with independent noise"] = audit.rows[-1].independent_linear_error
    show_table(rows)
