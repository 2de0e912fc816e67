"""Backups, restores and checks of stored data."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trustveil.cli import output
from trustveil.cli.output import existing_file, folder_path, say

if TYPE_CHECKING:
    pass

_services = click.argument("services", nargs=-1)


@click.command()
@click.argument("service", required=False)
@click.option("--out", type=output.new_file, required=True, help="The archive, a .tar.gz file.")
def backup(service: str | None, out: Path) -> None:
    """Copy the folder, or one service, with its keys and data, while it runs."""
    from trustveil.cluster.backup import back_up
    from trustveil.network.membership import Membership

    folder = output.cluster_folder()
    back_up(Membership(folder).service_folder(service) if service else folder, out)
    say(f"Wrote {out}. It holds keys and true data: keep it as safe as the folder itself.")


@click.command()
@click.argument("archive", type=existing_file)
@click.argument("folder", metavar="DIR", type=folder_path)
def restore(archive: Path, folder: Path) -> None:
    """Unpack a backup into a new or empty folder."""
    from trustveil.cluster import backup

    backup.restore(archive, folder)
    say(
        f"Restored {folder}. Its services will serve what they stored, but draw no noise and "
        "spend no budget until you run `trustveil confirm-restore`."
    )


@click.command()
@_services
def confirm_restore(services: tuple[str, ...]) -> None:
    """Say that nothing was shared or released after the backup was taken."""
    client = output.connected()
    for name in services or client.session.services:
        client.operations.confirm_restore(name)
    say("Confirmed.")


SECTION = "Back up and restore"
COMMANDS = [backup, restore, confirm_restore]
REMEDIES = {
    "restore": "`trustveil check DIR` lists all damage, and `trustveil restore` unpacks a backup"
}
