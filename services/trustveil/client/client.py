"""The verbs of the command line, as a typed Python client. One may be shared among threads."""

import json
from collections.abc import Iterable
from dataclasses import fields
from datetime import UTC, datetime
from functools import cached_property
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, Unpack

from trustveil.client import lists, recording
from trustveil.client.results import (
    Answers,
    Event,
    Rating,
    Recommendations,
    Stocked,
    Training,
    User,
)
from trustveil.client.session import Session
from trustveil.common.ids import require_text
from trustveil.common.interaction import Imported, Interaction, Time
from trustveil.common.list_options import ListChoices, ListOptions, require_whole
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import InvalidInput, Unavailable
from trustveil.formats.options import AS_FOUND, ReadOptions
from trustveil.recommend.engines import DEFAULT_ENGINE
from trustveil.transport.concurrency import fan_out_to_any
from trustveil.wire.v1 import peer_pb2 as pb

if TYPE_CHECKING:
    from trustveil.client.administration import Administration
    from trustveil.client.bulk import EventSource, PairSource, RatingSource
    from trustveil.client.models import ModelsClient
    from trustveil.client.operations import Operations
    from trustveil.client.sharing import SharingClient
    from trustveil.client.stock import StockSource
    from trustveil.client.tables import TablesClient
    from trustveil.recommend.home.benefit_report import PeerBenefit
    from trustveil.recommend.model.budget_status import BudgetStatus

_USERS_IN_A_PAGE = 10_000


class Client:
    """Made by `trustveil.connect`. Every failure is a `trustveil.errors.TrustveilError`.

    Whatever needs NumPy or Arrow is imported on first use, so that a single call starts fast.
    """

    def __init__(self, session: Session) -> None:
        self.session = session

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        self.session.close()

    @cached_property
    def sharing(self) -> "SharingClient":
        from trustveil.client.sharing import SharingClient

        return SharingClient(self.session)

    @cached_property
    def models(self) -> "ModelsClient":
        from trustveil.client.models import ModelsClient

        return ModelsClient(self.session)

    @cached_property
    def tables(self) -> "TablesClient":
        from trustveil.client.tables import TablesClient

        return TablesClient(self.session)

    @cached_property
    def operations(self) -> "Operations":
        from trustveil.client.operations import Operations

        return Operations(self.session)

    @cached_property
    def admin(self) -> "Administration":
        from trustveil.client.administration import Administration

        return Administration(self.session.require_folder())

    def status(self) -> list[dict[str, Any]]:
        return self.operations.status()

    def import_ratings(
        self,
        ratings: "RatingSource",
        options: ReadOptions = AS_FOUND,
        *,
        peer: str | None = None,
        progress: Progress = no_progress,
    ) -> Imported:
        """Store a file's ratings, or (user, item, rating) tuples. One bad row refuses them all."""
        from trustveil.client import bulk

        return bulk.import_ratings(self.session.router, ratings, options, peer, progress)

    def import_events(
        self,
        events: "EventSource",
        options: ReadOptions = AS_FOUND,
        *,
        peer: str | None = None,
        progress: Progress = no_progress,
    ) -> Imported:
        """Store a file's events, or tuples of user, item and, optionally, kind, count and time."""
        from trustveil.client import bulk

        return bulk.import_events(self.session.router, events, options, peer, progress)

    def rate(
        self, user: str, item: str, rating: float, *, private: bool = False, peer: str | None = None
    ) -> bool:
        """Store a rating. False means that it waits for its item to be listed or stocked."""
        if rating is None:
            raise InvalidInput("a rating is a number, not None")
        given = Interaction(user, item, rating, private=private)
        return not self.record_many([given], peer=peer).unlisted

    def record(
        self,
        user: str,
        item: str,
        *,
        kind: str = "",
        count: float = 1,
        time: Time | None = None,
        private: bool = False,
        peer: str | None = None,
        key: str = "",
    ) -> bool:
        """Store an event. False means that it waits for its item to be listed or stocked."""
        given = Interaction(user, item, None, kind, count, time, private)
        return not self.record_many([given], peer=peer, key=key).unlisted

    def record_many(
        self, interactions: Iterable[Interaction], *, peer: str | None = None, key: str = ""
    ) -> Imported:
        """Store ratings and events. Calls with the same `key` within 24 hours count once."""
        return recording.record(self.session.router, interactions, peer, key)

    def unrate(self, user: str, item: str) -> None:
        """Remove a user's rating of an item, and their events with it."""
        require_text(user, item)
        self.session.router.ask(user, lambda s: s.Unrate(pb.UnrateRequest(user=user, item=item)))

    def forget(self, user: str) -> None:
        """Erase a user at home, and retract their disguised row. It can be repeated."""
        require_text(user)
        self.session.router.ask(user, lambda stub: stub.Forget(pb.ForgetRequest(user=user)))

    def stock(
        self,
        items: "StockSource | None",
        options: ReadOptions = AS_FOUND,
        *,
        attributes: Iterable[str] = (),
        peer: str | None = None,
    ) -> Stocked:
        """Recommend only a file's items, or these ids; with None, every item again."""
        from trustveil.client.stock import set_stock

        return set_stock(self.session.router, items, options, tuple(attributes), peer)

    def user(self, user: str) -> User:
        """A user's true ratings, latest events and sharing choice."""
        require_text(user)
        peer = self.session.home_of(user)
        found = self.session.router.stub(peer).GetUser(pb.GetUserRequest(user=user))
        # Ratings are kept in single precision, whose last digits are not the user's.
        ratings = (
            Rating(r.item, r.title, float(f"{r.rating:.7g}"), r.private, r.unlisted)
            for r in found.ratings
        )
        events = (
            Event(e.item, e.title, e.kind, e.count, _time_of(e), e.private, e.unlisted)
            for e in found.latest_events
        )
        return User(tuple(ratings), found.share, found.extra_noise, peer, tuple(events))

    def export(self, user: str) -> dict[str, Any]:
        """All that is held about a user, and what has left their peer, in JSON's types."""
        require_text(user)
        request = pb.ExportUserRequest(user=user)
        pieces = self.session.router.ask(user, lambda stub: list(stub.ExportUser(request)))
        return dict(json.loads(b"".join(piece.json for piece in pieces)))

    def users(self, after: str = "", limit: int | None = None) -> list[str]:
        """Every id after `after`, in order, or the first `limit`.

        With a limit, the ids come from the peers that answer. Without one, all must answer.
        """
        require_text(after)
        if limit is not None:
            require_whole("the limit", limit)

        def ask(peer: str) -> list[str]:
            ids: list[str] = []
            while (
                size := _USERS_IN_A_PAGE
                if limit is None
                else min(limit - len(ids), _USERS_IN_A_PAGE)
            ):
                request = pb.ListUsersRequest(after=ids[-1] if ids else after, limit=size)
                ids += (page := self.session.router.stub(peer).ListUsers(request).users)
                if len(page) < size:
                    break
            return ids

        found, missing = fan_out_to_any(self.session.router.peers, ask)
        if missing and limit is None:
            raise Unavailable(f"{', '.join(missing)} did not answer", "start-services")
        return sorted(user for ids in found.values() for user in ids)[:limit]

    def train(
        self,
        engine: str = DEFAULT_ENGINE,
        *,
        network: bool = True,
        progress: Progress = no_progress,
    ) -> Training:
        """Train the network's model, unless `network` is false, and then each peer's own.

        If the network's part is refused or fails, the peers fit theirs and the error is raised.
        """
        from trustveil.client.training import train

        return train(self.session, engine, network, progress)

    def benefit(self, peer: str | None = None) -> "list[PeerBenefit]":
        """What each source is worth on each peer's own held-out users, with 95% intervals."""
        from trustveil.client import home

        return home.benefit(self.session, peer)

    def learn_at_home(
        self, enabled: bool | None = None, peer: str | None = None
    ) -> dict[str, bool]:
        """Turn learning from own users on or off, if told to. Gives each peer's state."""
        from trustveil.client import home

        return home.learn_at_home(self.session, enabled, peer)

    def budget(self, user: str) -> "BudgetStatus":
        """What a user has spent on the network's trainings, and what they have left."""
        from trustveil.recommend.model.budget_status import BudgetStatus
        from trustveil.wire.v1.model_pb2 import GetBudgetRequest
        from trustveil.wire.v1.model_pb2_grpc import ModelServiceStub

        require_text(user)
        stub = self.session.stub(self.session.home_of(user), ModelServiceStub)
        answer = stub.GetBudget(GetBudgetRequest(user=user))
        return BudgetStatus(*(getattr(answer, field.name) for field in fields(BudgetStatus)))

    def predict(
        self,
        pairs: "PairSource",
        engine: str = DEFAULT_ENGINE,
        options: ReadOptions = AS_FOUND,
        *,
        progress: Progress = no_progress,
    ) -> Answers:
        """user, item, prediction, support for a file's pairs or (user, item) tuples, in order."""
        from trustveil.client import bulk

        return bulk.predict(self.session.router, pairs, options, engine, progress)

    def recommend(
        self, user: str, n: int = 10, engine: str = DEFAULT_ENGINE, **options: Unpack[ListChoices]
    ) -> Recommendations:
        """The best `n` items that are new to the user. An unknown user gets popular items."""
        return lists.for_user(self.session.router, user, ListOptions.of(n, engine, **options))

    def recommend_many(
        self,
        users: Iterable[str],
        n: int = 10,
        engine: str = DEFAULT_ENGINE,
        **options: Unpack[ListChoices],
    ) -> list[Recommendations]:
        """As `recommend` for each user, in far fewer calls."""
        return lists.for_users(self.session.router, users, ListOptions.of(n, engine, **options))

    def recommend_for(
        self,
        items: Iterable[str],
        n: int = 10,
        peer: str | None = None,
        **options: Unpack[ListChoices],
    ) -> Recommendations:
        """For a visitor with no account, who has these items in a basket. Nothing is stored."""
        asked = ListOptions.of(n, **options)
        return lists.for_basket(self.session.router, items, asked, peer, strict=False)

    def similar(
        self, item: str, n: int = 10, peer: str | None = None, **options: Unpack[ListChoices]
    ) -> Recommendations:
        """The items that go best with this one."""
        asked = ListOptions.of(n, **options)
        return lists.for_basket(self.session.router, [item], asked, peer, strict=True)

    def recommend_all(
        self,
        n: int = 10,
        engine: str = DEFAULT_ENGINE,
        *,
        progress: Progress = no_progress,
        **options: Unpack[ListChoices],
    ) -> Answers:
        """user, rank, item, score, title for every user."""
        from trustveil.client import bulk

        return bulk.recommend_all(
            self.session.router, ListOptions.of(n, engine, **options), progress
        )


def _time_of(event: pb.Event) -> datetime | None:
    return datetime.fromtimestamp(event.time, UTC) if event.HasField("time") else None
