"""The demo."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trustveil.cli import output
from trustveil.cli.file_options import ratings_options
from trustveil.cli.output import existing_file
from trustveil.formats.options import ReadOptions

if TYPE_CHECKING:
    pass

_ratings = click.option("--ratings", type=existing_file, help="Ratings: user, item, rating.")
_items = click.option("--items", type=existing_file, help="The catalogue: id, title, popularity.")


@click.command()
@_ratings
@_items
@click.option("--stay", is_flag=True, help="Keep the cluster up, with its dashboard, until Ctrl-C.")
@click.option("--here", is_flag=True, help="Use the cluster that -C names: train it, add a table.")
@ratings_options
def demo(
    ratings: Path | None, items: Path | None, stay: bool, here: bool, options: ReadOptions
) -> None:
    """Show every protocol at work on a throw-away cluster."""
    from trustveil.cli.demo import throwaway_cluster, wait_for_interrupt
    from trustveil.cli.walkthrough import walk_through

    if here:
        if ratings or items or stay:
            raise click.UsageError("--here uses the cluster as it is, and takes no other option")
        walk_through(output.connected())
        return
    with throwaway_cluster(ratings, items, options, stay) as client:
        walk_through(client)
        if stay:
            wait_for_interrupt(client)


SECTION = "Run a cluster"
COMMANDS = [demo]
