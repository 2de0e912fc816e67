"""The RPCs with which a peer's own operator and applications reach its users."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from trustveil.errors import InvalidInput, LimitExceeded, NotFound, NotReady
from trustveil.network.roster import Role
from trustveil.peer import answering
from trustveil.peer.engines.base import Engine, NetworkTrainer, Peer, TrainReport
from trustveil.recommend.answers import NO_ITEM, UNKNOWN_USER, Profiles, RankingRequest, Rankings
from trustveil.runtime.server import Call, allow
from trustveil.transport.concurrency import with_progress
from trustveil.wire.answers import pack_pairs, pack_provenance, unpack_pairs
from trustveil.wire.arrays import pack, unpack
from trustveil.wire.v1 import peer_pb2 as pb

DEFAULT_ENGINE = "model"
MAX_IMPORT = 50_000_000
MAX_COUNT = 1000
MAX_REASONS = 10
_DEFAULT_COUNT = 10
_USERS_IN_A_PAGE = 10_000
_PAIRS_IN_A_MESSAGE = 50_000
_own = allow(Role.OPERATOR, Role.APPLICATION)


class PeerServicer:
    def __init__(self, peer: Peer, engines: dict[str, Engine]) -> None:
        self._node = peer.node
        self._database = peer.database
        self._store = peer.store
        self._users = peer.store.users
        self._engines = engines

    @_own
    def Locate(self, request: pb.LocateRequest, call: Call) -> pb.LocateResponse:
        held = (self._users.slots_of(request.users) != UNKNOWN_USER).tolist()
        scale = self._node.catalogue.scale
        return pb.LocateResponse(
            held=held,
            known=[now or self._users.knows(u) for now, u in zip(held, request.users, strict=True)],
            lowest_rating=scale.low,
            highest_rating=scale.high,
        )

    @_own
    def Import(self, requests: Iterator[pb.ImportRequest], call: Call) -> pb.ImportResponse:
        parts, count = [], 0
        for request in requests:
            users, items, user_index, item_index = unpack_pairs(request.pairs)
            values = unpack(request.ratings, np.float32, user_index.shape)
            parts.append((users, items, user_index, item_index, values))
            count += len(values)
            if count > MAX_IMPORT:
                raise LimitExceeded(f"an import gives a peer at most {MAX_IMPORT:,} ratings")
        with self._database.transaction():
            # A cancelled stream can look like one that has ended.
            if not call.context.is_active():
                raise InvalidInput("the import was broken off")
            unlisted = sum(self._store.put(*part) for part in parts)
        user_count = len({user for users, *_ in parts for user in users})
        return pb.ImportResponse(ratings=count, users=user_count, unlisted=unlisted)

    @_own
    def Rate(self, request: pb.RateRequest, call: Call) -> pb.RateResponse:
        if not request.HasField("rating"):
            raise InvalidInput("the request has no rating")
        if request.known_user_only and not self._users.knows(request.user):
            raise NotFound(f"{self._node.name} has never held {request.user!r}")
        first = np.zeros(1, np.int32)
        with np.errstate(over="ignore"):
            value = np.array([request.rating], np.float32)
        unlisted = self._store.put(
            [request.user], [request.item], first, first, value, request.private
        )
        return pb.RateResponse(unlisted=bool(unlisted))

    @_own
    def Unrate(self, request: pb.UnrateRequest, call: Call) -> pb.UnrateResponse:
        self._store.remove(request.user, request.item)
        return pb.UnrateResponse()

    @_own
    def Forget(self, request: pb.ForgetRequest, call: Call) -> pb.ForgetResponse:
        self._store.forget(request.user)
        return pb.ForgetResponse()

    @_own
    def ListUsers(self, request: pb.ListUsersRequest, call: Call) -> pb.ListUsersResponse:
        limit = min(request.limit or _USERS_IN_A_PAGE, _USERS_IN_A_PAGE)
        return pb.ListUsersResponse(users=self._users.page(request.after, limit))

    @_own
    def GetUser(self, request: pb.GetUserRequest, call: Call) -> pb.GetUserResponse:
        slot = self._users.slot_of(request.user)
        (choice,) = self._users.choices(np.array([slot]))
        ratings = [pb.Rating(**asdict(rating)) for rating in self._store.ratings_of(slot)]
        return pb.GetUserResponse(ratings=ratings, **asdict(choice))

    @allow(Role.OPERATOR)
    def Train(self, request: pb.TrainRequest, call: Call) -> Iterator[pb.TrainResponse]:
        engine = self._engine(request.engine)
        work = engine.train_network if isinstance(engine, NetworkTrainer) else engine.train
        for event in with_progress(work):
            if isinstance(event, TrainReport):
                provenance = pack_provenance(event.provenance)
                report = pb.TrainReport(figures=event.figures, provenance=provenance)
                yield pb.TrainResponse(report=report)
            else:
                yield pb.TrainResponse(progress=event)

    @_own
    def Predict(self, request: pb.PredictRequest, call: Call) -> pb.PredictResponse:
        users, items, user_index, item_index = unpack_pairs(request.pairs)
        catalogue = self._node.catalogue
        answer = answering.predict(
            self._engine(request.engine),
            self._store,
            catalogue.scale,
            self._users.slots_of(users),
            user_index,
            catalogue.positions(items)[item_index],
        )
        return pb.PredictResponse(
            predictions=pack(answer.values, np.float32),
            support=pack(answer.support, np.int32),
            provenance=pack_provenance(answer.provenance),
        )

    @_own
    def Recommend(self, request: pb.RecommendRequest, call: Call) -> pb.RecommendResponse:
        if request.reasons > MAX_REASONS:
            raise LimitExceeded(f"a recommendation names at most {MAX_REASONS} reasons")
        engine, count = self._engine(request.engine), _count(request.count)
        slots = np.array([self._users.slot_of(request.user)])
        ranked = engine.recommend(
            RankingRequest(Profiles(slots, self._store.rows(slots)), count, request.reasons)
        )
        ids, titles = self._node.catalogue.items, self._node.catalogue.titles
        response = pb.RecommendResponse(provenance=pack_provenance(ranked.provenance))
        scores = ranked.scores[0].tolist()
        for rank, item in enumerate(ranked.items[0].tolist()):
            if item == NO_ITEM:
                break
            entry = response.recommendations.add(
                item=ids[item], title=titles[item], score=scores[rank]
            )
            for reason in () if ranked.reasons is None else ranked.reasons[0, rank].tolist():
                if reason != NO_ITEM:
                    entry.because.add(id=ids[reason], title=titles[reason])
        return response

    @_own
    def RecommendAll(
        self, request: pb.RecommendAllRequest, call: Call
    ) -> Iterator[pb.RecommendAllResponse]:
        engine, count = self._engine(request.engine), _count(request.count)
        total = self._users.count()
        block = min(answering.USERS_IN_A_BLOCK, _PAIRS_IN_A_MESSAGE // count)
        for users in self._users.pages(block):
            slots = np.array(list(users.values()))
            ranked = engine.recommend(
                RankingRequest(Profiles(slots, self._store.rows(slots)), count)
            )
            yield self._ranked_block(list(users), ranked, total)

    def _ranked_block(
        self, users: list[str], ranked: Rankings, total: int
    ) -> pb.RecommendAllResponse:
        catalogue = self._node.catalogue
        rows, ranks = np.nonzero(ranked.items != NO_ITEM)
        items = ranked.items[rows, ranks]
        return pb.RecommendAllResponse(
            pairs=pack_pairs(users, catalogue.items, rows, items),
            titles=[catalogue.titles[item] for item in np.unique(items).tolist()],
            ranks=pack(ranks + 1, np.int32),
            scores=pack(ranked.scores[rows, ranks], np.float32),
            provenance=pack_provenance(ranked.provenance),
            total_users=total,
        )

    def _engine(self, name: str) -> Engine:
        engine = self._engines.get(name or DEFAULT_ENGINE)
        if engine is None:
            raise InvalidInput(f"there is no engine {name!r}; use {', '.join(self._engines)}")
        if not self._node.catalogue.items:
            raise NotReady("the catalogue is empty; the admin runs `trustveil catalogue add FILE`")
        return engine


def _count(asked: int) -> int:
    if asked > MAX_COUNT:
        raise LimitExceeded(f"a user gets at most {MAX_COUNT:,} recommendations at a time")
    return asked or _DEFAULT_COUNT
