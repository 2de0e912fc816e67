"""Measuring accuracy and leakage with no cluster."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trustveil.cli import output
from trustveil.cli.file_options import (
    any_file_options,
    attribute_option,
    ratings_options,
    scale_option,
    with_catalogue_options,
)
from trustveil.cli.settings_options import (
    chosen_settings,
    config_option,
    engine_option,
    epsilon_option,
    preset_option,
)
from trustveil.formats.options import ReadOptions
from trustveil.recommend.engines import DEFAULT_ENGINE

if TYPE_CHECKING:
    from numpy.random import Generator

    from trustveil.arrays.rows import Scale
    from trustveil.formats.catalogue import Items
    from trustveil.formats.events import Events
    from trustveil.formats.pairs import FilePairs
    from trustveil.formats.ratings import Ratings
    from trustveil.lab.audit import Audit
    from trustveil.lab.evaluate import Evaluation
    from trustveil.lab.joining import JoiningReport
    from trustveil.recommend.settings import Settings
    from trustveil.reports import Report


def _generator(context: click.Context, option: click.Parameter, seed: int) -> "Generator":
    from numpy.random import default_rng

    return default_rng(seed)


def _report_path(context: click.Context, option: click.Parameter, path: Path) -> Path:
    from trustveil.formats.writing import require_folder

    if path.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("end the name with .html")
    require_folder(path)
    return path


_ratings_argument = click.argument("path", metavar="RATINGS", type=output.existing_file)
_file_argument = click.argument("path", metavar="FILE", type=output.existing_file)
_events_option = click.option(
    "--events", "as_events", is_flag=True, help="The file holds events, such as purchases or plays."
)
_items_option = click.option(
    "--items",
    type=output.existing_file,
    help="A catalogue, whose titles and attributes may be used.",
)
_members_option = click.option(
    "--members",
    type=click.IntRange(1, 1000),
    help="Deal the file's users among this many equal members.  [default: 6]",
)
_seed_option = click.option(
    "--seed",
    "rng",
    type=click.IntRange(min=0),
    default=0,
    callback=_generator,
    show_default=True,
    help="The same seed gives the same splits and noise.",
)
_report_option = click.option(
    "--out",
    type=output.new_file,
    required=True,
    callback=_report_path,
    metavar="REPORT.html",
    help="The page to write. Its JSON twin goes beside it.",
)


def _settings(config: Path | None, preset: str | None, epsilon: float | None = None) -> "Settings":
    from trustveil.recommend.settings import Settings

    return Settings.parse(chosen_settings(config, preset, epsilon), "--epsilon")


def _ratings(path: Path, options: ReadOptions, scale: "Scale | None") -> "Ratings":
    from trustveil.formats.ratings import read_ratings

    ratings = read_ratings(path, options, scale)
    output.say(str(ratings.summary))
    return ratings


def _events(path: Path, options: ReadOptions) -> "Events":
    from trustveil.formats.events import read_events

    events = read_events(path, options)
    output.say(str(events.summary))
    return events


def _catalogue(
    path: Path | None, attributes: tuple[str, ...], options: ReadOptions, used_in: "FilePairs"
) -> "Items | None":
    from trustveil.formats.catalogue import read_items

    if path is None:
        if attributes:
            raise click.UsageError("--attribute names a column of the file that --items gives")
        return None
    items = read_items(path, options.for_catalogue(), attributes, used_in)
    output.say(str(items.summary))
    return items


@click.command()
@_file_argument
@_events_option
@_members_option
@_items_option
@attribute_option
@engine_option
@preset_option
@config_option
@epsilon_option
@click.option(
    "--folds",
    type=click.IntRange(2, 100),
    help="How many folds.  [default: 5 for ratings; for events, one random fifth is tested]",
)
@click.option(
    "--in-order",
    is_flag=True,
    help="For ratings, cut the folds from consecutive lines, as in MovieLens 100K's standard ones.",
)
@click.option("--by-time", is_flag=True, help="For events, test on the latest fifth.")
@click.option("--test", type=output.existing_file, help="Test on this file instead of on folds.")
@click.option(
    "-n", "count", type=click.IntRange(1, 1000), default=10, show_default=True, help="List length."
)
@click.option("--liked", type=float, help="The lowest rating that is a hit.  [default: 4 of 1..5]")
@_seed_option
@output.json_option
@output.out_option
@scale_option
@with_catalogue_options
def evaluate(
    path: Path,
    as_events: bool,
    members: int | None,
    items: Path | None,
    attributes: tuple[str, ...],
    engine: str,
    preset: str | None,
    config: Path | None,
    epsilon: float | None,
    folds: int | None,
    in_order: bool,
    by_time: bool,
    test: Path | None,
    count: int,
    liked: float | None,
    rng: "Generator",
    as_json: bool,
    out: Path | None,
    scale: "Scale | None",
    options: ReadOptions,
) -> None:
    """Score an engine on ratings or events, beside going alone and the baselines."""
    from trustveil.formats.writing import require_writable
    from trustveil.lab import evaluate as lab
    from trustveil.lab import event_splits, joining, splits
    from trustveil.lab.runs import PEERS

    if test and (folds or in_order or by_time):
        raise click.UsageError("--test takes the place of --folds, --in-order and --by-time")
    if by_time and (folds or not as_events):
        raise click.UsageError("--by-time is for --events, and takes the place of --folds")
    if as_events and (in_order or liked is not None):
        raise click.UsageError("--in-order and --liked are for ratings, not for --events")
    if engine != DEFAULT_ENGINE and (as_events or members or items):
        raise click.UsageError(f"--events, --members and --items need --engine {DEFAULT_ENGINE}")
    if out:
        require_writable(out)
    settings, members = _settings(config, preset, epsilon), members or PEERS
    result: Evaluation | JoiningReport
    if as_events:
        events = _events(path, options)
        catalogue = _catalogue(items, attributes, options, events)
        known = event_splits.with_catalogue(events, catalogue)
        if test:
            ids, split = event_splits.given_split(known, _events(test, options), settings.events)
            parts = [split]
        elif by_time:
            ids, parts = known.items, [event_splits.split_by_time(known, settings.events)]
        else:
            ids, parts = (
                known.items,
                list(event_splits.random_folds(known, folds, settings.events, rng)),
            )
        text = event_splits.text_of(ids, catalogue)
        with output.progress_bar() as progress:
            result = joining.evaluate(parts, members, text, settings, rng, count, progress)
        output.say(
            f"Tested on {result.tested:,} new items of users, dealt among {members} members."
        )
        for method, meaning in joining.METHODS.items():
            output.say(f"  {method}: {meaning}")
    else:
        ratings = _ratings(path, options, scale)
        catalogue, ids = _catalogue(items, attributes, options, ratings), ratings.items
        if test:
            tested = _ratings(test, options, scale)
            ids, rated = (
                list(dict.fromkeys(ids + tested.items)),
                [splits.given_split(ratings, tested)],
            )
        else:
            rated = list(splits.folds(ratings, folds or 5, None if in_order else rng))
        network = {"members": members, "text": event_splits.text_of(ids, catalogue)}
        with output.progress_bar() as progress:
            given = network if engine == DEFAULT_ENGINE else {}
            result = lab.evaluate(rated, engine, settings, rng, count, liked, progress, **given)
        output.say(
            f"Tested on {result.tested:,} ratings from {rated[0].scale}. In a list of {count}, "
            f"a hit is a rating of {result.liked:g} or more."
        )
    for note in result.notes:
        output.say(note)
    _show(result, as_json, out)


@click.command()
@_file_argument
@_events_option
@_members_option
@_items_option
@attribute_option
@preset_option
@config_option
@_seed_option
@output.json_option
@output.out_option
@scale_option
@with_catalogue_options
def audit(
    path: Path,
    as_events: bool,
    members: int | None,
    items: Path | None,
    attributes: tuple[str, ...],
    preset: str | None,
    config: Path | None,
    rng: "Generator",
    as_json: bool,
    out: Path | None,
    scale: "Scale | None",
    options: ReadOptions,
) -> None:
    """Attack what a peer would learn at home and, for ratings, its disguised rows."""
    from dataclasses import replace

    from trustveil.formats.writing import require_writable
    from trustveil.lab import audit as lab
    from trustveil.lab.event_splits import text_of
    from trustveil.lab.read_back import TooFewVictims, read_back
    from trustveil.lab.runs import PEERS
    from trustveil.recommend.events import profiles_of

    if out:
        require_writable(out)
    settings = _settings(config, preset)
    read: Events | Ratings
    if as_events:
        ratings, read = None, _events(path, options)
        histories = profiles_of(read, settings.events).history
    else:
        ratings = read = _ratings(path, options, scale)
        histories = read.rows()
    text = text_of(read.items, _catalogue(items, attributes, options, read))
    with output.progress_bar() as progress:
        result = lab.Audit(len(histories), 0, 0, ())
        if ratings is not None:
            result = lab.audit(ratings.rows(), ratings.scale, settings.disguise, rng, progress)
        try:
            at_home = read_back(histories, members or PEERS, rng, text, progress)
            result = replace(result, findings=(*result.findings, *at_home))
        except TooFewVictims as shortfall:
            if as_events:
                raise
            output.say(f"Learning at home was not attacked: {shortfall}.")
    output.say(
        "Higher is worse for privacy. The baseline is an attacker without that attack's clue; "
        "the control is the same attack on weaker protection."
    )
    _show(result, as_json, out)


@click.command()
@_ratings_argument
@_report_option
@click.option(
    "--privacy",
    type=click.FloatRange(0, 1),
    help="Choose the most accurate settings with this privacy score or more. By default, the "
    "most accurate with at least the standard disguise.",
)
@_seed_option
@scale_option
@ratings_options
def tune(
    path: Path,
    out: Path,
    privacy: float | None,
    rng: "Generator",
    scale: "Scale | None",
    options: ReadOptions,
) -> None:
    """Search for the best trade of accuracy for privacy, and write it for `init --config`."""
    from trustveil.formats.writing import writing
    from trustveil.lab.tune import report, search

    ratings = _ratings(path, options, scale)
    with output.progress_bar() as progress:
        tuning = search.tune(ratings.rows(), ratings.scale, rng, privacy, progress)
    config = out.with_suffix(".toml")
    with writing(config) as stream:
        stream.write(report.config_text(tuning).encode())
    _publish(report.describe(tuning, path.name, config.name), out)
    output.say(f"Use the settings with: trustveil init DIR --config {config}")


@click.command()
@click.argument("paper", type=click.Choice(["trust", "hierarchy", "multilevel"]))
@_file_argument
@_report_option
@_seed_option
@scale_option
@any_file_options
def reproduce(
    paper: str, path: Path, out: Path, rng: "Generator", scale: "Scale | None", options: ReadOptions
) -> None:
    """Run a paper's experiments: on ratings, or on a table for `multilevel`."""
    with output.progress_bar() as progress:
        if paper == "multilevel":
            from trustveil.formats.tables import read_table
            from trustveil.lab.multilevel import reproduce as on_table

            report = on_table(read_table(path, options), path.name, rng, progress)
        else:
            from trustveil.lab.papers import hierarchy, trust

            ratings = _ratings(path, options, scale)
            run = trust.reproduce if paper == "trust" else hierarchy.reproduce
            report = run(ratings.rows(), ratings.scale, path.name, rng, progress)
    _publish(report, out)


def _show(result: "Evaluation | JoiningReport | Audit", as_json: bool, out: Path | None) -> None:
    from trustveil.reports.page import json_ready

    if as_json:
        output.emit_json(json_ready(result.to_json()))
    if out or not as_json:
        output.emit(result.to_table(), out)


def _publish(report: "Report", out: Path) -> None:
    from trustveil.reports import write_report

    twin = write_report(report, out)
    click.echo("\n".join(report.summary))
    output.say(f"Wrote {out} and {twin}.")


SECTION = "Measure on your own files"
COMMANDS = [evaluate, audit, tune, reproduce]
