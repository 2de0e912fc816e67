"""Reads the files that a new network starts from, and says what was read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from trustveil.arrays.interactions import Interactions
from trustveil.arrays.rows import Scale
from trustveil.cli.output import say
from trustveil.formats.catalogue import Items, read_items
from trustveil.formats.events import read_events
from trustveil.formats.options import ReadOptions
from trustveil.formats.ratings import read_ratings


@dataclass(frozen=True)
class FirstData:
    history: Interactions | None
    items: Items | None
    scale: Scale | None
    ratings: int = 0
    events: int = 0


def read_first_data(
    events: Path | None,
    ratings: Path | None,
    items: Path | None,
    attributes: Sequence[str],
    scale: Scale | None,
    options: ReadOptions,
) -> FirstData:
    if attributes and not items:
        raise click.UsageError("--attribute names a column of the file that --items gives")
    rated = read_ratings(ratings, options, scale) if ratings else None
    happened = read_events(events, options) if events else None
    listed = None
    if items:
        listed = read_items(items, options.for_catalogue(), attributes, happened or rated)
    for read in (rated, happened, listed):
        if read is not None:
            say(str(read.summary))
    history: Interactions | None = happened
    if rated:
        scale, history = rated.scale, rated.interactions()
        history = Interactions.concatenated([history, happened]) if happened else history
    return FirstData(history, listed, scale, len(rated or ()), len(happened or ()))
