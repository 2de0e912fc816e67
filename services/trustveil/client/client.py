"""The verbs of the command line, as a typed Python client. One may be shared among threads."""

from dataclasses import fields
from functools import cached_property
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self, SupportsFloat, TypeAlias

from trustveil.client.administration import Administration
from trustveil.client.operations import Operations
from trustveil.client.results import (
    Answers,
    Imported,
    Item,
    Rating,
    Recommendation,
    Recommendations,
    Training,
    User,
)
from trustveil.client.session import Session
from trustveil.client.training import train
from trustveil.common.progress import Progress, no_progress
from trustveil.common.validation import IDS_ARE_TEXT
from trustveil.errors import InvalidInput, NotFound
from trustveil.formats.options import AS_FOUND, ReadOptions
from trustveil.recommend.model.budget_status import BudgetStatus
from trustveil.transport.concurrency import fan_out_to_any
from trustveil.wire.answers import unpack_provenance
from trustveil.wire.v1 import peer_pb2 as pb
from trustveil.wire.v1.model_pb2 import GetBudgetRequest
from trustveil.wire.v1.model_pb2_grpc import ModelServiceStub

if TYPE_CHECKING:
    from trustveil.client.bulk import PairSource, RatingSource
    from trustveil.client.sharing import SharingClient
    from trustveil.client.tables import TablesClient

EngineName: TypeAlias = Literal["model", "trust", "neighbours"]


class Client:
    """Made by `trustveil.connect`. Every failure is a `trustveil.errors.TrustveilError`.

    The modules that need Arrow are imported on first use, so `rate` and `recommend` start fast.
    """

    def __init__(self, session: Session) -> None:
        self.session = session
        self.operations = Operations(session)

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
    def tables(self) -> "TablesClient":
        from trustveil.client.tables import TablesClient

        return TablesClient(self.session)

    @cached_property
    def admin(self) -> Administration:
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

    def rate(
        self, user: str, item: str, rating: float, *, private: bool = False, peer: str | None = None
    ) -> bool:
        """Store a rating. False means that it waits for its item to enter the catalogue."""
        _require_text(user, item)
        if not isinstance(rating, SupportsFloat):
            raise InvalidInput(f"a rating is a number, not {type(rating).__name__}")
        router = self.session.router
        request = pb.RateRequest(user=user, item=item, rating=rating, private=private)
        if peer is None and len(router.peers) > 1:
            request.known_user_only = True
            try:
                return not router.ask(user, lambda stub: stub.Rate(request)).unlisted
            except NotFound:
                request.known_user_only = False
        return not router.stub(router.place([user], peer)[0]).Rate(request).unlisted

    def unrate(self, user: str, item: str) -> None:
        _require_text(user, item)
        self.session.router.ask(user, lambda s: s.Unrate(pb.UnrateRequest(user=user, item=item)))

    def forget(self, user: str) -> None:
        """Erase a user at home, and retract their disguised row from other nodes."""
        _require_text(user)
        self.session.router.ask(user, lambda stub: stub.Forget(pb.ForgetRequest(user=user)))

    def user(self, user: str) -> User:
        """A user's true ratings and sharing choice."""
        _require_text(user)
        peer = self.session.home_of(user)
        found = self.session.router.stub(peer).GetUser(pb.GetUserRequest(user=user))
        # Ratings are kept in single precision, whose last digits are not the user's.
        ratings = (
            Rating(r.item, r.title, float(f"{r.rating:.7g}"), r.private, r.unlisted)
            for r in found.ratings
        )
        return User(tuple(ratings), found.share, found.extra_noise, peer)

    def users(self, after: str = "", limit: int = 1000) -> list[str]:
        """The first ids after `after` on the peers that answer, in order; at most 10,000."""
        router = self.session.router
        request = pb.ListUsersRequest(after=after, limit=limit)
        pages, _ = fan_out_to_any(router.peers, lambda peer: router.stub(peer).ListUsers(request))
        return sorted(user for page in pages.values() for user in page.users)[: min(limit, 10_000)]

    def train(self, engine: EngineName = "model", *, progress: Progress = no_progress) -> Training:
        """Do whatever the engine needs before it can answer."""
        return train(self.session, engine, progress)

    def budget(self, user: str) -> BudgetStatus:
        """What a user has spent on `model` trainings, and what they have left."""
        _require_text(user)
        stub = self.session.stub(self.session.home_of(user), ModelServiceStub)
        answer = stub.GetBudget(GetBudgetRequest(user=user))
        return BudgetStatus(*(getattr(answer, field.name) for field in fields(BudgetStatus)))

    def predict(
        self,
        pairs: "PairSource",
        engine: EngineName = "model",
        options: ReadOptions = AS_FOUND,
        *,
        progress: Progress = no_progress,
    ) -> Answers:
        """user, item, prediction, support for a file's pairs or (user, item) tuples, in order."""
        from trustveil.client import bulk

        return bulk.predict(self.session.router, pairs, options, engine, progress)

    def recommend(
        self, user: str, n: int = 10, engine: EngineName = "model", *, reasons: int = 0
    ) -> Recommendations:
        """The user's best `n` unrated items, each with up to `reasons` of their own items."""
        _require_text(user)
        request = pb.RecommendRequest(
            user=user, count=_positive(n), engine=engine, reasons=max(reasons, 0)
        )
        answer = self.session.router.ask(user, lambda stub: stub.Recommend(request))
        items = (
            Recommendation(r.item, r.title, r.score, tuple(Item(i.id, i.title) for i in r.because))
            for r in answer.recommendations
        )
        return Recommendations(tuple(items), unpack_provenance(answer.provenance))

    def recommend_all(
        self, n: int = 10, engine: EngineName = "model", *, progress: Progress = no_progress
    ) -> Answers:
        """user, rank, item, score, title for every user."""
        from trustveil.client import bulk

        return bulk.recommend_all(self.session.router, _positive(n), engine, progress)


def _require_text(*ids: object) -> None:
    if not all(isinstance(given, str) for given in ids):
        raise InvalidInput(IDS_ARE_TEXT)
    if any("\ud800" <= letter <= "\udfff" for given in ids for letter in str(given)):
        raise InvalidInput("an id holds bytes that are not UTF-8")


def _positive(count: int) -> int:
    if not 0 < count < 2**32:
        raise InvalidInput(f"cannot give {count} recommendations")
    return count
