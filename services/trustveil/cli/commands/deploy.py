"""Files for running in containers."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click
from click.core import ParameterSource

from trustveil.cli.file_options import attribute_option, scale_option, with_catalogue_options
from trustveil.cli.output import existing_file, folder_path, say
from trustveil.cli.settings_options import (
    chosen_settings,
    config_option,
    epsilon_option,
    preset_option,
)
from trustveil.formats.options import AS_FOUND, ReadOptions

if TYPE_CHECKING:
    from trustveil.arrays.rows import Scale

_peers = click.option("--peers", type=click.IntRange(1, 200), default=4, show_default=True)
_groups = click.option("--groups", type=click.IntRange(1, 50), default=2, show_default=True)
_SHARE = click.Choice(["sums", "pairs", "rows"])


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
@attribute_option
@preset_option
@epsilon_option
@config_option
@scale_option
@click.option("--image", default="trustveil", show_default=True, help="As every node can get it.")
@click.option("--image-per-role", is_flag=True, help="Use IMAGE-peer, IMAGE-owner and so on.")
@click.option(
    "--tls",
    type=(existing_file, existing_file),
    metavar="CERTIFICATE KEY",
    help="Publish the HTTP service, with this TLS certificate chain and key in PEM.",
)
@click.option("--https-port", type=click.IntRange(1, 65535), default=8443, show_default=True)
@click.pass_context
def stack(
    context: click.Context,
    folder: Path,
    peers: int,
    groups: int,
    share: Literal["sums", "pairs", "rows"],
    items: Path | None,
    preset: str | None,
    epsilon: float | None,
    config: Path | None,
    scale: "Scale | None",
    attributes: tuple[str, ...],
    image: str,
    image_per_role: bool,
    tls: tuple[Path, Path] | None,
    https_port: int,
) -> None:
    """Make a network in DIR, with a stack.yml for Docker Swarm.

    If DIR holds one already, write its stack.yml again, for another image or TLS certificate.
    """
    from trustveil.cli.history_files import read_first_data
    from trustveil.cluster.containers import container_plan
    from trustveil.cluster.create import create_cluster
    from trustveil.cluster.stack import SERVICE_KEYS, STACK_FILE, pack_seeds, write_stack

    if (folder / STACK_FILE).exists():
        for name in context.params.keys() - {
            "folder",
            "image",
            "image_per_role",
            "tls",
            "https_port",
        }:
            if context.get_parameter_source(name) != ParameterSource.DEFAULT:
                raise click.UsageError(
                    f"{folder} holds a network already; --{name} needs a new DIR"
                )
    else:
        settings = chosen_settings(config, preset, epsilon)
        plan = container_plan(peers, groups, SERVICE_KEYS, share=share, settings=settings)
        listed = read_first_data(None, None, items, attributes, scale, AS_FOUND).items
        create_cluster(folder, plan, items=listed, scale=scale)
        pack_seeds(folder)
    written = write_stack(folder, image, image_per_role, tls, https_port)
    say("For each service: docker node update --label-add trustveil.SERVICE=true NODE")
    say(f"Then: docker stack deploy -c {written} trustveil")
    say("Once it runs for the first time, run `confirm-restore --no-journal` on its network.")


@deploy.command(hidden=True)
@_peers
@_groups
@click.option("--share", type=_SHARE)
@preset_option
@epsilon_option
@click.option("--events", envvar="TRUSTVEIL_EVENTS")
@click.option("--ratings", envvar="TRUSTVEIL_RATINGS")
@click.option("--items", envvar="TRUSTVEIL_ITEMS")
@scale_option
@attribute_option
@with_catalogue_options
def setup(
    peers: int,
    groups: int,
    share: Literal["sums", "pairs", "rows"] | None,
    preset: str | None,
    epsilon: float | None,
    events: str | None,
    ratings: str | None,
    items: str | None,
    attributes: tuple[str, ...],
    scale: "Scale | None",
    options: ReadOptions,
) -> None:
    """Fill the volumes of a Compose project. Its `setup` service runs this."""
    from trustveil.cli.history_files import read_first_data
    from trustveil.cluster.compose import mounted_files, set_up
    from trustveil.cluster.containers import container_plan
    from trustveil.cluster.create import create_cluster
    from trustveil.cluster.generated import generate_ratings

    source = events or ratings or items
    # Only generated users share rows unasked, so that the demo can show every engine.
    share = share or ("sums" if source else "rows")
    settings = chosen_settings(None, preset, epsilon)
    plan = container_plan(peers, groups, share=share, settings=settings)

    def create(root: Path) -> None:
        if source:
            given = (files.get("events"), files.get("ratings"), files.get("items"))
            data = read_first_data(*given, attributes, scale, options)
            create_cluster(root, plan, data.history, data.items, data.scale)
        else:
            create_cluster(root, plan, *generate_ratings(), scale)

    with mounted_files({"events": events, "ratings": ratings, "items": items}) as files:
        if set_up(plan, files, os.environ.get("TRUSTVEIL_OPTIONS"), create):
            say(f"Made a network of {peers} peers from {source or 'generated ratings'}.")
        else:
            say("Keeping the network and the data that the volumes hold.")


SECTION = "Run a cluster"
COMMANDS = [deploy]
REMEDIES = {
    "compose-again": "`docker compose down --volumes` erases the network, and `up` makes a new one",
    "items-later": "leave out --items, and use `catalogue add` once the stack runs",
}
