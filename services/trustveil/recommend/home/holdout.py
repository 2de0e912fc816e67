"""Part of each history is hidden, to see which signals find it again.

No second model is needed: the own-user signals leave an asker's stored row out of their answer.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.arrays.sparse import cell_keys
from trustveil.recommend.answers import NO_ITEM
from trustveil.recommend.home.preferences import Preferences

FOLDS = 5
_SHORT_EVERY = 6
_SHORT_ITEMS = 4


@dataclass(frozen=True, eq=False)
class Holdout:
    """Trials. Each is one user's history with some items hidden."""

    askers: Preferences
    hidden: Rows

    @classmethod
    def of(cls, histories: Preferences, trials: int, with_baskets: bool = False) -> Self:
        """Up to `trials`. Where users are few, each is tried on several fifths of their history.

        The choice follows from slots and items, so that it hardly changes from fit to fit. With
        `with_baskets`, some trials show only a few items, as a basket or a new user does.
        """
        users = np.flatnonzero(histories.rows.sizes > 1)
        users = users[np.argsort(scrambled(histories.slots[users]))]
        folds, turns = np.divmod(np.arange(min(trials, FOLDS * len(users))), len(users) or 1)
        tried = histories.take(users[turns])
        rows, trial = tried.rows, tried.rows.row_of_cell
        keys = scrambled((tried.slots[trial].astype(np.int64) << 24) + rows.items) >> np.uint64(32)
        order = np.argsort((trial.astype(np.uint64) << np.uint64(32)) + keys)
        ranks = np.empty(len(order), np.int64)
        ranks[order] = np.arange(len(order)) - rows.starts[trial]
        counts = np.maximum(1, np.rint(rows.sizes / FOLDS)).astype(np.int64)
        ranks = (ranks - (folds * counts)[trial]) % rows.sizes[trial]
        if with_baskets:
            draws = scrambled(tried.slots * FOLDS + folds + 1).astype(np.int64) >> 8
            shown = 1 + draws // _SHORT_EVERY % _SHORT_ITEMS
            short = draws % _SHORT_EVERY == 0
            counts = np.where(short, np.maximum(counts, rows.sizes - shown), counts)
        is_hidden = ranks < counts[trial]
        return cls(Preferences(tried.slots, rows.where(~is_hidden)), rows.where(is_hidden))

    def __len__(self) -> int:
        return len(self.askers)

    def take(self, trials: Ints) -> Self:
        return type(self)(self.askers.take(trials), self.hidden.take(trials))

    def gains(self, items: Ints) -> Floats:
        """For trials x items: the preference for each that was hidden, and otherwise 0."""
        hidden = self.hidden
        keys = cell_keys(hidden)
        asked = (np.arange(len(items))[:, None] << 32) + items
        places = np.minimum(np.searchsorted(keys, asked), len(keys) - 1)
        return np.where((keys[places] == asked) & (items != NO_ITEM), hidden.values[places], 0)


def scrambled(numbers: Ints) -> NDArray[np.uint64]:
    """A fixed shuffle of the integers, in the manner of SplitMix. It is no secret."""
    mixed: NDArray[np.uint64] = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return mixed ^ (mixed >> np.uint64(27))
