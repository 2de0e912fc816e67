"""Learning at home, and what the network is worth."""

from dataclasses import asdict

import click

from trustveil.cli import output

_peer_option = click.option("--peer", help="Only this peer.  [default: all of this member's]")


@click.command()
@_peer_option
@output.json_option
def benefit(peer: str | None, as_json: bool) -> None:
    """Show what each source is worth on your own users.

    A fifth of each tested user's items is hidden. The figure is the nDCG@10 with which lists find
    them again, and the gain is its difference from going alone. Low and high bound 95% intervals.
    """
    from trustveil.client import home

    found = home.benefit(output.connected().session, peer)
    for each in found:
        for note in each.notes:
            output.say(f"{each.peer}: {note}")
    if as_json:
        output.emit_json([asdict(each) for each in found])
        return
    figures = ["ndcg", "low", "high", "gain", "gain_low", "gain_high"]
    records = [
        {"peer": each.peer, "source": row.name, "users": each.users}
        | {key: round(getattr(row, key), 4) for key in figures}
        for each in found
        for row in each.rows
    ]
    output.emit_records(records, ["peer", "source", "users", *figures])


@click.command()
@click.argument("state", type=click.Choice(["on", "off"]), required=False)
@_peer_option
def home(state: str | None, peer: str | None) -> None:
    """Turn learning from your own users on or off, or show which it is."""
    from trustveil.client.home import learn_at_home

    states = learn_at_home(
        output.connected().session, None if state is None else state == "on", peer
    )
    records = [{"peer": name, "learning": "on" if on else "off"} for name, on in states.items()]
    output.emit_records(records, ["peer", "learning"])


SECTION = "Recommendations"
COMMANDS = [benefit, home]
