"""Backups, restores and checks of stored data."""

from pathlib import Path

import click

import trustveil
from trustveil.cli import output
from trustveil.cli.output import existing_file, folder_path, say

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
        f"Restored {folder}. Its services release nothing and spend no budget until you start "
        "them and run `trustveil confirm-restore`."
    )


@click.command()
@_services
@click.option("--journal", type=existing_file, help="The erasure journal, if it has moved.")
@click.option("--no-journal", is_flag=True, help="No journal survives; later erasures are lost.")
def confirm_restore(services: tuple[str, ...], journal: Path | None, no_journal: bool) -> None:
    """Apply later erasures, and let restored services release data again.

    Confirm only if nothing was published, trained or released after the backup was taken.
    """
    operations = output.connected().operations
    erased = operations.confirm_restore(*services, journal=journal, no_journal=no_journal)
    if erased:
        say(f"Confirmed {', '.join(erased)}. Erasures applied again: {sum(erased.values()):,}.")
    else:
        say("The folder is live, and no service is waiting for a confirmation.")


@click.command()
@click.argument("path", metavar="DIR|ARCHIVE", type=click.Path(exists=True, path_type=Path))
def check(path: Path) -> None:
    """Verify all that a folder or a backup holds, and name each damaged or missing file."""
    faults = trustveil.check(path)
    for fault in faults:
        say(fault)
    if faults:
        raise click.ClickException(f"{path} is not whole")
    say(f"{path} is whole.")


SECTION = "Back up and restore"
COMMANDS = [backup, restore, confirm_restore, check]
REMEDIES = {
    "restore": "`trustveil check DIR` lists all damage, and `trustveil restore` unpacks a backup",
    "name-journal": "name it with `confirm-restore --journal FILE`, or give --no-journal",
}
