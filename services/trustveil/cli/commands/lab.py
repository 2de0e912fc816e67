"""Measuring accuracy and leakage with no cluster."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trustveil.cli import output
from trustveil.cli.file_options import any_file_options, ratings_options, scale_option
from trustveil.cli.settings_options import (
    chosen_settings,
    config_option,
    engine_option,
    epsilon_option,
    preset_option,
)
from trustveil.formats.options import ReadOptions

if TYPE_CHECKING:
    from numpy.random import Generator

    from trustveil.arrays.rows import Scale
    from trustveil.lab.audit import Audit
    from trustveil.lab.evaluate import Evaluation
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


@click.command()
@_ratings_argument
@engine_option
@preset_option
@config_option
@epsilon_option
@click.option("--folds", type=click.IntRange(2, 100), help="How many folds.  [default: 5]")
@click.option(
    "--in-order",
    is_flag=True,
    help="Cut the folds from consecutive lines, as MovieLens 100K's standard ones are.",
)
@click.option("--test", type=output.existing_file, help="Test on this file instead of on folds.")
@click.option(
    "-n", "count", type=click.IntRange(1, 1000), default=10, show_default=True, help="List length."
)
@click.option("--liked", type=float, help="The lowest rating that is a hit.  [default: 4 of 1..5]")
@_seed_option
@output.json_option
@output.out_option
@scale_option
@ratings_options
def evaluate(
    path: Path,
    engine: str,
    preset: str | None,
    config: Path | None,
    epsilon: float | None,
    folds: int | None,
    in_order: bool,
    test: Path | None,
    count: int,
    liked: float | None,
    rng: "Generator",
    as_json: bool,
    out: Path | None,
    scale: "Scale | None",
    options: ReadOptions,
) -> None:
    """Score an engine beside the baselines and itself with no privacy."""
    from trustveil.formats.ratings import read_ratings
    from trustveil.formats.writing import require_writable
    from trustveil.lab import evaluate as lab
    from trustveil.lab import splits

    if test and (folds or in_order):
        raise click.UsageError("--test takes the place of --folds and --in-order")
    if out:
        require_writable(out)
    settings = _settings(config, preset, epsilon)
    ratings = read_ratings(path, options, scale)
    if test:
        parts = [splits.given_split(ratings, read_ratings(test, options, scale))]
    else:
        parts = list(splits.folds(ratings, folds or 5, None if in_order else rng))
    with output.progress_bar() as progress:
        result = lab.evaluate(parts, engine, settings, rng, count, liked, progress)
    output.say(
        f"Tested on {result.tested:,} ratings from {parts[0].scale}. In a list of {count}, "
        f"a hit is a rating of {result.liked:g} or more."
    )
    for note in result.notes:
        output.say(note)
    _show(result, as_json, out)


@click.command()
@_ratings_argument
@preset_option
@config_option
@_seed_option
@output.json_option
@output.out_option
@scale_option
@ratings_options
def audit(
    path: Path,
    preset: str | None,
    config: Path | None,
    rng: "Generator",
    as_json: bool,
    out: Path | None,
    scale: "Scale | None",
    options: ReadOptions,
) -> None:
    """Attack the disguised rows that these ratings would give."""
    from trustveil.formats.ratings import read_ratings
    from trustveil.formats.writing import require_writable
    from trustveil.lab import audit as lab

    if out:
        require_writable(out)
    settings = _settings(config, preset)
    ratings = read_ratings(path, options, scale)
    with output.progress_bar() as progress:
        result = lab.audit(ratings.rows(), ratings.scale, settings.disguise, rng, progress)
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
    from trustveil.formats.ratings import read_ratings
    from trustveil.formats.writing import writing
    from trustveil.lab.tune import report, search

    ratings = read_ratings(path, options, scale)
    with output.progress_bar() as progress:
        tuning = search.tune(ratings.rows(), ratings.scale, rng, privacy, progress)
    config = out.with_suffix(".toml")
    with writing(config) as stream:
        stream.write(report.config_text(tuning).encode())
    _publish(report.describe(tuning, path.name, config.name), out)
    output.say(f"Use the settings with: trustveil init DIR --config {config}")


@click.command()
@click.argument("paper", type=click.Choice(["trust", "hierarchy", "multilevel"]))
@click.argument("path", metavar="FILE", type=output.existing_file)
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
            from trustveil.formats.ratings import read_ratings
            from trustveil.lab.papers import hierarchy, trust

            ratings = read_ratings(path, options, scale)
            run = trust.reproduce if paper == "trust" else hierarchy.reproduce
            report = run(ratings.rows(), ratings.scale, path.name, rng, progress)
    _publish(report, out)


def _show(result: "Evaluation | Audit", as_json: bool, out: Path | None) -> None:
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
