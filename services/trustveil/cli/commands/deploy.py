"""Files for running in containers."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click
from click.core import ParameterSource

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

_peers = click.option("--peers", type=click.IntRange(1, 200), default=4, show_default=True)
_groups = click.option("--groups", type=click.IntRange(1, 50), default=2, show_default=True)
_SHARE = click.Choice(["sums", "rows"])


@click.group()
def deploy() -> None:
    """Write a Compose file or a Swarm stack."""


@deploy.command()
@_peers
@_groups
def compose(peers: int, groups: int) -> None:
    """Print a Compose file, to be saved in the root of Trustveil's repository."""
    from trustveil.cluster.compose import compose_file
    from trustveil.cluster.containers import container_plan

    click.echo(compose_file(container_plan(peers, groups)), nl=False)


@deploy.command()
@click.argument("folder", metavar="DIR", type=folder_path)
@_peers
@_groups
@click.option("--share", type=_SHARE, default="sums", show_default=True, help="As for `init`.")
@click.option("--items", type=existing_file, help="The catalogue: id, title, popularity.")
@preset_option
@epsilon_option
@config_option
@scale_option
@click.option("--image", default="trustveil", show_default=True, help="As every node can get it.")
@click.pass_context
def stack(
    context: click.Context,
    folder: Path,
    peers: int,
    groups: int,
    share: Literal["sums", "rows"],
    items: Path | None,
    preset: str | None,
    epsilon: float | None,
    config: Path | None,
    scale: "Scale | None",
    image: str,
) -> None:
    """Make a network in DIR, with a stack.yml for Docker Swarm.

    If DIR holds one already, write its stack.yml again, with any renewed certificates.
    """
    from trustveil.cluster.containers import container_plan
    from trustveil.cluster.create import create_cluster
    from trustveil.cluster.stack import SERVICE_KEYS, STACK_FILE, pack_seeds, write_stack
    from trustveil.formats.catalogue import read_items

    if (folder / STACK_FILE).exists():
        for name in context.params.keys() - {"folder", "image"}:
            if context.get_parameter_source(name) != ParameterSource.DEFAULT:
                raise click.UsageError(
                    f"{folder} holds a network already; --{name} needs a new DIR"
                )
    else:
        settings = chosen_settings(config, preset, epsilon)
        plan = container_plan(peers, groups, SERVICE_KEYS, share=share, settings=settings)
        create_cluster(folder, plan, items=read_items(items) if items else None, scale=scale)
        pack_seeds(folder)
    written = write_stack(folder, image)
    say("For each service: docker node update --label-add trustveil.SERVICE=true NODE")
    say(f"Then: docker stack deploy -c {written} trustveil")


@deploy.command(hidden=True)
@_peers
@_groups
@click.option("--share", type=_SHARE, default="rows")
@preset_option
@epsilon_option
@click.option("--ratings", envvar="TRUSTVEIL_RATINGS")
@click.option("--items", envvar="TRUSTVEIL_ITEMS")
@scale_option
@ratings_options
def setup(
    peers: int,
    groups: int,
    share: Literal["sums", "rows"],
    preset: str | None,
    epsilon: float | None,
    ratings: str | None,
    items: str | None,
    scale: "Scale | None",
    options: ReadOptions,
) -> None:
    """Fill the volumes of a Compose project. Its `setup` service runs this."""
    from trustveil.cluster.compose import mounted_files, set_up
    from trustveil.cluster.containers import container_plan
    from trustveil.cluster.create import create_cluster
    from trustveil.cluster.generated import generate_ratings
    from trustveil.formats.catalogue import read_items
    from trustveil.formats.ratings import read_ratings

    plan = container_plan(
        peers, groups, share=share, settings=chosen_settings(None, preset, epsilon)
    )

    def create(root: Path) -> None:
        if files:
            rated = read_ratings(files["ratings"], options, scale) if ratings else None
            listed = read_items(files["items"]) if items else None
        else:
            rated, listed = generate_ratings()
        create_cluster(root, plan, rated, listed, scale)

    with mounted_files({"ratings": ratings, "items": items}) as files:
        if set_up(plan, files, os.environ.get("TRUSTVEIL_OPTIONS"), create):
            say(f"Made a network of {peers} peers from {ratings or items or 'generated ratings'}.")
        else:
            say("Keeping the network and the data that the volumes hold.")


SECTION = "Run a cluster"
COMMANDS = [deploy]
