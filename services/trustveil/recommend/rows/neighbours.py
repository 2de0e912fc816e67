"""Nearest neighbours in peer groups.

After Berkovsky, Eytani, Kuflik and Ricci, "Hierarchical Neighborhood Topology for Privacy Enhanced
Collaborative Filtering". Members compare the askers with a random subset of their users; the
group's super-peer keeps the K nearest and forms a local recommendation for every item; the asking
node weights the local recommendations into the global one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.arrays.sparse import part, ratio, spans
from trustveil.recommend.rows.evidence import DisguisedMatrix, as_shares
from trustveil.recommend.rows.recommender import Opinions, RowSettings
from trustveil.recommend.rows.shortlist import Shortlist
from trustveil.recommend.rows.similarity import Differences, like_mindedness

MOST_NEAREST = 1000
_FEWEST_LIKE_MINDED = 10
_COMPARED_PAIRS = 1 << 19


class NeighboursSettings(RowSettings):
    """The `[neighbours]` section."""

    PAPER: ClassVar[dict[str, Any]] = {"nearest": 400, "refined": False}

    nearest: int = Field(
        default=50, ge=1, le=MOST_NEAREST, description="K: how many neighbours each group keeps."
    )
    keep_rate: float = Field(
        default=1.0, gt=0, le=1, description="The share of a group's users asked in a request."
    )
    groups_asked: int = Field(
        default=0,
        ge=0,
        description="Ask only this many groups, the most trusted after `train --engine trust`. "
        "0: ask all.",
    )


@dataclass(frozen=True)
class Search:
    """What an asking node wants of a group."""

    nearest: int
    keep_rate: float
    by_overlap: bool
    for_ranking: bool

    @classmethod
    def for_opinions(cls, settings: NeighboursSettings) -> "Search":
        return cls(settings.nearest, settings.keep_rate, settings.refined, for_ranking=False)

    @classmethod
    def for_choices(cls, settings: NeighboursSettings, groups: int) -> "Search":
        count = max(math.ceil(settings.like_minded / max(groups, 1)), _FEWEST_LIKE_MINDED)
        return cls(count, settings.keep_rate, by_overlap=True, for_ranking=True)


@dataclass(frozen=True)
class Neighbourhood:
    """For each asker, how many neighbours a group found and their mean similarity."""

    sizes: Ints
    similarities: Floats

    @classmethod
    def of(cls, picks: Rows) -> "Neighbourhood":
        return cls(picks.sizes, picks.means())


def similarity(squared: Differences) -> Floats:
    """1 / (1 + mean squared difference), and zero for rows with no item in common."""
    return ratio(squared.counts, squared.counts + squared.sums)


def sample(
    matrix: DisguisedMatrix, keep_rate: float, rng: np.random.Generator
) -> tuple[Ints, DisguisedMatrix]:
    """The users who are asked this time, and their rows."""
    kept = np.flatnonzero(rng.random(len(matrix.rows)) < keep_rate)
    if len(kept) < len(matrix.rows):
        matrix = DisguisedMatrix(matrix.rows.take(kept))
    return kept, matrix


def nearest(matrix: DisguisedMatrix, askers: Rows, selves: Ints, search: Search) -> Shortlist:
    """A member's best candidates. `selves` is each asker's own row in the matrix, or -1."""
    users = np.arange(len(matrix.rows))
    found = [Shortlist.empty(0, min(search.nearest, len(users)))]
    for span in spans(np.full(len(askers), len(users)), _COMPARED_PAIRS):
        block = part(askers, span)
        squared = matrix.squared_differences(block)
        weights = similarity(squared)
        if search.by_overlap:
            weights = like_mindedness(weights, squared.counts, block.sizes, matrix.rows.sizes)
        at_home = np.flatnonzero(selves[span] >= 0)
        weights[at_home, selves[span][at_home]] = 0
        found.append(Shortlist.of(users, weights).best(search.nearest))
    return Shortlist.stacked(found)


def group_picks(candidates: Shortlist, user_count: int, search: Search) -> Rows:
    """The super-peer's choice among its members' candidates."""
    keep = candidates.tapered if search.for_ranking else candidates.best
    return keep(search.nearest).picks(user_count)


def local_opinions(matrix: DisguisedMatrix, picks: Rows) -> tuple[Floats, Floats]:
    """Askers x items: the neighbours' similarity-weighted mean z', and how many had the item."""
    totals, weights, counts = matrix.opinions(picks)
    return ratio(totals, weights), counts


def local_choices(matrix: DisguisedMatrix, picks: Rows) -> Floats:
    """Askers x items: the similarity-weighted share of the neighbours who chose each item."""
    return matrix.choices(as_shares(picks))


def global_opinions(groups: Sequence[tuple[Neighbourhood, Opinions]], rows: Ints) -> Opinions:
    """Each group counts by its neighbours who had the item, times their mean similarity."""
    totals, weights = np.zeros((2, len(rows)))
    support = np.zeros(len(rows), np.int32)
    for neighbourhood, local in groups:
        weight = local.support * neighbourhood.similarities[rows]
        totals += weight * local.scores
        weights += weight
        support += local.support
    return Opinions(ratio(totals, weights), support)


def global_choices(
    groups: Sequence[tuple[Neighbourhood, Floats]], shape: tuple[int, int]
) -> Floats:
    """Each group counts by its number of neighbours times their mean similarity."""
    weights = np.array([found.sizes * found.similarities for found, _ in groups], np.float32)
    shares = np.zeros(shape, np.float32)
    for weight, (_, local) in zip(ratio(weights, weights.sum(axis=0)), groups, strict=True):
        shares += weight[:, None] * local
    return shares
