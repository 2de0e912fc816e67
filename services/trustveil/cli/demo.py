"""The demo's cluster, which is gone when the demo ends, however it ends."""

import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

import trustveil
from trustveil.cli.output import progress_bar
from trustveil.client.client import Client
from trustveil.cluster import supervisor
from trustveil.cluster.create import Plan, create_cluster
from trustveil.cluster.generated import generate_ratings
from trustveil.errors import InvalidInput
from trustveil.formats.catalogue import read_items
from trustveil.formats.options import ReadOptions
from trustveil.formats.ratings import read_ratings


@contextmanager
def throwaway_cluster(
    ratings_file: Path | None, items_file: Path | None, options: ReadOptions, dashboard: bool
) -> Iterator[Client]:
    if ratings_file:
        ratings = read_ratings(ratings_file, options)
        items = read_items(items_file) if items_file else None
    elif items_file:
        raise InvalidInput("--items names the items of a ratings file; give --ratings too")
    else:
        ratings, items = generate_ratings()
    click.echo(
        f"{len(ratings):,} ratings of {len(ratings.items):,} items by {len(ratings.users):,} users"
        + (f", from {ratings_file}." if ratings_file else ", all generated: nobody here is real.")
    )
    click.echo()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory(prefix="trustveil-demo-") as name:
        root = Path(name)
        create_cluster(root, Plan(peers=4, share="rows", dashboard=dashboard), ratings, items)
        try:
            with progress_bar() as progress:
                supervisor.up(root, progress=progress)
            with trustveil.connect(root) as client:
                yield client
        finally:
            supervisor.down(root)


def wait_for_interrupt(client: Client) -> None:
    root = client.session.require_folder().root
    with suppress(KeyboardInterrupt):
        click.echo(f"Try `trustveil -C {root} status`. Ctrl-C stops and erases the cluster.")
        threading.Event().wait()
