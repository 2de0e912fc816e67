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
    from trustveil.tables.summaries import EditionReport

_name = click.argument("name")
_file = click.argument("file", type=existing_file)
_recipient = click.option(
    "--as", "recipient", metavar="RECIPIENT", help="Needless if the folder holds only one."
)
_allow_overlap = click.option(
    "--allow-overlap",
    is_flag=True,
    help="Accept cells that repeat earlier ones, although their copies can then be averaged.",
)
_dry_run = click.option(
    "--dry-run", is_flag=True, help="Show the cost in rows at each level, and change nothing."
)
_SETTINGS = "noise k replace l t epsilon"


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
    policy = draft_policy(file, options, lambda summary: say(str(summary))).encode()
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
        output.emit_records(list(map(_stated, figures)), list(figures[0]))
        if any(one["epsilon"] for one in figures):
            say("A synthetic level's rows are made up, and do not line up with the others.")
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
@click.option("--l", "l", type=int, help="The fewest values of a sensitive column in a class.")
@click.option(
    "--t", "t", type=float, help="How far a class's values may be from the table's, to 1."
)
@click.option("--epsilon", type=float, help="Make the level synthetic, with this privacy budget.")
def grant(name: str, recipient: str, level: str | None, **settings: Any) -> None:
    """Give a recipient a named level, or a new one on demand.

    Omitted, --l and --t are those of the next more trusted level.
    """
    granted = _tables().grant(name, recipient, level, **settings)
    say(f"{recipient} may fetch {name} at the level {granted.level.name!r}.")
    _say_notes(granted.notes)


@table.command()
@_name
@_recipient
@click.option("--level", help="A less trusted level than the one granted.")
@out_option
def fetch(name: str, recipient: str | None, level: str | None, out: Path | None) -> None:
    """Get a recipient's copy, with its manifest and codebook beside it."""
    from trustveil.client.tables import codebook_path, manifest_path
    from trustveil.formats.writing import write_table

    if out is None:
        with _tables().streamed(name, recipient, level=level) as (manifest, batches):
            write_table(batches, sys.stdout.buffer)
    else:
        with output.progress_bar() as progress:
            manifest = _tables().fetch(name, out, recipient, level=level, progress=progress)
    say(
        f"Fetched {manifest.rows:,} rows of {name}, edition {manifest.edition}, "
        f"at the level {manifest.level.name!r}."
    )
    if manifest.missing_rows:
        say(f"Note: {manifest.missing_rows:,} rows of the table are missing from this edition.")
    if manifest.waiting:
        say("Note: New rows are waiting, and are not in this edition.")
    if out and out.is_file():
        say(
            f"{codebook_path(out)} says what was done to each column, and {manifest_path(out)} "
            "says the same to `trustveil analyse`."
        )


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
        rows = [
            o | _stated(level) | {"level": level["name"]} for o in offers for level in o["levels"]
        ]
        _show({"offers": offers}, rows, f"table owner level {_SETTINGS}", as_json)
        return
    tables = [asdict(summary) for summary in _tables().list()]
    rows = []
    for one in tables:
        for level in one["levels"] or [{"name": None}]:
            holders = [g["recipient"] for g in one["grants"] if g["level"] == level["name"]]
            about = {"table": one["name"], "level": level["name"], "holders": " ".join(holders)}
            rows.append(one | _stated(level) | about)
    columns = f"table rows released level {_SETTINGS} holders edition waiting"
    _show({"tables": tables}, rows, columns, as_json)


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
    """Show every grant, release, erasure and refusal."""
    from trustveil.tables.summaries import LedgerEntry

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
    say(f"{name} now has {grown.rows:,} rows in {grown.batches} batches: edition {grown.edition}.")
    _say_notes(grown.notes)


@table.command()
@_name
@_file
@_dry_run
@click.option(
    "--drop-changed",
    is_flag=True,
    help="Drop a released row whose cells have changed. Otherwise it stays as it was.",
)
@click.option("--allow-loss", is_flag=True, help="Accept an extract that lacks most of the rows.")
@_allow_overlap
@json_option
@table_options
def refresh(name: str, file: Path, as_json: bool, options: ReadOptions, **flags: Any) -> None:
    """Make the next edition from a full new extract: rows added, corrected and gone."""
    with output.progress_bar() as progress:
        report = _tables().refresh(name, file, options, progress=progress, **flags)
    counts = f"{report.added:,} added, {report.changed:,} changed, {report.removed:,} gone"
    if report.skipped:
        counts += f", {report.skipped:,} skipped (erased, or gone before)"
    _show_edition(report, counts, as_json)


@table.command()
@_name
@click.argument("keys", nargs=-1, required=True, metavar="KEY...")
@_dry_run
@click.option("--column", help="The policy's key or its person column, if a KEY is in both.")
@click.option(
    "--allow-unknown",
    is_flag=True,
    help="Accept keys that the table lacks, and keep those people out of later extracts.",
)
@json_option
def erase(name: str, keys: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Erase people from the owner's store and from every later edition."""
    report = _tables().erase(name, keys, **flags)
    _show_edition(report, f"{report.removed:,} erased", as_json)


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


def _show_edition(report: "EditionReport", counts: str, as_json: bool) -> None:
    made = "would make" if report.dry_run else "made"
    say(f"This {made} edition {report.edition} of {report.table}. Rows: {counts}.")
    costs = [asdict(cost) for cost in report.levels]
    _show(asdict(report), costs, "level rows_before rows_after bystanders", as_json)
    if any(cost.bystanders for cost in report.levels):
        say("Bystanders are other people's rows, which leave for good to hide who has gone.")
    _say_notes(report.notes)
    if report.dry_run:
        say("Nothing has changed, because this was a dry run.")
    elif holders := [f"{h.recipient} (edition {h.edition})" for h in report.earlier_holders]:
        say(f"Ask these to delete their copies: {', '.join(dict.fromkeys(holders))}.")


def _stated(level: dict[str, Any]) -> dict[str, Any]:
    """A synthetic level has none of the settings of real rows; a k of 1 would mislead."""
    kept = ("name", "epsilon", "rows")
    return {key: level[key] for key in kept if key in level} if level.get("epsilon") else level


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


REMEDIES = {
    "add-table": "add one with `trustveil table add`",
    "add-with-key": 'set `key = "COLUMN"` in the policy, and run `trustveil table add` again',
    "add-with-key-again": (
        "`trustveil table remove` deletes the whole table. If you add it again, with a `key` and "
        "--allow-overlap, its earlier recipients can compare the two"
    ),
    "allow-loss": "--dry-run shows the cost, and --allow-loss accepts it",
    "allow-unchecked": "or give --allow-overlap, if you know that the rows are new",
    "ask-for-grant": "its owner gives one with `trustveil table grant`",
    "erase-column": "say which you mean with --column",
    "erase-unknown": "correct the key, or give --allow-unknown to keep it out of later extracts",
    "init-owner": "make a folder with `trustveil init DIR --owner-only`, and name it with -C",
    "later-edition": (
        "use `table refresh` for a new extract, `table append` for new rows, `table grant` for a "
        "new level, or another name for other data"
    ),
    "level-or-settings": "give either --level, or --epsilon, or --noise, --k and --replace",
    "level-settings": "a grant can also make one from --epsilon, or --noise, --k and --replace",
    "list-tables": "see `trustveil table list`",
    "name-owner": "name one with `trustveil table --owner NAME`",
    "overlap": (
        "grant another level of that table, give it the new extract with `table refresh`, leave "
        "out the repeated columns or rows, or give --allow-overlap"
    ),
}
SECTION = "Tables"
COMMANDS = [table]
