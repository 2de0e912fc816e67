"""`table report`, which joins the `table` group."""

from dataclasses import asdict
from pathlib import Path

import click

from trustveil.cli import output
from trustveil.cli.commands.tables import table
from trustveil.cli.output import json_option, new_file, say


@table.command()
@click.argument("name")
@click.option("--out", type=new_file, metavar="REPORT.html", help="Write the page to this file.")
@json_option
def report(name: str, out: Path | None, as_json: bool) -> None:
    """Write a page on each level's risks for an ethics board, releasing nothing."""
    if out is None and not as_json:
        raise click.UsageError("give --out REPORT.html for the page, or --json for its figures")
    group = click.get_current_context().parent
    tables = output.connected().tables.at(group.params["owner"] if group else None)
    with output.progress_bar() as progress:
        found = tables.report(name, out, progress=progress)
    if as_json:
        output.emit_json(asdict(found))
    if out:
        say(f"Wrote {out}. It holds true statistics of {name}, so give it to no recipient.")


SECTION = "Tables"
COMMANDS: list[click.Command] = []
