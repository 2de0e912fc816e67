"""Storing, showing and erasing users' events and ratings."""

import json
from pathlib import Path

import click

from trustveil.cli import output
from trustveil.cli.file_options import ratings_options
from trustveil.cli.output import UNTIL_LISTED, connected, counted, existing_file, out_option, say
from trustveil.common.interaction import Interaction
from trustveil.formats.options import ReadOptions

_peer = click.option("--peer", help="Where new users go; by default, where their id hashes to.")
_private = click.option(
    "--private",
    is_flag=True,
    help="Use this item for this user's own results only. It takes back nothing that has left.",
)


@click.command("import")
@click.argument("file", type=existing_file)
@click.option("--events", is_flag=True, help="The file has events: user, item, kind, count, time.")
@_peer
@ratings_options
def import_file(file: Path, events: bool, peer: str | None, options: ReadOptions) -> None:
    """Store a file of ratings or of events. One bad row refuses all of it."""
    client = connected()
    store = client.import_events if events else client.import_ratings
    with output.progress_bar() as progress, output.noting_interrupt(_IMPORT_INTERRUPTED):
        done = store(file, options, peer=peer, progress=progress)
    say(done.read)
    stored = counted(events=done.events) if events else counted(ratings=done.ratings)
    say(f"Imported {stored} by {counted(users=done.users)}.")
    if done.skipped:
        say(f"Skipped {counted(rows=done.skipped)} of users who were forgotten.")
    if done.expired:
        say(f"Skipped {counted(events=done.expired)} from before the retention period.")
    if done.unlisted:
        say(f"The items of {counted(rows=done.unlisted)} are not in the catalogue. {UNTIL_LISTED}")


@click.command()
@click.argument("user")
@click.argument("item")
@click.option("--kind", default="", help="Such as view, cart or purchase.")
@click.option("--count", type=float, default=1, help="How many, such as plays.  [default: 1]")
@click.option("--time", help="An ISO 8601 time, or seconds since 1970.  [default: now]")
@_private
@click.option("--key", default="", help="An idempotency key, with which a retry counts once.")
@_peer
def record(
    user: str,
    item: str,
    kind: str,
    count: float,
    time: str | None,
    private: bool,
    key: str,
    peer: str | None,
) -> None:
    """Store one event, such as a purchase."""
    event = Interaction(user, item, None, kind, count, time, private)
    done = connected().record_many([event], peer=peer, key=key)
    if done.expired:
        say("The event is from before the retention period, so it was not stored.")
    if done.unlisted:
        say(f"Item {item!r} is not in the catalogue. The event is kept, and counts once it is.")


# Unknown options pass as arguments, so that a rating of -3 is not taken for one.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("user")
@click.argument("item")
@click.argument("value", type=float)
@_private
@_peer
def rate(user: str, item: str, value: float, private: bool, peer: str | None) -> None:
    """Store or replace one rating."""
    if not connected().rate(user, item, value, private=private, peer=peer):
        say(f"Item {item!r} is not in the catalogue. The rating is kept, and counts once it is.")


@click.command()
@click.argument("user")
@click.argument("item")
def unrate(user: str, item: str) -> None:
    """Remove a user's rating of an item, and their events with it."""
    connected().unrate(user, item)


@click.command()
@click.argument("user")
@out_option
def ratings(user: str, out: Path | None) -> None:
    """Show a user's true ratings."""
    held = connected().user(user)
    records = [rating._asdict() for rating in held.ratings]
    output.emit_records(records, ["item", "rating", "title", "private", "unlisted"], out)
    if held.latest_events:
        say("This user also has events, which `trustveil export` shows.")


@click.command()
@click.argument("user")
@click.option("--out", type=output.new_file, help="Write to this file.")
def export(user: str, out: Path | None) -> None:
    """Give, as JSON, all that is held about a user and what has left their peer."""
    held = connected().export(user)
    if out is None:
        output.emit_json(held)
        return
    from trustveil.formats.writing import writing

    with writing(out) as stream:
        stream.write(json.dumps(held, indent=2, ensure_ascii=False).encode() + b"\n")


@click.command()
@click.argument("user")
def forget(user: str) -> None:
    """Erase a user here, and retract their disguised row from other peers."""
    connected().forget(user)
    say(f"Forgot {user!r}. An import will skip them, until `rate` or `record` names them.")


_IMPORT_INTERRUPTED = (
    "Interrupted. A peer that had received all of its rows still stores them, and any other stores "
    "none. Importing the same file again does no harm."
)
SECTION = "Recommendations"
COMMANDS = [import_file, record, rate, unrate, ratings, export, forget]
REMEDIES = {
    "widen-scale": "if it is right, the admin runs `trustveil catalogue add --scale LOW..HIGH`",
    "start-or-name-peer": "run `trustveil up`, or name the peer of a new user with --peer",
    "list-or-stock": "give the items to `trustveil stock`, or the admin to `catalogue add`",
    "omit-peer": "leave out --peer",
}
