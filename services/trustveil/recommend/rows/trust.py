"""Trust between users.

After Dokoohaki, Kaleli, Polat and Matskin, "Achieving Optimal Privacy in Trust-Aware Social
Recommender Systems". Equation numbers are that paper's.
"""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from trustveil.arrays.rows import Floats, Rows
from trustveil.arrays.sparse import ratio
from trustveil.recommend.rows.evidence import as_shares
from trustveil.recommend.rows.recommender import Opinions, RowSettings
from trustveil.recommend.rows.shortlist import Shortlist
from trustveil.recommend.rows.similarity import Differences

MOST_TRUSTEES = 1000
MOST_TOP_TRUSTEES = 20


class TrustSettings(RowSettings):
    """The `[trust]` section."""

    PAPER: ClassVar[dict[str, Any]] = {"trustees": 20, "t": 100, "hops": 3, "refined": False}

    trustees: int = Field(
        default=100, ge=1, le=MOST_TRUSTEES, description="n: the length of a user's trust list."
    )
    hops: int = Field(
        default=1, ge=1, le=3, description="The longest path along which trust multiplies."
    )
    t: int = Field(
        default=0,
        ge=0,
        le=1000,
        description="The highest T-index. 0 turns the T-index and the TopTrustee lists off.",
    )
    top_trustees: int = Field(
        default=5,
        ge=1,
        le=MOST_TOP_TRUSTEES,
        description="The length of an item's TopTrustee list.",
    )
    most_users: int = Field(
        default=30_000,
        ge=1,
        le=500_000,
        description="Refuse a network with more rows: the work grows with their square.",
    )

    @property
    def propagates(self) -> bool:
        """Whether an answer needs other nodes' trust lists."""
        return self.hops > 1 or self.t > 0


def maxima(rows: Rows) -> Floats:
    """Each row's largest |z'|."""
    largest = np.zeros(len(rows), np.float32)
    np.maximum.at(largest, rows.row_of_cell, np.abs(rows.values))
    return largest


def trust(absolute: Differences, first_maxima: Floats, second_maxima: Floats) -> Floats:
    """Eq. 3, with the absolute value that the printed one lacks. No common item, no trust."""
    largest = np.maximum(np.maximum(first_maxima, np.float32(1e-6))[:, None], second_maxima)
    largest *= absolute.counts
    agreement = np.maximum(largest - absolute.sums, 0)
    return ratio(agreement, largest)


def like_minded(lists: Shortlist, user_count: int, settings: TrustSettings) -> Rows:
    """Whose choices make each user's top-N list, and with what share."""
    return as_shares(lists.tapered(settings.like_minded).picks(user_count))


def referrals(sums: Floats) -> Opinions:
    """Eq. 4, from the totals over all trustees' nodes of trust * z', of trust and of cells."""
    totals, weights, counts = sums
    return Opinions(ratio(totals, weights), counts.astype(np.int32))
