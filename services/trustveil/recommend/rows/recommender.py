"""What `trust` and `neighbours` share: ask in blocks, then finish at home.

An engine is a `NeighbourSource`: the other people whom a node can ask. It is told which users are
asking, never their ratings, so nothing that it sends can depend on them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import numpy as np
from pydantic import Field

from trustveil.arrays.rows import Bools, Floats, Ints, Rows, Scale
from trustveil.arrays.sparse import part, ratio, resized, spans
from trustveil.common.validation import Validated
from trustveil.errors import NotReady
from trustveil.recommend.answers import (
    UNKNOWN_USER,
    Predictions,
    Profiles,
    Provenance,
    RankingRequest,
    Rankings,
    best_allowed,
)
from trustveil.recommend.rows import finishing
from trustveil.recommend.rows.evidence import DisguisedMatrix, ItemSummary
from trustveil.recommend.rows.finishing import RatingPrior

BLOCK_USERS = 1024
BLOCK_CELLS = 1 << 22
_RANKED_CELLS = 1 << 18
_NO_REASONS = Provenance(notes=("only the model engine names the ratings behind a recommendation",))
Content = TypeVar("Content")
Other = TypeVar("Other")


class RowSettings(Validated):
    """The keys that both row engines have."""

    refined: bool = Field(
        default=True,
        description="Weight people by overlap, shrink towards the item's mean and fit each user's "
        "scale. false: the paper's formulas and nothing else.",
    )
    like_minded: int = Field(
        default=100, ge=2, le=1000, description="How many people's choices make a top-N list."
    )


@dataclass(frozen=True)
class Opinions:
    """For each pair asked about, a z-score and the number of disguised cells behind it."""

    scores: Floats
    support: Ints


@dataclass(frozen=True)
class Reply(Generic[Content]):
    content: Content
    summary: ItemSummary
    provenance: Provenance = field(default_factory=Provenance)

    def with_content(self, content: Other) -> "Reply[Other]":
        return Reply(content, self.summary, self.provenance)


class NeighbourSource(Protocol):
    def can_ask(self, slots: Ints) -> Bools:
        """Which of these users it can ask for. It is never given the others."""

    def costs(self, slots: Ints) -> Ints:
        """About how many numbers asking for each user moves."""

    def opinions(self, slots: Ints, rows: Ints, items: Ints) -> Reply[Opinions]:
        """What others think of `items[k]`, for user `slots[rows[k]]`; `rows` ascends."""

    def choices(self, slots: Ints) -> Reply[Floats]:
        """Users x items: the weighted share of like-minded people who chose each item."""


@dataclass(frozen=True)
class LocalEvidence:
    """What the asking node knows by itself."""

    scale: Scale
    prior: RatingPrior
    matrix: DisguisedMatrix
    """The disguised rows of all its users."""
    rows_of: Callable[[Ints], Rows]
    """The disguised rows of the users in these slots."""


@dataclass(frozen=True)
class RowRecommender:
    neighbour_source: NeighbourSource
    home: LocalEvidence
    refined: bool
    notes: tuple[str, ...] = ()
    """Why some of the node's ratings are not published, if that is so."""

    def predict(self, profiles: Profiles, rows: Ints, items: Ints) -> Predictions:
        values, support = np.zeros(len(rows)), np.zeros(len(rows), np.int32)
        order = np.argsort(rows, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(len(profiles.slots) + 1))
        sources = []
        for span, block in self._blocks(profiles):
            pairs = order[starts[span.start] : starts[span.stop]]
            found = self._predict_block(block, rows[pairs] - span.start, items[pairs])
            values[pairs], support[pairs] = found.values, found.support
            sources.append(found.provenance)
        support[profiles.slots[rows] == UNKNOWN_USER] = 0
        scale = self.home.scale
        return Predictions(
            np.clip(values, scale.low, scale.high), support, Provenance.combine(sources)
        )

    def recommend(self, request: RankingRequest) -> Rankings:
        profiles, count = request.profiles, request.count
        item_count = profiles.ratings.item_count
        shape = (len(profiles.slots), min(count, item_count))
        items, scores = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        sources = [_NO_REASONS] if request.reasons else []
        for span, block in self._blocks(profiles):
            asking = self.neighbour_source.can_ask(block.slots)
            reply = self._usable(self.neighbour_source.choices(block.slots[asking]))
            sources.append(reply.provenance)
            answer_of = np.cumsum(asking) - 1
            for few in spans(np.full(len(asking), item_count), _RANKED_CELLS):
                ratings = part(block.ratings, few)
                shares = np.zeros((len(ratings), item_count), np.float32)
                shares[asking[few]] = reply.content[answer_of[few][asking[few]]]
                disguised = resized(self.home.rows_of(block.slots[few]), item_count)
                ranked = finishing.ranking_scores(
                    shares, reply.summary, ratings, disguised, self.home.matrix.patterns
                )
                users = span.start + np.arange(few.start, few.stop)
                items[users], scores[users] = best_allowed(ranked, request.take(users))
        return Rankings(items, scores, Provenance.combine(sources))

    def _blocks(self, profiles: Profiles) -> Iterator[tuple[slice, Profiles]]:
        costs = np.maximum(self.neighbour_source.costs(profiles.slots), BLOCK_CELLS // BLOCK_USERS)
        for span in spans(costs, BLOCK_CELLS):
            yield span, Profiles(profiles.slots[span], part(profiles.ratings, span))

    def _predict_block(self, block: Profiles, rows: Ints, items: Ints) -> Predictions:
        asking = self.neighbour_source.can_ask(block.slots)
        asked = asking[rows]
        askers = (np.cumsum(asking) - 1)[rows[asked]]
        reply = self._usable(
            self.neighbour_source.opinions(block.slots[asking], askers, items[asked])
        )
        summary, opinions, prior = reply.summary, reply.content, self.home.prior
        support = summary.counts[items].astype(np.int32)
        if self.refined:
            usual = finishing.item_scores(summary)
            scores = usual[items]
            scores[asked] = finishing.shrunk(opinions.scores, opinions.support, scores[asked])
            values = finishing.calibrated(scores, rows, block.ratings, usual, prior)
        else:
            scores = ratio(summary.sums, summary.counts)[items]
            scores[asked], support[asked] = opinions.scores, opinions.support
            values = finishing.denormalised(scores, rows, block.ratings, prior)
        return Predictions(values, support, reply.provenance)

    def _usable(self, reply: Reply[Content]) -> Reply[Content]:
        """If nobody could be reached, the node's own rows give the general opinion."""
        provenance = Provenance.combine([Provenance(notes=self.notes), reply.provenance])
        summary = reply.summary if reply.summary.users else self.home.matrix.summary
        if not summary.users and provenance.notes and not provenance.missing:
            reasons = "; ".join(provenance.notes)
            raise NotReady(f"this engine needs disguised rows, and there are none: {reasons}")
        return Reply(reply.content, summary, provenance)
