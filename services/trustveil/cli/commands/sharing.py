"""What a member's peers and users share."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from trustveil.cli import output
from trustveil.cli.output import connected, out_option, say

_node = click.option("--on", "node", metavar="PEER", help="Only this one of the folder's peers.")
_all_peers = click.option("--all", "everyone", is_flag=True, help="Every peer, present or future.")
_pairs = click.option("--pairs", is_flag=True, help="The network's pair counts, rather than rows.")


@click.group()
def share() -> None:
    """Choose what this folder's peers share beyond the model's sums."""


@share.command()
@click.argument("peer", required=False)
@_all_peers
@_pairs
@click.option("--level", help="For rows. `standard` is the disguise with nothing added.")
@click.option(
    "--noise", type=float, help="Name a new level that adds noise of this variance, in z-scores."
)
@_node
def grant(
    peer: str | None,
    everyone: bool,
    pairs: bool,
    level: str | None,
    noise: float | None,
    node: str | None,
) -> None:
    """Join the pair counts, or let peers see the disguised rows at a level.

    Pair counts hide each event, but not that a person took part. Rows at the least trusted level
    reach the whole network, so grant them to --all first, and a better level to one peer after
    that. --all replaces every earlier grant of rows.
    """
    if pairs:
        _require_no_rows(peer or everyone or level or noise is not None)
        connected().sharing.grant_pairs(node)
        say("Granted pair counts. They hide each event, but not that a person took part.")
        return
    if level is None:
        raise click.UsageError("give --pairs, or the --level at which to share rows")
    notes = connected().sharing.grant(_grantee(peer, everyone), level, noise, node)
    say("; ".join([f"Granted {level} to {peer or 'every peer'}", *notes]) + ".")


@share.command()
@click.argument("peer", required=False)
@_all_peers
@_pairs
@_node
def revoke(peer: str | None, everyone: bool, pairs: bool, node: str | None) -> None:
    """End a peer's direct access, or stop sharing rows (--all) or pair counts (--pairs)."""
    if pairs:
        _require_no_rows(peer or everyone)
        connected().sharing.revoke_pairs(node)
        say("Revoked pair counts. Events that were counted already stay in them.")
        return
    notes = connected().sharing.revoke(_grantee(peer, everyone), node)
    say("; ".join([f"Revoked the grant of {peer or 'every peer'}", *notes]) + ".")


@share.command("list")
@_node
@output.json_option
@out_option
def list_shares(node: str | None, as_json: bool, out: Path | None) -> None:
    """Show who holds each level (* is every other peer), and any grant of pairs."""
    sharing = connected().sharing
    pairs = sharing.pairs_granted(node)
    records: list[dict[str, Any]] = [
        dict(entry._asdict(), pairs=pairs[entry.node]) for entry in sharing.shares(node)
    ]
    if as_json:
        output.emit_json(records)
        return
    lines = [r | {key: " ".join(r[key]) for key in ("holders", "revoked")} for r in records]
    columns = ["node", "level", "noise", "holders", "revoked", "public", "pairs"]
    output.emit_records(lines, columns, out)


@click.command()
@click.argument("user")
@click.option(
    "--share",
    "most",
    type=click.Choice(["rows", "pairs", "sums", "none"]),
    help="The most that may leave: all that is granted, pairs and sums, sums alone, or nothing.",
)
@click.option("--extra-noise", type=float, help="A further variance, in z-scores, for new cells.")
@click.option("--peer", help="Where a new user goes; by default, where their id hashes to.")
@output.json_option
def choose(
    user: str, most: str | None, extra_noise: float | None, peer: str | None, as_json: bool
) -> None:
    """Change what one user lets leave their peer, and show what really leaves."""
    choice = {"user": user, **asdict(connected().sharing.choose(user, most, extra_noise, peer))}
    del choice["chosen"]  # Where it differs, a note says so.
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


def _require_no_rows(given: object) -> None:
    if given:
        raise click.UsageError("--pairs is for the whole network, and takes no peer or level")


def _grantee(peer: str | None, everyone: bool) -> str:
    from trustveil.network.roster import EVERYONE

    if everyone == (peer is not None):
        raise click.UsageError("give either one PEER or --all")
    return EVERYONE if peer is None else peer


SECTION = "Work with other organisations"
COMMANDS = [share, choose, disclosed]
REMEDIES = {
    "grant-everyone": "run `trustveil share grant --all --level NAME --noise VARIANCE` first",
    "grant-pairs": "more members must run `trustveil share grant --pairs`",
    "name-level": "a new level needs --noise",
}
