"""One node's part in the handshake of the trust paper's section 3.2.2, for all pairs at once.

1. The nodes agree on halves of the catalogue: the first works on even positions, the second on odd.
2. Each sends the half of its rows that it will not work on.
3. Each computes sub-results on its half: a sum of absolute differences and a count, for each pair.
4. They swap the sub-results.
5. Each adds the two and applies Eq. 3, so both get the same trust.

Steps 3 to 5 go tile by tile. A tile is some of the first node's users by some of the second's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints, Rows
from trustveil.errors import LimitExceeded
from trustveil.recommend.rows.shortlist import Shortlist
from trustveil.recommend.rows.similarity import Differences, RowIndex, like_mindedness
from trustveil.recommend.rows.trust import TrustSettings, maxima, trust
from trustveil.recommend.rows.trust_lists import HandshakeResult, RowVersions

_TILE_ROWS = 320
_TILE_COLUMNS = 640


@dataclass(frozen=True)
class RowSummary:
    """What each side says of its rows before the halves are sent."""

    versions: RowVersions
    sizes: Ints
    maxima: Floats

    @classmethod
    def of(cls, pseudonyms: Ints, rows: Rows) -> Self:
        return cls(RowVersions.of(pseudonyms, rows), rows.sizes, maxima(rows))


@dataclass(frozen=True)
class Tile:
    first: Ints
    second: Ints
    sub_result: Differences


def require_within_limit(users: int, settings: TrustSettings) -> None:
    if users > settings.most_users:
        raise LimitExceeded(
            f"engine trust compares every pair of users and takes up to {settings.most_users:,} "
            f"rows, but there are {users:,}; use engine neighbours or model, or raise "
            "most_users under [trust] on every peer"
        )


def half(rows: Rows, of_first: bool) -> Rows:
    """The cells that one side works on. The split is fixed: shaking again shows no new cell."""
    return rows.where(rows.items % 2 == (0 if of_first else 1))


def tiles(first: Rows, second: Rows, redo_first: Bools, redo_second: Bools) -> Iterator[Tile]:
    """Sub-results for every pair in which either row is to be redone, each pair once."""
    everyone = np.ones(len(second), bool)
    for down, across in ((redo_first, everyone), (~redo_first, redo_second)):
        for columns in _even_parts(across, _TILE_COLUMNS):
            index = RowIndex(second.take(columns))
            for users in _even_parts(down, _TILE_ROWS):
                yield Tile(users, columns, index.absolute_differences(first.take(users)))


def _even_parts(marked: Bools, most: int) -> list[Ints]:
    users = np.flatnonzero(marked)
    return list(np.array_split(users, -(-len(users) // most))) if len(users) else []


class TrustAccumulator:
    """Step 5 on one side: turns added sub-results into trust, and keeps each user's best."""

    def __init__(
        self,
        earlier: HandshakeResult,
        own: RowSummary,
        their: RowSummary,
        redo: tuple[Bools, Bools],
    ) -> None:
        self.result = earlier.carried(own.versions, their.versions, ~redo[0], ~redo[1])
        self.pairs = 0
        self.trust_sum = 0.0
        self._own, self._their = own, their

    def add(self, users: Ints, others: Ints, whole: Differences, at_home: bool = False) -> None:
        """`whole` is own `users` x their `others`, over both halves."""
        trusts = trust(whole, self._own.maxima[users], self._their.maxima[others])
        if at_home:
            trusts *= users[:, None] != others
        self.pairs += trusts.size
        self.trust_sum += float(trusts.sum())
        sizes = self._own.sizes[users], self._their.sizes[others]
        weights = like_mindedness(trusts, whole.counts, *sizes), trusts
        for kept, weight in zip(self.result.lists, weights, strict=False):
            kept.admit(users, Shortlist.of(others, weight))


def compare_at_home(rows: Rows, summary: RowSummary, earlier: HandshakeResult) -> TrustAccumulator:
    """Trust among one node's own users, which needs no halves."""
    redo = earlier.outdated(summary.versions, summary.versions)
    accumulator = TrustAccumulator(earlier, summary, summary, redo)
    for tile in tiles(rows, rows, *redo):
        accumulator.add(tile.first, tile.second, tile.sub_result, at_home=True)
    return accumulator
