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
from trustveil.cli.history_files import FirstData
from trustveil.cli.output import progress_bar
from trustveil.client.client import Client
from trustveil.cluster import supervisor
from trustveil.cluster.create import Plan, create_cluster
from trustveil.cluster.generated import generate_ratings


@contextmanager
def throwaway_cluster(own: FirstData | None, dashboard: bool) -> Iterator[Client]:
    """On the user's own data, which shares sums only, or else on generated ratings."""
    if own is None:
        ratings, items = generate_ratings()
        click.echo(
            f"{len(ratings):,} ratings of {len(ratings.items):,} items by {len(ratings.users):,} "
            "users, all generated: nobody here is real.\n"
        )
    data = own or FirstData(ratings.interactions(), items, ratings.scale)
    plan = Plan(peers=4, share="sums" if own else "rows", dashboard=dashboard)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory(prefix="trustveil-demo-") as name:
        root = Path(name)
        create_cluster(root, plan, data.history, data.items, data.scale)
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
