"""Top-N lists from a blend of signals, with the reasons for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.recommend.answers import NO_ITEM, RankingRequest, best_allowed
from trustveil.recommend.home.blend import Blend
from trustveil.recommend.home.candidates import PROPOSALS, Proposers
from trustveil.recommend.home.holdout import Holdout
from trustveil.recommend.home.preferences import Preferences
from trustveil.recommend.home.signals import Signal
from trustveil.recommend.home.weighing import weigh

_FEWEST_TRIALS, _MOST_TRIALS = 300, 1500
_ITEMS_IN_TRIALS = 40_000
"""A long history tells more than a short one, so fewer of them are needed."""
_DEEP_PROPOSALS = 1000
_REASONS_TRIED = 200


@dataclass(frozen=True, eq=False)
class Ranker:
    proposers: Proposers
    blend: Blend

    @classmethod
    def weighed(cls, signals: Sequence[Signal], histories: Preferences) -> Self:
        """Weigh the signals on the users of `histories`. With none, they keep their priors."""
        signals = usable(signals)
        wanted = _ITEMS_IN_TRIALS * len(histories) // max(len(histories.rows.items), 1)
        trials = int(np.clip(max(wanted, len(histories) // 10), _FEWEST_TRIALS, _MOST_TRIALS))
        holdout = Holdout.of(histories, trials, with_baskets=True)
        if not len(holdout) or not signals:
            return cls(Proposers(signals), Blend.unweighed(signals))
        kept, blend = weigh(signals, Proposers(signals).all_candidates(holdout.askers), holdout)
        return cls(Proposers(list(compress(signals, kept))), blend)

    def lists(self, askers: Preferences, count: int, allowed: Bools | None = None) -> Ints:
        """Askers x count. A list ends in NO_ITEM where the signals have nothing more to propose."""
        lists = np.full((len(askers), count), NO_ITEM, np.int32)
        for block in self.proposers.blocks(len(askers)) if self.proposers.signals else ():
            some = askers if len(block) == len(askers) else askers.take(block)
            items = self.blend.ordered(self.proposers.candidates(some, allowed))
            if count > PROPOSALS:
                # Further items follow the first ones, so a longer list starts as a shorter does.
                deep = self.proposers.candidates(some, allowed, _DEEP_PROPOSALS)
                items = _joined(items, self.blend.ordered(deep))
            lists[block, : items.shape[1]] = items[:, :count]
        return lists

    def reasons(self, askers: Preferences, lists: Ints, count: int) -> Ints:
        """For each entry, the asker's own items without which its score would fall furthest."""
        reasons = np.full((*lists.shape, count), NO_ITEM, np.int32)
        for asker, listed in enumerate(lists if self.proposers.signals else ()):
            if listed[0] == NO_ITEM:
                continue
            items, values = askers.rows.row(asker)
            tried = np.argsort(-values, kind="stable")[: min(_REASONS_TRIED, (values > 0).sum())]
            # The first variant is the whole history. Each later one gives an item no preference.
            variants = askers.take(np.full(len(tried) + 1, asker))
            variants.rows.values[variants.rows.starts[1:-1] + tried] = 0
            logits = self._logits_of_variants(variants, listed[listed != NO_ITEM])
            falls = (logits[0] - logits[1:]).T
            best = np.argsort(-falls, axis=1, kind="stable")[:, :count]
            helped = np.take_along_axis(falls, best, 1) > 1e-4
            named = np.where(helped, items[tried][best], NO_ITEM)
            reasons[asker, : len(named), : named.shape[1]] = named
        return reasons

    def _logits_of_variants(self, variants: Preferences, items: Ints) -> Floats:
        """All are measured against the peaks of the first, so that only these items matter."""
        parts = [
            self.proposers.candidates(variants.take(block), given=np.tile(items, (len(block), 1)))
            for block in self.proposers.blocks(len(variants))
        ]
        peaks = parts[0].peaks[:, :1]
        return np.vstack([self.blend.logits(replace(part, peaks=peaks)) for part in parts])


def usable(signals: Sequence[Signal]) -> list[Signal]:
    """Those that score some item, and whose lead, if they follow one, is there."""
    names = {"", *(signal.name for signal in signals if len(signal.items))}
    return [signal for signal in signals if len(signal.items) and signal.follows in names]


def filled(lists: Ints, request: RankingRequest) -> Ints:
    """Lists that ran short go on with the other allowed items, in the catalogue's order."""
    for asker in np.argwhere(lists[:, -1] == NO_ITEM):
        order = -np.arange(request.profiles.ratings.item_count, dtype=np.float32)
        spare, _ = best_allowed(order[None], replace(request.take(asker), count=2 * request.count))
        lists[asker] = _joined(lists[asker], spare)[:, : lists.shape[1]]
    return lists


def _joined(first: Ints, second: Ints) -> Ints:
    """Each row of `first`, and then what the same row of `second` adds to it."""
    both = np.hstack((first, second))
    joined = np.full_like(both, NO_ITEM)
    for row, items in enumerate(both):
        distinct = list(dict.fromkeys(items[items != NO_ITEM].tolist()))
        joined[row, : len(distinct)] = distinct
    return joined
