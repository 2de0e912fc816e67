"""Making a network."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from trustveil.cli.file_options import attribute_option, scale_option, with_catalogue_options
from trustveil.cli.output import UNTIL_LISTED, counted, existing_file, folder_path, say
from trustveil.cli.settings_options import (
    chosen_settings,
    config_option,
    epsilon_option,
    preset_option,
)
from trustveil.formats.options import ReadOptions

if TYPE_CHECKING:
    from trustveil.arrays.rows import Scale


@click.command()
@click.argument("folder", metavar="DIR", type=folder_path)
@click.option("--events", type=existing_file, help="Events: user, item, and any kind, count, time.")
@click.option("--ratings", type=existing_file, help="Ratings: user, item, rating.")
@click.option("--items", type=existing_file, help="The public catalogue: id, title, popularity.")
@attribute_option
@click.option("--peers", type=click.IntRange(0, 200), default=6, show_default=True)
@click.option("--groups", type=click.IntRange(0, 50), help="[default: 2, or one for each peer]")
@click.option(
    "--share",
    type=click.Choice(["sums", "pairs", "rows"]),
    default="sums",
    show_default=True,
    help="Besides noised sums, pairs shares noised counts of pairs of items, and rows grants "
    "every member the disguised rows that trust and neighbours need.",
)
@preset_option
@epsilon_option
@config_option
@click.option("--owner-only", is_flag=True, help="A data owner and its dashboard, and no peers.")
@click.option("--ca-only", is_flag=True, help="No services: a network for others to join.")
@scale_option
@with_catalogue_options
def init(
    folder: Path,
    events: Path | None,
    ratings: Path | None,
    items: Path | None,
    attributes: tuple[str, ...],
    peers: int,
    groups: int | None,
    share: Literal["sums", "pairs", "rows"],
    preset: str | None,
    epsilon: float | None,
    config: Path | None,
    owner_only: bool,
    ca_only: bool,
    scale: "Scale | None",
    options: ReadOptions,
) -> None:
    """Make a network in DIR, and deal the users of a file of events or ratings among its peers."""
    from trustveil.cli.history_files import read_first_data
    from trustveil.cluster.create import Plan, create_cluster
    from trustveil.recommend.settings import Settings

    settings = chosen_settings(config, preset, epsilon)
    if owner_only or ca_only:
        peers = groups = 0
    groups = min(2, peers) if groups is None else groups
    plan = Plan(
        peers, groups, owner=not ca_only, dashboard=not ca_only, share=share, settings=settings
    )
    data = read_first_data(events, ratings, items, attributes, scale, options)
    history = data.history
    catalogue = create_cluster(folder, plan, history, data.items, data.scale)

    say(f"Made {folder} with {len(list(plan.services()))} services.")
    if peers or items:
        rating_scale = "" if events and not data.scale else f", rated {catalogue.scale}"
        say(f"The catalogue lists {len(catalogue):,} items{rating_scale}.")
    if history:
        dealt = counted(ratings=data.ratings, events=data.events)
        say(f"Dealt {dealt} by {counted(users=len(history.users))} among {counted(peers=peers)}.")
        horizon = Settings.parse(settings, str(config)).events.horizon(time.time())
        if expired := int(history.is_event_before(horizon).sum()):
            say(f"Of those, skipped {counted(events=expired)} from before the retention period.")
        if not items:
            say(
                "The catalogue was made from your users' histories, so it is private. Before "
                "another organisation joins, run `trustveil catalogue declare-public`."
            )
        elif unlisted := len(set(history.items).difference(catalogue.items)):
            say(f"{unlisted:,} of their items are not in {items}. {UNTIL_LISTED}")
    say(f"Next: trustveil -C {folder} up")
    if ca_only:
        say("That renews the members' certificates. Admit each member with `member add`.")


SECTION = "Run a cluster"
COMMANDS = [init]
