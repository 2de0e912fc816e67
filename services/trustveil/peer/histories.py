"""Users' ratings and events as a peer stores them: for each user, one array of 16-byte entries."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from trustveil.arrays.interactions import NO_TIME
from trustveil.arrays.rows import Bools, Floats, Ints, Rows
from trustveil.recommend.events import EventSettings, strengths

ENTRY = np.dtype(
    [("item", "<i4"), ("value", "<f4"), ("time", "<u4"), ("kind", "<u2"), ("flags", "<u2")]
)
"""`item` is an item code (see `peer.items`), and `value` is a rating or an event's count."""
Entries: TypeAlias = NDArray[Any]
RATING = 0
"""The kind of a rating. The kinds of event are numbered from 1."""
PRIVATE = 1
UNDATED = 2
"""The flag of an entry that came with no time. It has the time of its arrival, for retention."""


@dataclass(frozen=True, eq=False)
class Histories:
    """Entry k is of the user in row `rows[k]`. Once merged, they are in order of row and item."""

    rows: Ints
    entries: Entries
    row_count: int

    @classmethod
    def from_bytes(cls, contents: Sequence[bytes]) -> Self:
        sizes = [len(content) // ENTRY.itemsize for content in contents]
        rows = np.repeat(np.arange(len(contents), dtype=np.int32), sizes)
        return cls(rows, np.frombuffer(b"".join(contents), ENTRY), len(contents))

    def to_bytes(self) -> list[bytes]:
        ends = np.cumsum(self.row_sizes()) * ENTRY.itemsize
        content, bounds = self.entries.tobytes(), [0, *ends.tolist()]
        return [content[start:end] for start, end in pairwise(bounds)]

    def row_sizes(self) -> Ints:
        return np.bincount(self.rows, minlength=self.row_count)

    def where(self, kept: Bools) -> Self:
        if kept.all():
            return self
        return type(self)(self.rows[kept], self.entries.compress(kept), self.row_count)

    def flagged(self, flag: int) -> Bools:
        marks: Bools = self.entries["flags"] & flag != 0
        return marks

    @property
    def is_rating(self) -> Bools:
        marks: Bools = self.entries["kind"] == RATING
        return marks

    def pair_keys(self) -> Ints:
        """A number for each entry's user and item, which ascends as they do."""
        keys: Ints = (self.rows.astype(np.int64) << 32) + self.entries["item"]
        return keys

    def with_items(self, items: Ints) -> Self:
        entries = self.entries.copy()
        entries["item"] = items
        return type(self)(self.rows, entries, self.row_count)

    def merged(self, new: "Histories | None" = None, replace_events: bool = False) -> Self:
        """These and the new entries in order, with one entry for each rating and each event.

        Of two ratings of an item the later wins. Events with the same item, kind and time add up,
        except that with `replace_events` new ones take the place of old ones. If any of a user's
        entries for an item is private, they all become so.
        """
        parts: list[Histories] = [self] if new is None else [self, new]
        rows = np.concatenate([part.rows for part in parts])
        entries = np.concatenate([part.entries for part in parts])
        if not len(rows):
            return self
        kinds = entries["kind"].astype(np.int64)
        has_time = (kinds != RATING) & (entries["flags"] & UNDATED == 0)
        pairs = np.concatenate([part.pair_keys() for part in parts])
        occasions = (kinds << 33) + np.where(has_time, entries["time"].astype(np.int64) + 1, 0)
        order = np.lexsort((occasions, pairs))
        rows, entries, pairs = rows[order], entries.take(order), pairs[order]

        starts_pair = np.concatenate(([True], pairs[1:] != pairs[:-1]))
        private = np.maximum.reduceat(entries["flags"] & PRIVATE, np.flatnonzero(starts_pair))
        entries["flags"] |= private[np.cumsum(starts_pair) - 1]

        firsts = np.flatnonzero(starts_pair | (np.diff(occasions[order], prepend=0) != 0))
        lasts = np.append(firsts[1:], len(rows)) - 1
        counts = entries["value"]
        if replace_events:
            is_new = order >= len(self.rows)
            counts = counts * (is_new == np.repeat(is_new[lasts], lasts - firsts + 1))
        kept = entries.take(lasts)
        totals = np.add.reduceat(counts, firsts)
        kept["value"] = np.where(kept["kind"] == RATING, kept["value"], totals)
        return type(self)(rows[lasts], kept, self.row_count)

    def ratings(self, item_count: int) -> Rows:
        """For entries that are in order, and whose items are positions."""
        rated = self.where(self.is_rating)
        cells = rated.entries["item"].copy(), rated.entries["value"].copy()
        return Rows.from_sizes(rated.row_sizes(), *cells, item_count)

    def events(self, item_count: int, kind_weights: Floats, settings: EventSettings) -> Rows:
        """The strength of each user's events with each item, whose items are positions."""
        events = self.where(~self.is_rating)
        entries = events.entries
        times = np.where(events.flagged(UNDATED), NO_TIME, entries["time"].astype(np.int64))
        amounts = entries["value"] * kind_weights[entries["kind"]]
        shape = self.row_count, item_count
        return strengths(events.rows, entries["item"].copy(), amounts, times, shape, settings)
