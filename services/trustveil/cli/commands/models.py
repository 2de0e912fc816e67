"""Looking after the network's trainings."""

from pathlib import Path

import click

from trustveil.cli import output
from trustveil.cli.output import connected, out_option, say

_peer = click.option("--peer", help="Only this one of the folder's peers.")


@click.group()
def model() -> None:
    """Schedule the network's trainings, or go back to an earlier one."""


@model.command("list")
@_peer
@output.json_option
@out_option
def list_versions(peer: str | None, as_json: bool, out: Path | None) -> None:
    """Show the models and pair counts that each peer has kept."""
    kept = connected().models.versions(peer)
    records = [each._asdict() | {"received": each.received.isoformat()} for each in kept]
    if as_json:
        output.emit_json(records)
    else:
        output.emit_records(records, ["peer", "kind", "name", "received", "source", "in_use"], out)


@model.command()
@click.argument("version")
@click.option("--pairs", is_flag=True, help="Of the pair counts, rather than the model.")
@_peer
def use(version: str, pairs: bool, peer: str | None) -> None:
    """Answer from a VERSION that `model list` shows, from `none`, or from the `latest`."""
    connected().models.use(version, pairs, peer)
    say(f"The {'pair counts' if pairs else 'model'} in use: {version}.")


@model.command()
def abandon() -> None:
    """Give up an interrupted training that cannot resume. What users paid for it is lost."""
    connected().models.abandon()
    say("The next training starts afresh.")


@model.command()
@click.option("--days", type=click.FloatRange(0, min_open=True), help="The days between trainings.")
@click.option("--off", is_flag=True, help="Train only when asked.")
def schedule(days: float | None, off: bool) -> None:
    """Show or set how often this folder's trainers train the network by themselves.

    A scheduled training spends a user's budget only once their history is long enough.
    """
    if off and days is not None:
        raise click.UsageError("give either --days or --off")
    trainers = connected().models.schedule(0 if off else days)
    records = [
        {"peer": peer, "days": f"{gap:g}" if gap else "off"} for peer, gap in trainers.items()
    ]
    output.emit_records(records, ["peer", "days"])


SECTION = "Recommendations"
COMMANDS = [model]
REMEDIES = {
    "resume-training": "once all its peers are up, `trustveil train` on its trainer resumes it; "
    "`trustveil model abandon` gives it up",
    "abandon-training": "`trustveil model abandon` gives it up",
    "list-versions": "`trustveil model list` shows what is kept",
}
