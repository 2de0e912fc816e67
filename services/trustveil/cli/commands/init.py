"""Making a network."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from trustveil.cli.file_options import ratings_options, scale_option
from trustveil.cli.output import existing_file, folder_path, say
from trustveil.cli.settings_options import (
    chosen_settings,
    config_option,
    epsilon_option,
    preset_option,
)
from trustveil.formats.options import ReadOptions

if TYPE_CHECKING:
    from trustveil.arrays.rows import Scale

_ratings = click.option("--ratings", type=existing_file, help="Ratings: user, item, rating.")
_items = click.option("--items", type=existing_file, help="The catalogue: id, title, popularity.")


@click.command()
@click.argument("folder", metavar="DIR", type=folder_path)
@_ratings
@_items
@click.option("--peers", type=click.IntRange(0, 200), default=6, show_default=True)
@click.option("--groups", type=click.IntRange(0, 50), help="[default: 2, or one for each peer]")
@click.option(
    "--share",
    type=click.Choice(["sums", "rows"]),
    default="sums",
    show_default=True,
    help="rows also grants every member the disguised rows that trust and neighbours need.",
)
@preset_option
@epsilon_option
@config_option
@click.option("--owner-only", is_flag=True, help="A data owner and its dashboard, and no peers.")
@click.option("--ca-only", is_flag=True, help="No services: a network for others to join.")
@scale_option
@ratings_options
def init(
    folder: Path,
    ratings: Path | None,
    items: Path | None,
    peers: int,
    groups: int | None,
    share: Literal["sums", "rows"],
    preset: str | None,
    epsilon: float | None,
    config: Path | None,
    owner_only: bool,
    ca_only: bool,
    scale: "Scale | None",
    options: ReadOptions,
) -> None:
    """Make a network in DIR, and deal the users of a ratings file among its peers."""
    from trustveil.cluster.create import Plan, create_cluster
    from trustveil.formats.catalogue import read_items
    from trustveil.formats.ratings import read_ratings

    settings = chosen_settings(config, preset, epsilon)
    if owner_only or ca_only:
        peers = groups = 0
    groups = min(2, peers) if groups is None else groups
    plan = Plan(
        peers, groups, owner=not ca_only, dashboard=not ca_only, share=share, settings=settings
    )
    rated = read_ratings(ratings, options, scale) if ratings else None
    catalogue = create_cluster(folder, plan, rated, read_items(items) if items else None, scale)
    say(f"Made {folder} with {len(list(plan.services()))} services.")
    if peers or items:
        say(f"The catalogue lists {len(catalogue):,} items, rated {catalogue.scale}.")
    if rated:
        say(f"Dealt {len(rated):,} ratings by {len(rated.users):,} users among {peers} peers.")
        if unlisted := len(set(rated.items) - set(catalogue.items)):
            say(f"{unlisted:,} rated items are not in {items}; they count after `catalogue add`.")
    say(f"Next: trustveil -C {folder} {'member add REQUEST --out INVITE' if ca_only else 'up'}")


SECTION = "Run a cluster"
COMMANDS = [init]
