"""What commands share: the client for -C, and how results and messages are printed."""

import json
import signal
import sys
import time
from collections.abc import Iterator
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
UNTIL_LISTED = (
    "What names them is kept, and counts once `stock` makes them your own items or the admin "
    "publishes them with `catalogue add`."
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
    import pyarrow as pa
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for field in table.schema:
        numeric = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
        drawn.add_column(Text(field.name), justify="right" if numeric else "left", overflow="fold")
    for row in zip(*(column.to_pylist() for column in table.columns), strict=True):
        drawn.add_row(*(Text(_cell(value)) for value in row))
    Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH).print(drawn)


def emit_records(
    records: list[dict[str, Any]], columns: list[str], out: Path | None = None
) -> None:
    import pyarrow as pa

    emit(pa.table({name: [record.get(name) for record in records] for name in columns}), out)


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


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.10g}"
    text = "" if value is None else str(value)
    # An escape sequence in a title must not reach the terminal.
    return "".join(letter if letter.isprintable() else " " for letter in text)
