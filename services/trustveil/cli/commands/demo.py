"""The demo."""

from pathlib import Path

import click

from trustveil.cli import output
from trustveil.cli.file_options import attribute_option, with_catalogue_options
from trustveil.cli.output import existing_file
from trustveil.formats.options import ReadOptions


@click.command()
@click.option("--events", type=existing_file, help="Events: user, item, and any kind, count, time.")
@click.option("--ratings", type=existing_file, help="Ratings: user, item, rating.")
@click.option("--items", type=existing_file, help="The catalogue: id, title, popularity.")
@attribute_option
@click.option("--stay", is_flag=True, help="Keep the cluster up, with its dashboard, until Ctrl-C.")
@click.option("--here", is_flag=True, help="Use the cluster that -C names, and add a table to it.")
@click.option("--url", hidden=True, help="Where the HTTP service answers, in Compose.")
@with_catalogue_options
def demo(
    events: Path | None,
    ratings: Path | None,
    items: Path | None,
    attributes: tuple[str, ...],
    stay: bool,
    here: bool,
    url: str | None,
    options: ReadOptions,
) -> None:
    """Show Trustveil at work on a throw-away cluster, on generated data or your own."""
    from trustveil.cli.demo.cluster import throwaway_cluster, wait_for_interrupt
    from trustveil.cli.demo.story import walk_through
    from trustveil.cli.history_files import read_first_data
    from trustveil.cluster.compose import holds_generated_users

    if here:
        if events or ratings or items or stay:
            raise click.UsageError("--here uses the cluster as it is, and takes no other option")
        is_generated = holds_generated_users(output.cluster_folder())
        walk_through(output.connected(), is_generated, may_train=is_generated, url=url)
        return
    if items and not (events or ratings):
        raise click.UsageError("--items names the items of a file; give --events or --ratings too")
    own = None
    if events or ratings:
        own = read_first_data(events, ratings, items, attributes, None, options)
    with throwaway_cluster(own, stay) as client:
        walk_through(client, is_generated=own is None, may_train=True)
        if stay:
            wait_for_interrupt(client)


SECTION = "Run a cluster"
COMMANDS = [demo]
