"""Public data sets as events, each with its catalogue, and the splits that are reported."""

from dataclasses import replace
from functools import cache

import numpy as np

from trustveil.formats.catalogue import read_items
from trustveil.formats.events import read_events
from trustveil.formats.options import ReadOptions
from trustveil.lab import event_splits, joining
from trustveil.lab.runs.home import NO_RATINGS, SimulatedMembers, dealt
from trustveil.recommend.events import EventSettings
from trustveil.recommend.settings import Settings

_PLAIN, _LATIN = ReadOptions(), ReadOptions(encoding="latin-1")
FILES = {
    "Last.fm": ("lastfm/user_artists.dat", "lastfm/artists.dat", _PLAIN, []),
    "Steam": ("steam/game_purchase.dat", "steam/item_info.dat", _PLAIN, []),
    "CiteULike": ("citeulike/libraries.csv.gz", "citeulike/articles.csv.gz", _PLAIN, ["tags"]),
    "ML-1M": ("ml-1m/ratings.dat.gz", "ml-1m/movies.dat", _LATIN, ["genres=3"]),
    "ML-latest-small": (
        "ml-latest-small/ratings.csv",
        "ml-latest-small/movies.csv",
        _PLAIN,
        ["genres"],
    ),
    "MovieTweetings": (
        "movietweetings/ratings.dat",
        "movietweetings/movies.dat",
        _PLAIN,
        ["genres=3"],
    ),
}
MUSTS = {
    (6, "sums"): {"Last.fm": 1.0, "Steam": 0.99, "CiteULike": 1.1, "ML-1M": 1.0},
    (6, "pairs"): {"Last.fm": 1.07, "Steam": 1.03, "CiteULike": 1.15, "ML-1M": 1.04},
    (24, "sums"): {"Last.fm": 1.1, "Steam": 1.02, "CiteULike": 1.5, "ML-1M": 1.08},
}
"""The least nDCG@10 that joining must reach, as a multiple of going alone."""


@cache
def event_set(data, name):
    """The events as they are in the file, and the catalogue."""
    events_file, items_file, options, attributes = FILES[name]
    events = read_events(data / events_file)
    items = read_items(data / items_file, options, attributes, events)
    return event_splits.with_catalogue(events, items), items


def plain(events):
    """Each row counts once and has no time, which is all that plain EASE can use."""
    return replace(events, counts=None, times=None)


def random_split(events):
    return next(event_splits.random_folds(events, None, EventSettings(), np.random.default_rng(0)))


def compared(data, name, members, methods, split=None):
    """`members` is how many equal ones there are, or each user's member."""
    events, items = event_set(data, name)
    split, rng = split or random_split(plain(events)), np.random.default_rng(1)
    homes = dealt(len(split.test), members, rng) if isinstance(members, int) else members
    network = SimulatedMembers(split.train, homes, NO_RATINGS, Settings(), rng)
    text = event_splits.text_of(events.items, items)
    return joining.compare(network, split.test, text, methods=("alone", *methods))
