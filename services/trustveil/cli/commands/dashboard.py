"""The dashboard."""

import click

from trustveil.cli.output import connected
from trustveil.errors import NotFound, Unavailable


@click.command()
def dashboard() -> None:
    """Print the dashboard's address, with the token that opens it."""
    services = [service for service in connected().status() if service["role"] == "dashboard"]
    if not services:
        raise NotFound("this folder has no dashboard; add one with `join request --role dashboard`")
    pages = [service["page"] for service in services if service["healthy"]]
    if not pages:
        raise Unavailable("the dashboard did not answer", "start-services")
    click.echo("\n".join(pages))


SECTION = "Run a cluster"
COMMANDS = [dashboard]
