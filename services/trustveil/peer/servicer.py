"""The RPCs with which a peer's own operator and applications reach its users."""

import json
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import asdict, replace
from functools import partial
from typing import TypeVar

import numpy as np

from trustveil.arrays.interactions import Interactions, Pairs
from trustveil.arrays.rows import Ints
from trustveil.common.interaction import MAX_RECORDS, Interaction
from trustveil.common.list_options import (
    MAX_ENTRIES_IN_A_CALL,
    MAX_USERS_IN_A_CALL,
    ListOptions,
    item_list,
)
from trustveil.common.progress import Progress
from trustveil.errors import InvalidInput, LimitExceeded, NotFound
from trustveil.network.catalogue import MAX_ITEMS, NOT_LISTED
from trustveil.network.roster import Role, Scope
from trustveil.peer.answering import USERS_IN_A_BLOCK, Answerer
from trustveil.peer.engines.base import Engine, NetworkTrainer, Peer, TrainReport
from trustveil.peer.export import export_user
from trustveil.peer.items import ItemIndex, StockItem
from trustveil.peer.list_cache import ListCache
from trustveil.peer.write_keys import WriteKeys
from trustveil.recommend.answers import NO_ITEM, UNKNOWN_USER, Rankings
from trustveil.recommend.engines import DEFAULT_ENGINE, engine_named
from trustveil.recommend.provenance import Provenance
from trustveil.runtime.server import Call, allow
from trustveil.transport.concurrency import with_progress
from trustveil.wire.answers import pack_pairs, unpack_interactions, unpack_pairs
from trustveil.wire.arrays import pack
from trustveil.wire.peer_messages import (
    pack_imported,
    pack_provenance,
    unpack_options,
    unpack_record,
)
from trustveil.wire.v1 import peer_pb2 as pb

MAX_IMPORT = 50_000_000
_USERS_IN_A_PAGE = 10_000
_PAIRS_IN_A_MESSAGE = 50_000
_LATEST_EVENTS = 1000
_EXPORT_BYTES = 2**20
_UNKNOWN_USER_NOTE = "this user is not known, so these are popular items"
_recommend = allow(Role.OPERATOR, Role.APPLICATION, scope=Scope.RECOMMEND)
_write = allow(Role.OPERATOR, Role.APPLICATION, scope=Scope.WRITE)
_admin = allow(Role.OPERATOR, Role.APPLICATION, scope=Scope.ADMIN)
Part = TypeVar("Part", bound=Sized)


class PeerServicer:
    def __init__(self, peer: Peer, write_keys: WriteKeys) -> None:
        self._peer = peer
        self._store = peer.store
        self._users = peer.store.users
        self._write_keys = write_keys
        self._cache = ListCache(peer)

    @_recommend
    def Locate(self, request: pb.LocateRequest, call: Call) -> pb.LocateResponse:
        items = self._store.items
        return pb.LocateResponse(
            held=(self._users.slots_of(request.users) != UNKNOWN_USER).tolist(),
            known=(self._users.lasting_slots(request.users) != UNKNOWN_USER).tolist(),
            item_known=(items.find(request.items) != NOT_LISTED).tolist(),
            lowest_rating=items.scale.low,
            highest_rating=items.scale.high,
            takes_events=True,
        )

    @_write
    def Import(self, requests: Iterator[pb.ImportRequest], call: Call) -> pb.ImportResponse:
        limit = f"an import gives a peer at most {MAX_IMPORT:,} rows"
        parts = _whole_stream(map(unpack_interactions, requests), call, MAX_IMPORT, limit)
        return pack_imported(self._store.add(Interactions.concatenated(parts), importing=True))

    @_write
    def Record(self, request: pb.RecordRequest, call: Call) -> pb.RecordResponse:
        if len(request.interactions) > MAX_RECORDS:
            raise LimitExceeded(f"one call records at most {MAX_RECORDS:,} ratings and events")
        batch = self._batch(map(unpack_record, request.interactions), request.known_users_only)
        once = None
        if key := request.idempotency_key:
            content = pb.RecordRequest(interactions=request.interactions).SerializeToString()
            once = partial(self._write_keys.once, call.caller.name, key, content)
        return pb.RecordResponse(stored=pack_imported(self._store.add(batch, once=once)))

    @_write
    def Rate(self, request: pb.RateRequest, call: Call) -> pb.RateResponse:
        if not request.HasField("rating"):
            raise InvalidInput("the request has no rating")
        rating = Interaction(request.user, request.item, request.rating, private=request.private)
        stored = self._store.add(self._batch([rating], request.known_user_only))
        return pb.RateResponse(unlisted=bool(stored.unlisted))

    @_write
    def Unrate(self, request: pb.UnrateRequest, call: Call) -> pb.UnrateResponse:
        self._store.remove(request.user, request.item)
        return pb.UnrateResponse()

    @_write
    def Forget(self, request: pb.ForgetRequest, call: Call) -> pb.ForgetResponse:
        self._store.forget(request.user)
        return pb.ForgetResponse()

    @_write
    def SetStock(self, requests: Iterator[pb.SetStockRequest], call: Call) -> pb.SetStockResponse:
        limit = f"a stock has at most {2 * MAX_ITEMS:,} items"
        items, aliases = [], dict[str, str]()
        for part in _whole_stream((r.items for r in requests), call, 2 * MAX_ITEMS, limit):
            for item in part:
                attributes = {name: tuple(cell.values) for name, cell in item.attributes.items()}
                items.append(StockItem(item.id, item.title, attributes))
                for alias in item.aliases:
                    if aliases.setdefault(alias, item.id) != item.id:
                        raise InvalidInput(f"the alias {alias[:80]!r} is given to two items")
        index = self._store.set_stock(items, aliases)
        offered = np.ones(len(index), bool) if index.in_stock is None else index.in_stock
        return pb.SetStockResponse(
            offered=int(offered.sum()),
            own=int(offered[index.listed :].sum()),
            aliases=len(index.stock.aliases),
        )

    @_admin
    def ListUsers(self, request: pb.ListUsersRequest, call: Call) -> pb.ListUsersResponse:
        limit = min(request.limit or _USERS_IN_A_PAGE, _USERS_IN_A_PAGE)
        return pb.ListUsersResponse(users=self._users.page(request.after, limit))

    @_admin
    def GetUser(self, request: pb.GetUserRequest, call: Call) -> pb.GetUserResponse:
        slot = self._users.slot_of(request.user)
        (choice,) = self._users.choices(np.array([slot]))
        entries = self._store.entries_of(slot)
        ratings = (
            pb.Rating(
                item=e.item, title=e.title, rating=e.value, private=e.private, unlisted=e.unlisted
            )
            for e in entries
            if e.kind is None
        )
        latest = sorted((e for e in entries if e.kind is not None), key=lambda e: -(e.time or 0))
        events = map(asdict, latest[:_LATEST_EVENTS])
        return pb.GetUserResponse(
            ratings=ratings,
            latest_events=(pb.Event(count=event.pop("value"), **event) for event in events),
            **asdict(choice),
        )

    @_admin
    def ExportUser(
        self, request: pb.ExportUserRequest, call: Call
    ) -> Iterator[pb.ExportUserResponse]:
        content = json.dumps(export_user(self._peer, request.user), allow_nan=False).encode()
        for start in range(0, len(content), _EXPORT_BYTES):
            yield pb.ExportUserResponse(json=content[start : start + _EXPORT_BYTES])

    @allow(Role.OPERATOR)
    def Train(self, request: pb.TrainRequest, call: Call) -> Iterator[pb.TrainResponse]:
        engine = Answerer(self._peer, request.engine).engine
        for event in with_progress(partial(_train, engine, request.part)):
            if isinstance(event, TrainReport):
                provenance = pack_provenance(event.provenance)
                report = pb.TrainReport(figures=event.figures, provenance=provenance)
                yield pb.TrainResponse(report=report)
            else:
                yield pb.TrainResponse(progress=event)

    @_recommend
    def Predict(self, request: pb.PredictRequest, call: Call) -> pb.PredictResponse:
        answer = Answerer(self._peer, request.engine).predict(Pairs(*unpack_pairs(request.pairs)))
        return pb.PredictResponse(
            predictions=pack(answer.values, np.float32),
            support=pack(answer.support, np.int32),
            provenance=pack_provenance(answer.provenance),
        )

    @_recommend
    def Recommend(self, request: pb.RecommendRequest, call: Call) -> pb.RecommendResponse:
        options = unpack_options(request)
        if not request.HasField("basket"):
            return self._lists([request.user], options)[0]
        if request.user or engine_named(request.engine).needs_rows:
            raise InvalidInput("a basket takes the place of a user, and has no disguised row")
        answerer, basket = Answerer(self._peer, request.engine), request.basket
        ranked = answerer.for_basket(item_list(basket.items), options, basket.strict)
        return _pack_lists(ranked, answerer.items)[0]

    @_recommend
    def RecommendMany(
        self, request: pb.RecommendManyRequest, call: Call
    ) -> pb.RecommendManyResponse:
        options, users = unpack_options(request.request), request.users
        if len(users) > min(MAX_USERS_IN_A_CALL, MAX_ENTRIES_IN_A_CALL // options.count):
            raise LimitExceeded(
                f"one call is for at most {MAX_USERS_IN_A_CALL} users and "
                f"{MAX_ENTRIES_IN_A_CALL:,} recommendations"
            )
        return pb.RecommendManyResponse(lists=self._lists(users, options) if users else ())

    @_admin
    def RecommendAll(
        self, request: pb.RecommendAllRequest, call: Call
    ) -> Iterator[pb.RecommendAllResponse]:
        options = unpack_options(request)
        answerer, total = Answerer(self._peer, options.engine), self._users.count()
        block = min(USERS_IN_A_BLOCK, _PAIRS_IN_A_MESSAGE // (options.offset + options.count))
        for users in self._users.pages(block):
            ranked = answerer.for_users(np.array(list(users.values())), options)
            rows, ranks = np.nonzero(ranked.items != NO_ITEM)
            items = ranked.items[rows, ranks]
            yield pb.RecommendAllResponse(
                pairs=pack_pairs(list(users), answerer.items.shown_ids, rows, items),
                titles=[answerer.items.titles[item] for item in np.unique(items).tolist()],
                ranks=pack(options.offset + ranks + 1, np.int32),
                scores=pack(ranked.scores[rows, ranks], np.float32),
                provenance=pack_provenance(ranked.provenance),
                total_users=total,
            )

    def _batch(self, records: Iterable[Interaction], known_users_only: bool) -> Interactions:
        batch = Interactions.from_records(records)
        if known_users_only and UNKNOWN_USER in self._users.lasting_slots(batch.users):
            raise NotFound(f"{self._peer.node.name} has never held one of these users")
        return batch

    def _lists(self, users: Sequence[str], options: ListOptions) -> list[pb.RecommendResponse]:
        def rank(engine: str, slots: Ints) -> list[pb.RecommendResponse]:
            answerer = Answerer(self._peer, engine)
            return _pack_lists(answerer.for_users(slots, options), answerer.items)

        engine_named(options.engine)
        slots = self._users.slots_of(users)
        held = slots[slots != UNKNOWN_USER]
        lists = self._cache.lists(held, options, partial(rank, options.engine)) if len(held) else []
        if len(held) == len(slots):
            return lists
        # Every stranger gets the same list, from the engine that needs nothing of them.
        stranger, as_default = np.array([UNKNOWN_USER]), replace(options, engine=DEFAULT_ENGINE)
        (popular,) = self._cache.lists(stranger, as_default, partial(rank, DEFAULT_ENGINE))
        popular.unknown_user = True
        popular.provenance.notes.append(_UNKNOWN_USER_NOTE)
        personal = iter(lists)
        return [popular if slot == UNKNOWN_USER else next(personal) for slot in slots.tolist()]


def _whole_stream(parts: Iterable[Part], call: Call, most: int, limit: str) -> Iterator[Part]:
    count = 0
    for part in parts:
        count += len(part)
        if count > most:
            raise LimitExceeded(limit)
        yield part
    # A cancelled stream can look like one that has ended.
    if not call.context.is_active():
        raise InvalidInput("the stream was broken off")


def _train(engine: Engine, part: pb.TrainingPart.ValueType, progress: Progress) -> TrainReport:
    if part == pb.TRAINING_PART_PEER or not isinstance(engine, NetworkTrainer):
        return engine.train(progress)
    if part == pb.TRAINING_PART_NETWORK:
        return engine.train_network(progress)
    try:
        network = engine.train_network(progress)
    finally:
        own = engine.train(progress)
    provenance = Provenance.combine([network.provenance, own.provenance])
    return TrainReport(network.figures | own.figures, provenance)


def _pack_lists(ranked: Rankings, index: ItemIndex) -> list[pb.RecommendResponse]:
    ids, titles, provenance = index.shown_ids, index.titles, pack_provenance(ranked.provenance)
    lists = []
    for row, (items, scores) in enumerate(
        zip(ranked.items.tolist(), ranked.scores.tolist(), strict=True)
    ):
        response = pb.RecommendResponse(provenance=provenance)
        add = response.recommendations.add
        for rank, item in enumerate(items):
            if item == NO_ITEM:
                break
            entry = add(item=ids[item], title=titles[item], score=scores[rank])
            for reason in () if ranked.reasons is None else ranked.reasons[row, rank].tolist():
                if reason != NO_ITEM:
                    entry.because.add(id=ids[reason], title=titles[reason])
        lists.append(response)
    return lists
