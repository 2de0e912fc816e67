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
    """Start the services that are not running, and wait until all are healthy.

    A service that crashes is restarted, and certificates are renewed, until `down`.
    """
    from trustveil.cluster import supervisor

    notes: list[str] = []
    try:
        with output.progress_bar() as progress:
            started = supervisor.up(output.cluster_folder(), services, progress, notes.append)
    finally:
        for note in notes:
            say(note)
    say(f"Started {', '.join(started)}." if started else "Everything was running already.")
    for process in output.connected().operations.local_processes():
        if process.get("address"):
            say(f"HTTP: {process['address']}")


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
    """Show each service's health, users and privacy budget, and whether partners answer."""
    from trustveil.cli.status import show_status

    show_status(output.connected(), as_json)


@click.command()
@click.argument("role", type=click.Choice(["peer", "superpeer", "owner", "dashboard", "http"]))
@click.option("--config", type=existing_file, required=True, help="The service's config.toml.")
@click.option("--log", type=output.new_file, help="Log here instead of to standard error.")
def serve(role: str, config: Path, log: Path | None) -> None:
    """Run one service in the foreground."""
    from trustveil.cluster.environment import service_environment

    os.environ.update(service_environment())
    from trustveil.cluster import serving

    serving.serve(role, config, serving.Launch(log))


@click.command()
@click.option("--watch", is_flag=True, help="Keep running, and look again every ten minutes.")
def renew(watch: bool) -> None:
    """Renew the certificates that are due. `up` does this by itself."""
    from trustveil.cluster import renewal, serving

    folder = output.cluster_folder()
    renewed = renewal.renew(folder)
    say(f"Renewed {', '.join(renewed)}." if renewed else "No member's certificate was due.")
    if watch:
        serving.serve("renewal", folder / "renewal" / "config.toml", serving.Launch())


SECTION = "Run a cluster"
COMMANDS = [up, status, down, serve, renew]
REMEDIES = {
    "start-services": "`trustveil status` shows what runs, and `trustveil up` starts the rest",
    "service-stopped": "`trustveil up` starts it; if it has moved, make the credential again",
    "service-moved": "`trustveil up` moves a service off a taken port; then make credentials again",
    "check-clocks": "check the clocks of both machines",
    "renew-own": "run `trustveil renew`",
    "slow-down": "slow down, or send the work in batches",
    "confirm-restore": "run `trustveil confirm-restore`",
    "detached": "`trustveil up` runs it apart, and `trustveil confirm-restore` makes it live",
    "name-folder": "name one with -C, or make one with `trustveil init` or `trustveil join`",
}
