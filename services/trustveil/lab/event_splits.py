"""Events divided into those to learn from and those to be tested on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trustveil.arrays.interactions import NO_TIME, Interactions, Pairs
from trustveil.arrays.lookup import among
from trustveil.arrays.rows import Bools, Rows
from trustveil.arrays.sparse import cell_keys
from trustveil.errors import InvalidInput
from trustveil.formats.catalogue import Items
from trustveil.recommend.answers import Profiles
from trustveil.recommend.events import EventSettings, profiles_of
from trustveil.recommend.home.signals import Signal
from trustveil.recommend.home.text import text_signals

TEST_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class EventSplit:
    train: Profiles
    test: Rows
    """The items that each user went on to choose. None of them is in their history."""

    @classmethod
    def holding_out(cls, events: Interactions, held_out: Bools, settings: EventSettings) -> Self:
        train, later = (
            profiles_of(_part(events, rows), settings) for rows in (~held_out, held_out)
        )
        test = later.history
        test = test.where((test.values > 0) & ~among(cell_keys(test), cell_keys(train.history)))
        if np.count_nonzero((train.history.sizes > 0) & (test.sizes > 0)) < 2:
            raise InvalidInput(
                "too few users have both events to learn from and new items to test on"
            )
        return cls(train, test)


def random_folds(
    events: Interactions, count: int | None, settings: EventSettings, rng: np.random.Generator
) -> Iterator[EventSplit]:
    """One split of a fifth, or else `count` folds. A user's events with an item stay together."""
    keys = events.user_index.astype(np.int64) * len(events.items) + events.item_index
    pairs, pair_of_event = np.unique(keys, return_inverse=True)
    parts = count or round(1 / TEST_SHARE)
    folds = (rng.permutation(len(pairs)) % parts)[pair_of_event]
    for fold in range(count or 1):
        yield EventSplit.holding_out(events, folds == fold, settings)


def split_by_time(events: Interactions, settings: EventSettings) -> EventSplit:
    """The latest fifth of all events is tested."""
    times = events.column("times")
    if (times == NO_TIME).any():
        raise InvalidInput("a split by time needs a time for every event")
    return EventSplit.holding_out(events, times > np.quantile(times, 1 - TEST_SHARE), settings)


def given_split(
    train: Interactions, test: Interactions, settings: EventSettings
) -> tuple[list[str], EventSplit]:
    """Join two files by their ids. Gives the ids of the items too."""
    both = Interactions.concatenated([train, test])
    return both.items, EventSplit.holding_out(both, np.arange(len(both)) >= len(train), settings)


def with_catalogue(events: Interactions, catalogue: Items | None) -> Interactions:
    """Items that nobody has chosen can be recommended too, so they join the list."""
    ids = [] if catalogue is None else catalogue.ids
    return replace(events, items=list(dict.fromkeys([*events.items, *ids])))


def text_of(items: list[str], catalogue: Items | None) -> list[Signal]:
    """The catalogue's signals, with the items numbered as in `items`."""
    if catalogue is None:
        return []
    row_of = {item: row for row, item in enumerate(catalogue.ids)}
    rows = [row_of.get(item, -1) for item in items]
    titles = [*(catalogue.titles or [""] * len(catalogue.ids)), ""]
    columns = {name: [*column, ()] for name, column in catalogue.attributes.items()}
    return text_signals(
        [titles[row] for row in rows],
        {name: [column[row] for row in rows] for name, column in columns.items()},
        None if catalogue.popularity is None else np.append(catalogue.popularity, 0)[rows],
    )


def _part(events: Interactions, rows: Bools) -> Interactions:
    """Unlike `take`, this keeps every user and item in place."""
    pairs = Pairs(events.users, events.items, events.user_index[rows], events.item_index[rows])
    columns = {name: column[rows] for name, column in events.given_columns().items()}
    return Interactions.of(pairs, kinds=events.kinds, **columns)
