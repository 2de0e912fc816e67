"""Starting, stopping and watching a folder's services."""

import os
from pathlib import Path

import click

from trustveil.cli import output
from trustveil.cli.output import existing_file, say

_services = click.argument("services", nargs=-1)


@click.command()
@_services
def up(services: tuple[str, ...]) -> None:
    """Start the services that are not running, and wait until all are healthy."""
    from trustveil.cluster import supervisor

    with output.progress_bar() as progress:
        started = supervisor.up(output.cluster_folder(), services, progress)
    say(f"Started {', '.join(started)}." if started else "Everything was running already.")


@click.command()
@_services
def down(services: tuple[str, ...]) -> None:
    """Stop the services."""
    from trustveil.cluster import supervisor

    stopped = supervisor.down(output.cluster_folder(), services)
    say(f"Stopped {', '.join(stopped)}." if stopped else "Nothing was running.")


@click.command()
@output.json_option
def status(as_json: bool) -> None:
    """Show each service's health, users and privacy budget."""
    from trustveil.cli.status import show_status

    show_status(output.connected(), as_json)


@click.command()
@click.argument("role", type=click.Choice(["peer", "superpeer", "owner", "dashboard"]))
@click.option("--config", type=existing_file, required=True, help="The service's config.toml.")
@click.option("--log", type=output.new_file, help="Log here instead of to standard error.")
def serve(role: str, config: Path, log: Path | None) -> None:
    """Run one service in the foreground."""
    from trustveil.cluster.environment import service_environment

    os.environ.update(service_environment())
    from trustveil.cluster import serving

    serving.serve(role, config, serving.Launch(log))


SECTION = "Run a cluster"
COMMANDS = [up, status, down, serve]
REMEDIES = {
    "start-services": "`trustveil status` shows what runs, and `trustveil up` starts the rest",
    "confirm-restore": "run `trustveil confirm-restore`",
}
