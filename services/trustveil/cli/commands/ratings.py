"""Storing ratings, training and asking."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trustveil.cli import output
from trustveil.cli.file_options import pairs_options, ratings_options
from trustveil.cli.output import connected, existing_file, out_option, say
from trustveil.cli.settings_options import engine_option
from trustveil.formats.options import ReadOptions

if TYPE_CHECKING:
    import pyarrow as pa

    from trustveil.client.client import EngineName
    from trustveil.client.results import Recommendations

_peer = click.option("--peer", help="Where new users go; by default, where their id hashes to.")


@click.command("import")
@click.argument("file", type=existing_file)
@_peer
@ratings_options
def import_ratings(file: Path, peer: str | None, options: ReadOptions) -> None:
    """Store a file of user, item, rating. One bad row refuses all of it."""
    with output.progress_bar() as progress:
        done = connected().import_ratings(file, options, peer=peer, progress=progress)
    say(f"Imported {done.ratings:,} ratings by {done.users:,} users.")
    if done.unlisted:
        say(
            f"{done.unlisted:,} are of items that are not in the catalogue. They are kept, and "
            "count once the admin runs `catalogue add`."
        )


# Unknown options pass as arguments, so that a rating of -3 is not taken for one.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("user")
@click.argument("item")
@click.argument("value", type=float)
@click.option(
    "--private",
    is_flag=True,
    help="Use it at home only. A cell that was published for the item earlier stays.",
)
@_peer
def rate(user: str, item: str, value: float, private: bool, peer: str | None) -> None:
    """Store or replace one rating."""
    if not connected().rate(user, item, value, private=private, peer=peer):
        say(f"Item {item!r} is not in the catalogue. The rating is kept, and counts once it is.")


@click.command()
@click.argument("user")
@click.argument("item")
def unrate(user: str, item: str) -> None:
    """Remove one rating."""
    connected().unrate(user, item)


@click.command()
@click.argument("user")
@out_option
def ratings(user: str, out: Path | None) -> None:
    """Show a user's true ratings."""
    records = [rating._asdict() for rating in connected().user(user).ratings]
    output.emit_records(records, ["item", "rating", "title", "private", "unlisted"], out)


@click.command()
@click.argument("user")
def forget(user: str) -> None:
    """Erase a user here, and retract their disguised row from other nodes."""
    connected().forget(user)
    say(f"Forgot {user!r}.")


@click.command()
@engine_option
@output.json_option
def train(engine: "EngineName", as_json: bool) -> None:
    """Do whatever an engine needs before it can answer."""
    with output.progress_bar() as progress:
        training = connected().train(engine, progress=progress)
    if as_json:
        output.emit_json(training.figures)
    else:
        records = [{"peer": peer, **figures} for peer, figures in training.figures.items()]
        output.emit_records(records, list({key: None for record in records for key in record}))
    output.explain(training.provenance)


@click.command()
@click.argument("user")
@output.json_option
def budget(user: str, as_json: bool) -> None:
    """Show how much of their privacy budget a user has spent on trainings."""
    standing = vars(connected().budget(user))
    if as_json:
        output.emit_json(standing)
    else:
        output.emit_records([standing], list(standing))


@click.command()
@click.argument("pairs", type=existing_file)
@engine_option
@out_option
@pairs_options
def predict(pairs: Path, engine: "EngineName", out: Path | None, options: ReadOptions) -> None:
    """Predict a rating for each user and item in a file, in its order."""
    with output.progress_bar() as progress:
        answers = connected().predict(pairs, engine, options, progress=progress)
    output.emit(answers.table, out)
    output.explain(answers.provenance)


@click.command()
@click.argument("user", required=False)
@click.option("--all", "everyone", is_flag=True, help="For every user.")
@click.option("-n", "count", type=click.IntRange(1), default=10, show_default=True)
@engine_option
@click.option("--explain", is_flag=True, help="Name the user's own items that weighed most.")
@out_option
def recommend(
    user: str | None,
    everyone: bool,
    count: int,
    engine: "EngineName",
    explain: bool,
    out: Path | None,
) -> None:
    """List the best items that a user has not rated."""

    if everyone == (user is not None) or (everyone and explain):
        raise click.UsageError("give either one USER, perhaps with --explain, or --all")
    if user is None:
        with output.progress_bar() as progress:
            answers = connected().recommend_all(count, engine, progress=progress)
        table, provenance = answers.table, answers.provenance
    else:
        best = connected().recommend(user, count, engine, reasons=3 * explain)
        table, provenance = _as_table(user, best, explain), best.provenance
    if not any(table["title"].unique().to_pylist()):
        table = table.drop_columns("title")
    output.emit(table, out)
    output.explain(provenance)


def _as_table(user: str, best: "Recommendations", explain: bool) -> "pa.Table":
    import pyarrow as pa

    columns: dict[str, Any] = {
        "user": [user] * len(best),
        "rank": range(1, len(best) + 1),
        "item": [entry.item for entry in best],
        "score": pa.array([entry.score for entry in best], pa.float32()),
        "title": pa.array([entry.title for entry in best], pa.string()),
    }
    if explain:
        columns["because"] = ["; ".join(i.title or i.id for i in entry.because) for entry in best]
    return pa.table(columns)


SECTION = "Recommendations"
COMMANDS = [import_ratings, rate, unrate, ratings, forget, train, budget, predict, recommend]
