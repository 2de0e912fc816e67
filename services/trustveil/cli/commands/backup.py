"""Backups, restores and checks of stored data."""

from pathlib import Path

import click

import trustveil
from trustveil.cli import output
from trustveil.cli.output import existing_file, folder_path, say

_services = click.argument("services", nargs=-1)
_APPLIED = {
    "erase": "Erasures",
    "choose": "Users' choices to share less",
    "unrate": "Removals of a user's item",
    "make-private": "Private marks",
    "lower-rows": "Lowered or revoked grants of rows",
    "revoke-pairs": "Revocations of pair counts",
    "home-off": "Choices not to learn at home",
    "train-less": "Slower or stopped training schedules",
    "round": "Charges for training rounds",
    "lower-grant": "Lowered or withdrawn table grants",
    "remove-table": "Removals of tables",
    "release": "Records of released copies",
    "revoke-credential": "Revocations of credentials",
    "revoke-member": "Revocations of members",
}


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
@click.option("--no-journal", is_flag=True, help="No journal survives; later acts are forgotten.")
@click.option(
    "--allow-second-draw",
    is_flag=True,
    help="Confirm although noise that the backup lacks has been released.",
)
def confirm_restore(
    services: tuple[str, ...], journal: Path | None, no_journal: bool, allow_second_draw: bool
) -> None:
    """Apply later erasures, withdrawals and charges, and let restored services release again.

    It refuses if rows, pair counts or copies that the backup lacks have been released.
    """
    confirmed = output.connected().operations.confirm_restore(
        *services, journal=journal, no_journal=no_journal, allow_second_draw=allow_second_draw
    )
    if not confirmed:
        say("The folder is live, and no service is waiting for a confirmation.")
        return
    say(f"Confirmed {', '.join(confirmed)}.")
    for act, label in _APPLIED.items():
        counts = {name: one.applied[act] for name, one in confirmed.items() if act in one.applied}
        if counts:
            each = ", ".join(f"{count:,} at {name}" for name, count in counts.items())
            say(f"{label} applied again: {each}.")
    for what in (what for one in confirmed.values() for what in one.second_draws):
        say(f"A second draw is allowed: after the backup {what}.")
    if no_journal:
        say("With no journal, nothing that happened after the backup was checked or applied.")
    elif any(one.applied for one in confirmed.values()):
        say("What was granted or allowed after the backup is not applied again; repeat it.")
    else:
        say("The journal holds nothing to apply again.")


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
    "allow-second-draw": "restore a later backup, or give --allow-second-draw to go on regardless",
}
