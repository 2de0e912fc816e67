"""The first stage of a list: each signal proposes its best items, and all score every proposal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints, Rows
from trustveil.arrays.selection import along_rows, best_columns
from trustveil.recommend.answers import NO_ITEM
from trustveil.recommend.home.algebra import places_of
from trustveil.recommend.home.preferences import Preferences
from trustveil.recommend.home.signals import Signal

PROPOSALS = 32
_PEAK_ITEMS = 10
_BLOCK_CELLS, _BLOCK_ASKERS = 1 << 20, 64


@dataclass(frozen=True, eq=False)
class Candidates:
    items: Ints
    """Askers x candidates, ascending, and then padded with NO_ITEM."""
    scores: Floats
    """Signals x askers x candidates."""
    peaks: Floats
    """Signals x askers: the mean of the ten best scores, whether or not those items are allowed."""
    proposals: Ints
    """Signals x askers x depth, padded with NO_ITEM."""
    sizes: Ints
    """The length of each asker's history."""

    def of_signals(self, kept: Bools) -> Self:
        """As if only these signals existed, but with NO_ITEM in the place of others' proposals."""
        askers = np.arange(len(self.items))[:, None] << 32
        proposed = np.isin(askers + self.items, askers + self.proposals[kept])
        items = np.where(proposed, self.items, NO_ITEM)
        return type(self)(
            items, self.scores[kept], self.peaks[kept], self.proposals[kept], self.sizes
        )

    def take(self, askers: Ints) -> Self:
        scores, peaks = self.scores[:, askers], self.peaks[:, askers]
        proposals = self.proposals[:, askers]
        return type(self)(self.items[askers], scores, peaks, proposals, self.sizes[askers])


@dataclass(frozen=True, eq=False)
class Proposers:
    signals: Sequence[Signal]

    @cached_property
    def _columns(self) -> list[Ints]:
        return [places_of(signal.items) for signal in self.signals]

    def blocks(self, count: int) -> Iterator[Ints]:
        """As many askers at a time as keep a signal's scores in the cache."""
        widest = max((len(signal.items) for signal in self.signals), default=1)
        step = min(_BLOCK_ASKERS, 1 + _BLOCK_CELLS // max(widest, 1))
        return (np.arange(start, min(start + step, count)) for start in range(0, count, step))

    def candidates(
        self,
        askers: Preferences,
        allowed: Bools | None = None,
        depth: int = PROPOSALS,
        given: Ints | None = None,
    ) -> Candidates:
        """For one block of askers. Items that are `given` are scored in place of the proposals."""
        shape = (len(self.signals), len(askers))
        proposals, peaks = np.full((*shape, depth), NO_ITEM), np.zeros(shape, np.float32)
        followed = {signal.follows for signal in self.signals}
        leads, all_scores = {"": askers}, []
        for at, signal in enumerate(self.signals):
            scores = signal.scores(leads[signal.follows])
            columns = self._columns[at].take(askers.rows.items, mode="clip")
            met = columns >= 0
            scores[askers.rows.row_of_cell[met], columns[met]] = 0
            all_scores.append(scores)
            items, best = _best(scores, signal.items, PROPOSALS)
            peaks[at] = np.sort(best)[:, -_PEAK_ITEMS:].sum(axis=1) / _PEAK_ITEMS
            if signal.name in followed:
                leads[signal.name] = replace(askers, rows=_as_rows(items, best, askers.rows))
            if allowed is not None or depth != PROPOSALS:
                offered = scores if allowed is None else scores * allowed[signal.items]
                items, _ = _best(offered, signal.items, depth)
            proposals[at, :, : items.shape[1]] = items
        items = _distinct(np.hstack(list(proposals))) if given is None else given
        found = np.empty((len(self.signals), *items.shape), np.float32)
        for at, scores in enumerate(all_scores):
            columns = self._columns[at].take(items, mode="clip")
            found[at] = along_rows(scores, columns) * (columns >= 0)
        return Candidates(items, found, peaks, proposals, askers.rows.sizes)

    def all_candidates(self, askers: Preferences) -> Candidates:
        parts = [self.candidates(askers.take(block)) for block in self.blocks(len(askers))]
        width = max(part.items.shape[1] for part in parts)
        pads = [((0, 0), (0, width - part.items.shape[1])) for part in parts]
        pairs = list(zip(parts, pads, strict=True))
        return Candidates(
            np.vstack([np.pad(part.items, pad, constant_values=NO_ITEM) for part, pad in pairs]),
            np.hstack([np.pad(part.scores, ((0, 0), *pad)) for part, pad in pairs]),
            np.hstack([part.peaks for part in parts]),
            np.hstack([part.proposals for part in parts]),
            askers.rows.sizes,
        )


def _best(scores: Floats, items: Ints, count: int) -> tuple[Ints, Floats]:
    """Each row's highest scores above zero, in no order, and their items."""
    columns = best_columns(scores, min(count, scores.shape[1]))
    best = np.maximum(along_rows(scores, columns), 0)
    return np.where(best > 0, items[columns], NO_ITEM), best


def _as_rows(items: Ints, values: Floats, like: Rows) -> Rows:
    rows, places = np.nonzero(items != NO_ITEM)
    return Rows.from_cells(
        rows, items[rows, places], values[rows, places], len(like), like.item_count
    )


def _distinct(items: Ints) -> Ints:
    """Each row's items once each. As unsigned numbers, NO_ITEM sorts last."""
    items = items.astype(np.int32)
    items.view(np.uint32).sort()
    items[:, 1:][items[:, 1:] == items[:, :-1]] = NO_ITEM
    items.view(np.uint32).sort()
    return items[:, : max(1, np.count_nonzero((items != NO_ITEM).any(axis=0)))]
