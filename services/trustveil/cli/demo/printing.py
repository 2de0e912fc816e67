"""How the demo's chapters print."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import click
import pyarrow as pa

from trustveil.cli.output import draw, progress_bar
from trustveil.client.client import Client
from trustveil.client.results import Training

SHOWN = 3


def train(client: Client, engine: str) -> Training:
    with progress_bar() as progress:
        training = client.train(engine, progress=progress)
    for note in training.provenance.notes:
        narrate(note)
    return training


def show_best(client: Client, user: str, engine: str) -> None:
    rows = [
        {f"for {user}, from `{engine}`": entry.title or entry.item, "score": entry.score}
        | ({"because of": entry.because[0].title or entry.because[0].id} if entry.because else {})
        for entry in client.recommend(user, SHOWN, engine, reasons=1)
    ]
    show_table(rows)


def show_traffic(client: Client, request: str, method: str) -> None:
    spans = [
        span
        for span in client.operations.spans(request)
        if span.method.endswith(method) and span.caller in client.session.services
    ]
    kilobytes = sum(span.bytes_in + span.bytes_out for span in spans) / 1000
    narrate(f"That took {len(spans)} calls between services, carrying {kilobytes:,.0f} kB.")


def heading(title: str, text: str) -> None:
    click.secho(f"== {title}", bold=True)
    narrate(text)


def narrate(text: str) -> None:
    click.echo(textwrap.fill(text, 96))


def show_table(rows: Sequence[Mapping[str, Any]], *columns: str) -> None:
    keys = columns or dict.fromkeys(key for row in rows for key in row)
    filled = [key for key in keys if any(row.get(key) is not None for row in rows)]
    click.echo()
    draw(pa.table({key.replace("_", " "): [row.get(key) for row in rows] for key in filled}))
    click.echo()
