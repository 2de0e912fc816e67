"""What a member's peers and users share."""

from dataclasses import asdict
from pathlib import Path

import click

from trustveil.cli import output
from trustveil.cli.output import connected, out_option, say

_node = click.option("--on", "node", metavar="NODE", help="Only this one of the folder's peers.")
_all_peers = click.option("--all", "everyone", is_flag=True, help="Every peer, present or future.")


@click.group()
def share() -> None:
    """Choose who sees this folder's disguised rows."""


@share.command()
@click.argument("peer", required=False)
@_all_peers
@click.option("--level", required=True, help="`standard` is the disguise with nothing added.")
@click.option(
    "--noise", type=float, help="Name a new level that adds noise of this variance, in z-scores."
)
@_node
def grant(
    peer: str | None, everyone: bool, level: str, noise: float | None, node: str | None
) -> None:
    """Let a peer see the rows at a level.

    Any grant also shows the least trusted level to the whole network, through super-peers.
    --all replaces every earlier grant.
    """
    notes = connected().sharing.grant(_grantee(peer, everyone), level, noise, node)
    say("; ".join([f"Granted {level} to {peer or 'every peer'}", *notes]) + ".")


@share.command()
@click.argument("peer", required=False)
@_all_peers
@_node
def revoke(peer: str | None, everyone: bool, node: str | None) -> None:
    """End a peer's direct access or, with --all, stop sharing rows."""
    notes = connected().sharing.revoke(_grantee(peer, everyone), node)
    say("; ".join([f"Revoked the grant of {peer or 'every peer'}", *notes]) + ".")


@share.command("list")
@_node
@output.json_option
@out_option
def list_shares(node: str | None, as_json: bool, out: Path | None) -> None:
    """Show each level and who holds it; * is every other peer."""
    records = [entry._asdict() for entry in connected().sharing.shares(node)]
    if as_json:
        output.emit_json(records)
        return
    lines = [r | {key: " ".join(r[key]) for key in ("holders", "revoked")} for r in records]
    output.emit_records(lines, ["node", "level", "noise", "holders", "revoked", "public"], out)


@click.command()
@click.argument("user")
@click.option(
    "--share",
    "most",
    type=click.Choice(["rows", "sums", "none"]),
    help="The most that may leave: a disguised row and noised sums, sums alone, or nothing.",
)
@click.option("--extra-noise", type=float, help="A further variance, in z-scores, for new cells.")
@click.option("--peer", help="Where a new user goes; by default, where their id hashes to.")
@output.json_option
def choose(
    user: str, most: str | None, extra_noise: float | None, peer: str | None, as_json: bool
) -> None:
    """Show or change what one user lets leave their node."""
    choice = {"user": user, **asdict(connected().sharing.choose(user, most, extra_noise, peer))}
    for note in choice.pop("notes"):
        say(note)
    if as_json:
        output.emit_json(choice)
    else:
        output.emit_records([choice], list(choice))


@click.command()
@click.argument("user", required=False)
@click.option("--all", "everyone", is_flag=True, help="For every user.")
@click.option("--level", default="", help="By default, the most trusted that any peer holds.")
@out_option
def disclosed(user: str | None, everyone: bool, level: str, out: Path | None) -> None:
    """Show the disguised row that others can see."""
    if everyone == (user is not None):
        raise click.UsageError("give either one USER or --all")
    answers = connected().sharing.disclosed(user, level)
    output.emit(answers.table.select(["user", "item", "value"]), out)
    output.explain(answers.provenance)


def _grantee(peer: str | None, everyone: bool) -> str:
    from trustveil.network.roster import EVERYONE

    if everyone == (peer is not None):
        raise click.UsageError("give either one PEER or --all")
    return EVERYONE if peer is None else peer


SECTION = "Work with other organisations"
COMMANDS = [share, choose, disclosed]
