"""What the client's verbs return."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Self, overload

from trustveil.recommend.provenance import Provenance
from trustveil.wire.peer_messages import unpack_provenance
from trustveil.wire.v1.peer_pb2 import RecommendResponse

if TYPE_CHECKING:
    import pyarrow as pa


class Item(NamedTuple):
    id: str
    title: str


class Recommendation(NamedTuple):
    item: str
    title: str
    score: float
    because: tuple[Item, ...]
    """The user's own items that weighed most, if reasons were asked for."""


@dataclass(frozen=True)
class Recommendations(Sequence[Recommendation]):
    """One user's recommendations, best first."""

    items: tuple[Recommendation, ...]
    provenance: Provenance
    unknown_user: bool = False
    """No peer holds the user, so these are popular items."""

    @classmethod
    def of(cls, answer: RecommendResponse) -> Self:
        items = (
            Recommendation(r.item, r.title, r.score, tuple(Item(i.id, i.title) for i in r.because))
            for r in answer.recommendations
        )
        return cls(tuple(items), unpack_provenance(answer.provenance), answer.unknown_user)

    def __len__(self) -> int:
        return len(self.items)

    @overload
    def __getitem__(self, index: int) -> Recommendation: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Recommendation]: ...
    def __getitem__(self, index: int | slice) -> Recommendation | Sequence[Recommendation]:
        return self.items[index]


@dataclass(frozen=True)
class Answers:
    """Many predictions or recommendations. Iterating gives each row as a dict."""

    table: "pa.Table"
    provenance: Provenance
    read: str = ""
    """For a file, which columns were used and how many rows were read."""

    def __len__(self) -> int:
        return self.table.num_rows

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.table.to_pylist())


class Rating(NamedTuple):
    item: str
    title: str
    rating: float
    private: bool
    unlisted: bool


@dataclass(frozen=True)
class Event:
    item: str
    title: str
    kind: str
    count: float
    time: datetime | None
    private: bool
    unlisted: bool


@dataclass(frozen=True)
class User:
    ratings: tuple[Rating, ...]
    share: str
    extra_noise: float
    peer: str
    latest_events: tuple[Event, ...] = ()
    """At most 1,000, the latest first. An export has them all."""


@dataclass(frozen=True)
class Stocked:
    offered: int
    """The items that may now be recommended."""
    own: int
    """How many of those the catalogue does not list."""
    aliases: int
    read: str = ""
    """For a file, which columns were used and how many rows were read."""


@dataclass(frozen=True)
class Training:
    figures: dict[str, dict[str, float]]
    """By the peer that reported them."""
    provenance: Provenance
