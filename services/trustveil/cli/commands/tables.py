"""Releasing tables."""

import sys
from collections.abc import Iterable
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trustveil.cli import output
from trustveil.cli.file_options import table_options
from trustveil.cli.output import existing_file, json_option, new_file, out_option, say
from trustveil.formats.options import ReadOptions

if TYPE_CHECKING:
    import pyarrow as pa

    from trustveil.client.tables import TablesClient

_name = click.argument("name")
_file = click.argument("file", type=existing_file)
_recipient = click.option(
    "--as", "recipient", metavar="RECIPIENT", help="Needless if the folder holds only one."
)
_allow_overlap = click.option(
    "--allow-overlap",
    is_flag=True,
    help="Accept rows that repeat earlier ones, although their copies can then be averaged.",
)


class _InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrderOfUse)
@click.option("--owner", metavar="NAME", help="The owner service, where there are several.")
def table(owner: str | None) -> None:
    """Release one table to several recipients, each at their own trust level."""


@table.command()
@_file
@click.option("--out", type=new_file, help="Write the policy to a new file.")
@table_options
def draft(file: Path, out: Path | None, options: ReadOptions) -> None:
    """Print a policy to edit, with every column's guessed role."""
    from trustveil.client.table_files import draft_policy
    from trustveil.formats.writing import require_folder, writing

    if out and out.is_file():
        raise click.ClickException(f"{out} exists, and may hold your edits; name a new file")
    policy = draft_policy(file, options).encode()
    if out is None:
        click.echo(policy, nl=False)
        return
    require_folder(out)
    with writing(out) as stream:
        stream.write(policy)
    say(f"Check the roles in {out}, then run `trustveil table add NAME {file} --policy {out}`.")


@table.command()
@_name
@_file
@click.option("--policy", type=existing_file, required=True, help="As `table draft` prints one.")
@_allow_overlap
@table_options
def add(name: str, file: Path, policy: Path, allow_overlap: bool, options: ReadOptions) -> None:
    """Add a table, or replace one that nobody has fetched."""
    with output.progress_bar() as progress:
        added = _tables().add(
            name, file, policy, options, allow_overlap=allow_overlap, progress=progress
        )
    levels = ", ".join(level.name for level in added.levels)
    say(f"Added {name}: {added.rows:,} rows" + (f", with the levels {levels}." if levels else "."))
    _say_notes(added.notes)
    say(f"Nothing is released yet. Next: `table preview {name}` and `table grant {name} ...`.")


@table.command()
@_name
@click.option("-n", "--rows", type=click.IntRange(1, 100), default=3, help="Three by default.")
@json_option
def preview(name: str, rows: int, as_json: bool) -> None:
    """Show rows and figures at each level, releasing nothing."""
    shown = _tables().preview(name, rows)
    figures = [asdict(one) for one in shown.figures]
    figures = [one.pop("level") | one for one in figures]
    if as_json:
        levels = [one | {"sample": _json_rows(shown.copies[one["name"]])} for one in figures]
        output.emit_json({"levels": levels, "notes": shown.notes})
        return
    if figures:
        output.emit(shown.side_by_side())
        click.echo()
        output.emit_records(figures, list(figures[0]))
    else:
        say(f"{name} has no level yet: name some under [levels], or grant one with its settings.")
    _say_notes(shown.notes)


@table.command()
@_name
@click.argument("recipient")
@click.option("--level", help="A level of the policy.")
@click.option("--noise", type=float, help="The noise's variance, in each column's variances.")
@click.option("--k", "-k", type=int, help="The fewest people who may look alike.")
@click.option("--replace", type=float, help="The chance that a category is replaced, 0 to 1.")
def grant(
    name: str,
    recipient: str,
    level: str | None,
    noise: float | None,
    k: int | None,
    replace: float | None,
) -> None:
    """Give a recipient a named level, or a new one on demand."""
    granted = _tables().grant(name, recipient, level, noise=noise, k=k, replace=replace)
    say(f"{recipient} may fetch {name} at the level {granted.level.name!r}.")
    _say_notes(granted.notes)


@table.command()
@_name
@_recipient
@click.option("--level", help="A less trusted level than the one granted.")
@out_option
def fetch(name: str, recipient: str | None, level: str | None, out: Path | None) -> None:
    """Get a recipient's copy, with its manifest beside it."""
    from trustveil.client.tables import manifest_path
    from trustveil.formats.writing import write_table

    if out is None:
        with _tables().streamed(name, recipient, level=level) as (manifest, batches):
            write_table(batches, sys.stdout.buffer)
    else:
        with output.progress_bar() as progress:
            manifest = _tables().fetch(name, out, recipient, level=level, progress=progress)
    say(f"Fetched {manifest.rows:,} rows of {name} at the level {manifest.level.name!r}.")
    if out and out.is_file():
        say(f"{manifest_path(out)} says what was done to each column, and how to correct for it.")


@table.command("list")
@_recipient
@json_option
def list_tables(recipient: str | None, as_json: bool) -> None:
    """Show tables, levels and who holds them. A recipient sees what they may fetch."""
    from trustveil.network.roster import Role

    session = output.connected().session
    if recipient or (not session.own(Role.OWNER) and session.require_folder().recipient_names()):
        offers: list[dict[str, Any]] = [
            {"owner": owner} | asdict(offer)
            for owner, granted in _tables().offers(recipient).items()
            for offer in granted
        ]
        rows = [o | level | {"level": level["name"]} for o in offers for level in o["levels"]]
        _show({"offers": offers}, rows, "table owner level noise k replace", as_json)
        return
    tables = [asdict(summary) for summary in _tables().list()]
    rows = []
    for one in tables:
        for level in one["levels"] or [{"name": None}]:
            holders = [g["recipient"] for g in one["grants"] if g["level"] == level["name"]]
            about = {"table": one["name"], "level": level["name"], "holders": " ".join(holders)}
            rows.append(one | level | about)
    _show({"tables": tables}, rows, "table rows released level noise k replace holders", as_json)


@table.command()
@_name
@out_option
@json_option
def audit(name: str, out: Path | None, as_json: bool) -> None:
    """Attack each level's copy, and all of them pooled."""
    from trustveil.tables.audit import LEGEND

    with output.progress_bar() as progress:
        result = _tables().audit(name, progress=progress)
    if as_json:
        output.emit_json(asdict(result))
        return
    output.emit(result.to_summary() if sys.stdout.isatty() and not out else result.to_table(), out)
    say(LEGEND)
    _say_notes(result.notes)


@table.command()
@_name
@out_option
@json_option
def ledger(name: str, out: Path | None, as_json: bool) -> None:
    """Show every grant, release and refusal."""
    from trustveil.tables.records import LedgerEntry

    entries = [asdict(entry) for entry in _tables().ledger(name)]
    if as_json:
        output.emit_json({"entries": entries})
    else:
        output.emit_records(entries, [field.name for field in fields(LedgerEntry)], out)


@table.command()
@_name
@_file
@_allow_overlap
@table_options
def append(name: str, file: Path, allow_overlap: bool, options: ReadOptions) -> None:
    """Add rows, leaving the copies of earlier ones unchanged."""
    with output.progress_bar() as progress:
        grown = _tables().append(
            name, file, options, allow_overlap=allow_overlap, progress=progress
        )
    say(f"{name} now has {grown.rows:,} rows in {grown.batches} batches.")
    _say_notes(grown.notes)


@table.command()
@_name
@click.argument("recipient")
def withdraw(name: str, recipient: str) -> None:
    """Take back a recipient's grant."""
    _tables().withdraw(name, recipient)
    say(f"{recipient} can no longer fetch {name}. What they have fetched stays theirs.")


@table.command()
@_name
def remove(name: str) -> None:
    """Erase a table's rows and noise. Its ledger stays."""
    _tables().remove(name)
    say(f"Removed {name}. Its ledger stays, and so does the guard against adding its rows again.")


def _tables() -> "TablesClient":
    group = click.get_current_context().parent
    return output.connected().tables.at(group.params["owner"] if group else None)


def _json_rows(rows: "pa.Table") -> list[dict[str, Any]]:
    import pyarrow as pa

    columns = [c.cast(pa.string()) if pa.types.is_temporal(c.type) else c for c in rows.columns]
    return pa.table(columns, names=rows.column_names).to_pylist()


def _show(whole: object, rows: list[dict[str, object]], columns: str, as_json: bool) -> None:
    if as_json:
        output.emit_json(whole)
    else:
        output.emit_records(rows, columns.split())


def _say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}")


SECTION = "Tables"
COMMANDS = [table]
