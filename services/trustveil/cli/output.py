"""What commands share: the client for -C, and how results and messages are printed."""

import csv
import io
import json
import re
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import trustveil
from trustveil.common.progress import Progress

if TYPE_CHECKING:
    import pyarrow as pa

    from trustveil.client.client import Client
    from trustveil.recommend.provenance import Provenance

_ROWS_IN_A_DRAWN_TABLE = 500
_PIPED_WIDTH = 100
_QUIET_SECONDS = 2
_PLAIN_TEXT = re.compile(r"(\w[^;\t\r\n]*)?")
UNTIL_LISTED = (
    "Those rows are kept, and count once the items are in your `stock` or the admin has published "
    "them in the catalogue."
)

out_option = click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to a .csv, .parquet or .xlsx file.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)
new_file = click.Path(dir_okay=False, path_type=Path)
folder_path = click.Path(file_okay=False, path_type=Path)


def named_folder() -> Path | None:
    folder: Path | None = click.get_current_context().find_root().params["folder"]
    return folder


def cluster_folder() -> Path:
    """What -C names or, as in git, the current folder."""
    return named_folder() or Path.cwd()


def connected() -> "Client":
    return click.get_current_context().with_resource(trustveil.connect(cluster_folder()))


def say(message: str) -> None:
    click.echo(message, err=True)


def counted(**counts: int) -> str:
    """Such as "1 rating and 2,000 events". What is 0 is left out, unless all are."""
    parts = [f"{n:,} {noun[:-1] if n == 1 else noun}" for noun, n in counts.items() if n]
    return " and ".join(parts) or f"no {' or '.join(counts)}"


def explain(provenance: "Provenance") -> None:
    if provenance.missing:
        say(f"No answer from {', '.join(provenance.missing)}; the result is from the rest.")
    for note in provenance.notes:
        say(note)


def emit(table: "pa.Table", out: Path | None = None) -> None:
    """A file, CSV in a pipe, or a drawn table on a terminal."""
    if out or not sys.stdout.isatty() or table.num_rows > _ROWS_IN_A_DRAWN_TABLE:
        from trustveil.formats.writing import write_table

        write_table(table, out or sys.stdout.buffer)
    else:
        draw(table)


def draw(table: "pa.Table") -> None:
    _draw(table.column_names, list(zip(*(c.to_pylist() for c in table.columns), strict=True)))


def emit_records(
    records: list[dict[str, Any]], columns: list[str], out: Path | None = None
) -> None:
    """As `emit`. Loading Arrow takes longer than a call does, so a plain result goes without."""
    rows = [[record.get(name) for name in columns] for record in records]
    if not out and len(rows) <= _ROWS_IN_A_DRAWN_TABLE:
        if sys.stdout.isatty():
            _draw(columns, rows)
            return
        if all(_is_plain(cell) for row in rows for cell in row):
            text = io.StringIO()
            # Whole numbers are written as Arrow writes them, with no ".0".
            cells = (
                [str(c).removesuffix(".0") if type(c) is float else c for c in r] for r in rows
            )
            csv.writer(text, lineterminator="\n").writerows([columns, *cells])
            sys.stdout.buffer.write(text.getvalue().encode())
            return
    import pyarrow as pa

    emit(pa.table({name: [row[at] for row in rows] for at, name in enumerate(columns)}), out)


def emit_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=str))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar for each stage on a terminal; elsewhere a line every few seconds."""
    if not sys.stderr.isatty():
        yield _progress_lines()
        return
    import rich.console
    import rich.markup
    import rich.progress

    tasks: dict[str, rich.progress.TaskID] = {}
    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bars:

        def report(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(rich.markup.escape(stage), total=None)
            bars.update(tasks[stage], completed=done, total=total or None)

        yield report


@contextmanager
def noting_interrupt(message: str) -> Iterator[None]:
    """For work that a service may finish after Ctrl-C, of which "Aborted!" would be untrue."""
    try:
        yield
    except KeyboardInterrupt:
        say(message)
        sys.exit(128 + signal.SIGINT)


def _progress_lines() -> Progress:
    last = time.monotonic()

    def report(stage: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > _QUIET_SECONDS:
            last = time.monotonic()
            say(f"{stage}: {done:,} of {total:,}")

    return report


def _is_plain(cell: object) -> bool:
    """Whether it is a number, or text that no spreadsheet would run or split."""
    if isinstance(cell, str):
        return bool(_PLAIN_TEXT.fullmatch(cell))
    return type(cell) in (int, float)


def _draw(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for at, name in enumerate(columns):
        numeric = any(type(row[at]) in (int, float) for row in rows)
        drawn.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*(Text(_cell(value)) for value in row))
    Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH).print(drawn)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.10g}"
    text = "" if value is None else str(value)
    # An escape sequence in a title must not reach the terminal.
    return "".join(letter if letter.isprintable() else " " for letter in text)
