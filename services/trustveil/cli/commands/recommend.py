"""Training, and asking for recommendations and predictions."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trustveil.cli import output
from trustveil.cli.file_options import items_options, pairs_options
from trustveil.cli.output import connected, counted, existing_file, out_option, say
from trustveil.cli.settings_options import engine_option
from trustveil.common.list_options import ListChoices
from trustveil.formats.options import ReadOptions
from trustveil.recommend.engines import DEFAULT_ENGINE

if TYPE_CHECKING:
    from trustveil.client.results import Recommendations

_REASONS = 3


def _conditions(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> list[tuple[str, str]]:
    parts = [text.partition("=") for text in texts]
    if not all(map(all, parts)):
        raise click.BadParameter("write ATTRIBUTE=VALUE, such as genres=Comedy")
    return [(attribute, value) for attribute, _, value in parts]


def _list_options(command: Callable[..., None]) -> Callable[..., None]:
    """The options of every command that gives a list. The filter arrives as `choices`."""

    @click.option("-n", "count", type=click.IntRange(1), default=10, show_default=True)
    @click.option("--offset", type=click.IntRange(0), default=0, help="Pass over this many items.")
    @click.option(
        "--where",
        multiple=True,
        callback=_conditions,
        metavar="ATTRIBUTE=VALUE",
        help="Only items with this value, or with either of A|B. Repeat it to demand more.",
    )
    @click.option("--exclude", multiple=True, metavar="ITEM", help="Leave an item out; repeatable.")
    @out_option
    @output.json_option
    @wraps(command)
    def gathered(offset: int, where: Any, exclude: tuple[str, ...], **given: Any) -> None:
        command(choices=ListChoices(offset=offset, where=where, exclude=exclude), **given)

    return gathered


@click.command()
@engine_option
@click.option("--home-only", is_flag=True, help="Fit only each peer's own model; spend no budget.")
@output.json_option
def train(engine: str, home_only: bool, as_json: bool) -> None:
    """Train the network's model, and then each peer's own."""
    with output.progress_bar() as progress, output.noting_interrupt(_TRAINING_INTERRUPTED):
        training = connected().train(engine, network=not home_only, progress=progress)
    if as_json:
        output.emit_json(training.figures)
    elif training.figures:
        records = [{"peer": peer, **figures} for peer, figures in training.figures.items()]
        output.emit_records(records, list({key: None for record in records for key in record}))
    output.explain(training.provenance)


@click.command()
@click.argument("names", metavar="[USER | ITEM...]", nargs=-1)
@click.option("--all", "everyone", is_flag=True, help="For every user.")
@click.option("--basket", is_flag=True, help="For a visitor who has these items. Stores nothing.")
@click.option("--peer", help="The peer that answers for a basket; by default any.")
@engine_option
@click.option("--explain", is_flag=True, help="Name the asker's own items that weighed most.")
@_list_options
def recommend(
    names: tuple[str, ...],
    everyone: bool,
    basket: bool,
    peer: str | None,
    engine: str,
    explain: bool,
    count: int,
    choices: ListChoices,
    out: Path | None,
    as_json: bool,
) -> None:
    """List the best items that are new to a user, or to a basket."""
    if everyone + basket + (len(names) if not basket else 0) != 1:
        raise click.UsageError("give one USER, or --all, or --basket and its items")
    if everyone and explain:
        raise click.UsageError("--explain is for one USER or one basket")
    if basket and engine != DEFAULT_ENGINE:
        raise click.UsageError("a basket is answered by the default engine; leave out --engine")
    if peer and not basket:
        raise click.UsageError("--peer goes with --basket; a user's own peer answers for them")
    choices["reasons"] = _REASONS * explain
    if basket:
        _show(connected().recommend_for(names, count, peer, **choices), {}, choices, out, as_json)
    elif names:
        best = connected().recommend(names[0], count, engine, **choices)
        _show(best, {"user": names[0]}, choices, out, as_json)
    else:
        with output.progress_bar() as progress:
            answers = connected().recommend_all(count, engine, progress=progress, **choices)
        table = answers.table
        if not any(table["title"].unique().to_pylist()):
            table = table.drop_columns("title")
        if as_json and not out:
            output.emit_json(table.to_pylist())
        else:
            output.emit(table, out)
        output.explain(answers.provenance)


@click.command()
@click.argument("item")
@click.option("--peer", help="The peer that answers; by default any.")
@_list_options
def similar(
    item: str, peer: str | None, count: int, choices: ListChoices, out: Path | None, as_json: bool
) -> None:
    """List the items that go best with an item."""
    _show(connected().similar(item, count, peer, **choices), {}, choices, out, as_json)


@click.command()
@click.argument("file", type=existing_file, required=False)
@click.option("--everything", is_flag=True, help="In place of FILE: offer every item again.")
@click.option(
    "--attribute",
    "attributes",
    multiple=True,
    metavar="COLUMN",
    help="A column to filter on and to learn from. It stays on your peers.",
)
@click.option("--peer", help="Only this peer; by default all of the folder's.")
@items_options
def stock(
    file: Path | None,
    everything: bool,
    attributes: tuple[str, ...],
    peer: str | None,
    options: ReadOptions,
) -> None:
    """Say which items may be recommended here, with your own items and aliases.

    FILE has the column `item`, and may have `title` and `alias`, your own id for the item. An item
    that the catalogue does not list is yours alone, and nothing about it leaves your peers.
    """
    if everything == (file is not None):
        raise click.UsageError("give either FILE or --everything")
    done = connected().stock(file, options, attributes=attributes, peer=peer)
    if done.read:
        say(done.read)
    say(
        f"{counted(items=done.offered).capitalize()} may be recommended. Items that only you have: "
        f"{done.own:,}. Aliases: {done.aliases:,}."
    )


@click.command()
@click.argument("pairs", type=existing_file)
@engine_option
@out_option
@pairs_options
def predict(pairs: Path, engine: str, out: Path | None, options: ReadOptions) -> None:
    """Predict a rating for each user and item in a file, in its order."""
    with output.progress_bar() as progress:
        answers = connected().predict(pairs, engine, options, progress=progress)
    say(answers.read)
    output.emit(answers.table, out)
    output.explain(answers.provenance)


@click.command()
@click.argument("user")
@output.json_option
def budget(user: str, as_json: bool) -> None:
    """Show how much of their privacy budget a user has spent on trainings."""
    status = vars(connected().budget(user))
    if as_json:
        output.emit_json(status)
    else:
        output.emit_records([status], list(status))


def _show(
    best: "Recommendations",
    asker: dict[str, str],
    choices: ListChoices,
    out: Path | None,
    as_json: bool,
) -> None:
    columns = [*asker, "rank", "item", "score"]
    columns += ["title"] * any(entry.title for entry in best)
    columns += ["because"] * bool(choices.get("reasons"))
    records = [
        {
            **asker,
            "rank": rank,
            "item": entry.item,
            # Scores travel in single precision.
            "score": float(f"{entry.score:.7g}"),
            "title": entry.title,
            "because": "; ".join(item.title or item.id for item in entry.because),
        }
        for rank, entry in enumerate(best, choices["offset"] + 1)
    ]
    if as_json and not out:
        output.emit_json([{column: record[column] for column in columns} for record in records])
    else:
        output.emit_records(records, columns, out)
    if not best:
        say("No item is left that is in stock, is new to the asker and passes the filter.")
    output.explain(best.provenance)


_TRAINING_INTERRUPTED = "Interrupted. What the peers have begun, they finish by themselves."
SECTION = "Recommendations"
COMMANDS = [recommend, similar, train, stock, predict, budget]
REMEDIES = {
    "add-items": "the admin runs `trustveil catalogue add FILE`",
    "name-attribute": "a column becomes one with --attribute in `init`, `catalogue add` or `stock`",
}
