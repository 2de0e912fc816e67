"""The verbs that move many ratings or answers, split among a member's peers."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
from google.protobuf.message import Message

from trustveil.arrays.interactions import Interactions, Pairs, indexed
from trustveil.arrays.rows import Ints, Scale
from trustveil.client.results import Answers
from trustveil.client.routing import UserRouter, hashed_home
from trustveil.common.ids import require_text
from trustveil.common.interaction import Imported, Interaction
from trustveil.common.list_options import ListOptions
from trustveil.common.progress import Progress
from trustveil.errors import InvalidInput, Unavailable
from trustveil.formats.events import read_events
from trustveil.formats.options import ReadOptions
from trustveil.formats.pairs import FilePairs, read_pairs, refuse_swapped
from trustveil.formats.ratings import Ratings, read_ratings
from trustveil.recommend.provenance import Provenance
from trustveil.transport.channels import STREAM_SECONDS
from trustveil.transport.concurrency import fan_out, fan_out_to_any
from trustveil.wire.answers import pack_interactions, pack_pairs, unpack_pairs
from trustveil.wire.arrays import unpack
from trustveil.wire.peer_messages import pack_options, unpack_imported, unpack_provenance
from trustveil.wire.v1 import peer_pb2 as pb
from trustveil.wire.v1.sharing_pb2 import DisclosedResponse

File: TypeAlias = str | PathLike[str]
PairSource: TypeAlias = File | Pairs | Iterable[tuple[str, str]]
RatingSource: TypeAlias = File | Ratings | Iterable[tuple[str, str, float]]
EventSource: TypeAlias = File | Interactions | Iterable[Interaction | tuple[Any, ...]]
Packed = TypeVar("Packed", bound=Message)
_MESSAGE_BYTES, _ROW_BYTES_IN_AN_IMPORT = 12 * 2**20, 8 * 2**20
_PAIRS_IN_A_PREDICTION = 250_000
_IDS_SAMPLED = 2000
_RANKING_TYPES: dict[str, pa.DataType] = {
    "user": pa.string(),
    "rank": pa.int32(),
    "item": pa.string(),
    "score": pa.float32(),
    "title": pa.string(),
}
_RANKING = pa.schema(_RANKING_TYPES)


def import_ratings(
    router: UserRouter,
    source: RatingSource,
    options: ReadOptions,
    peer: str | None,
    progress: Progress,
) -> Imported:
    scale = Scale(*router.locate([]).scale)
    if isinstance(source, str | PathLike):
        source = read_ratings(Path(source), options, scale)
    if isinstance(source, Ratings):
        read = _checked_summary(router, source)
        batch = Interactions.of(source, ratings=source.values, times=source.times)
    else:
        rows, read = list(source), ""
        try:
            values = np.array([row[2] for row in rows], np.float32)
        except (LookupError, TypeError, ValueError, OverflowError):
            raise InvalidInput("each rating is a tuple of user, item and a number") from None
        batch = Interactions.of(_as_pairs(rows), ratings=values)
    # A rating that is not a number would pass for an event.
    scale.check(batch.column("ratings"))
    return replace(_import(router, batch, scale, peer, progress), read=read)


def import_events(
    router: UserRouter,
    source: EventSource,
    options: ReadOptions,
    peer: str | None,
    progress: Progress,
) -> Imported:
    scale = Scale(*router.locate([]).scale)
    if isinstance(source, str | PathLike):
        source = read_events(Path(source), options)
    elif not isinstance(source, Interactions):
        source = Interactions.from_records(map(_as_event, source))
    router.require_upgraded()
    read = _checked_summary(router, source)
    return replace(_import(router, source, scale, peer, progress), read=read)


def _import(
    router: UserRouter, batch: Interactions, scale: Scale, peer: str | None, progress: Progress
) -> Imported:
    # Checked here as well as by each peer, so that no peer stores what another would refuse.
    batch.check(scale)
    shares = _by_peer(batch, router.place(batch.users, peer))
    tally = _ProgressSum(progress, "Importing", len(batch))
    # Each message lists its items afresh, so the fewer messages the better.
    most = _ROW_BYTES_IN_AN_IMPORT // (8 + sum(c.itemsize for c in batch.given_columns().values()))

    def requests(peer: str) -> Iterator[pb.ImportRequest]:
        for rows, message in _messages(shares[peer], partial(pack_interactions, batch), most):
            yield message
            tally.add(len(rows))

    stored, missing = fan_out(shares, lambda peer: router.stub(peer).Import(requests(peer)))
    if missing:
        raise Unavailable(
            f"{', '.join(missing)} stopped answering, so its users may be missing; importing the "
            "same file again does no harm",
            "start-services",
        )
    return unpack_imported(*stored.values())


def _checked_summary(router: UserRouter, rows: Pairs) -> str:
    """What was read from a file, unless its users turn out to be the items that the peers know."""
    if not isinstance(rows, FilePairs) or rows.summary is None:
        return ""
    users, items = (ids[:: len(ids) // _IDS_SAMPLED + 1] for ids in (rows.users, rows.items))
    request = pb.LocateRequest(items=users + items)
    known = router.ask_any("", None, lambda stub: stub.Locate(request).item_known)
    sample = FilePairs(users, items, rows.user_index, rows.item_index, summary=rows.summary)
    refuse_swapped(sample, list(compress(request.items, known)))
    return str(rows.summary)


def predict(
    router: UserRouter, source: PairSource, options: ReadOptions, engine: str, progress: Progress
) -> Answers:
    pairs: Pairs
    if isinstance(source, str | PathLike):
        pairs = read_pairs(Path(source), options)
    else:
        pairs = source if isinstance(source, Pairs) else _as_pairs(list(source))
    read, found = _checked_summary(router, pairs), router.locate(pairs.users)
    asked = zip(pairs.users, found.homes, strict=True)
    shares = _by_peer(pairs, [home or hashed_home(found.present, user) for user, home in asked])
    values = np.full(len(pairs), Scale(*found.scale).middle, np.float32)
    support = np.zeros(len(pairs), np.int32)
    tally = _ProgressSum(progress, "Predicting", len(pairs))
    provenances = [Provenance(tuple(found.missing))]

    def packed(rows: Ints) -> pb.Pairs:
        return pack_pairs(pairs.users, pairs.items, pairs.user_index[rows], pairs.item_index[rows])

    def ask(peer: str) -> None:
        for cells, message in _messages(shares[peer], packed, _PAIRS_IN_A_PREDICTION):
            request = pb.PredictRequest(pairs=message, engine=engine)
            answer = router.stub(peer).Predict(request, timeout=STREAM_SECONDS)
            values[cells] = unpack(answer.predictions, np.float32, cells.shape)
            support[cells] = unpack(answer.support, np.int32, cells.shape)
            provenances.append(unpack_provenance(answer.provenance))
            tally.add(len(cells))

    _, missing = fan_out(shares, ask)
    columns = {
        "user": _texts(pairs.users, pairs.user_index),
        "item": _texts(pairs.items, pairs.item_index),
        "prediction": pa.array(values),
        "support": pa.array(support),
    }
    provenance = Provenance.combine([*provenances, Provenance(tuple(missing))])
    return Answers(pa.table(columns), provenance, read)


def recommend_all(router: UserRouter, options: ListOptions, progress: Progress) -> Answers:
    if options.reasons:
        raise InvalidInput("reasons are given for one list at a time, not for every user's")
    if options.is_narrowed:
        router.require_upgraded()
    one = pack_options(options)
    request = pb.RecommendAllRequest(
        count=one.count, engine=one.engine, filter=one.filter, offset=one.offset
    )
    tally = _ProgressSum(progress, "Recommending", 0)
    provenances = []

    def ask(peer: str) -> list[pa.Table]:
        blocks: list[pa.Table] = []
        for block in router.stub(peer).RecommendAll(request):
            users, items, user_index, item_index = unpack_pairs(block.pairs)
            tally.add(len(users), more=0 if blocks else block.total_users)
            columns = [
                _texts(users, user_index),
                pa.array(unpack(block.ranks, np.int32, user_index.shape)),
                _texts(items, item_index),
                pa.array(unpack(block.scores, np.float32, user_index.shape)),
                _texts(list(block.titles), item_index),
            ]
            blocks.append(pa.Table.from_arrays(columns, schema=_RANKING))
            provenances.append(unpack_provenance(block.provenance))
        return blocks

    answers, missing = fan_out_to_any(router.peers, ask)
    blocks = [_RANKING.empty_table(), *(block for found in answers.values() for block in found)]
    table = pa.concat_tables(blocks).sort_by([("user", "ascending"), ("rank", "ascending")])
    return Answers(table, Provenance.combine([*provenances, Provenance(tuple(missing))]))


def disclosed_cells(blocks: Iterable[DisclosedResponse]) -> pa.Table:
    def table(block: DisclosedResponse) -> pa.Table:
        users, items, user_index, item_index = unpack_pairs(block.pairs)
        return pa.table(
            {
                "user": _texts(users, user_index),
                "item": _texts(items, item_index),
                "value": pa.array(unpack(block.values, np.float32, user_index.shape)),
                "title": _texts(list(block.titles), item_index),
            }
        )

    return pa.concat_tables(map(table, blocks))


class _ProgressSum:
    """One progress bar for several threads."""

    def __init__(self, progress: Progress, stage: str, total: int) -> None:
        self._progress, self._stage, self._done, self._total = progress, stage, 0, total
        self._lock = threading.Lock()
        self.add(0)

    def add(self, done: int, more: int = 0) -> None:
        with self._lock:
            self._done += done
            self._total += more
            self._progress(self._stage, self._done, self._total)


def _as_pairs(rows: Sequence[Sequence[Any]]) -> Pairs:
    try:
        (users, user_index), (items, item_index) = (
            indexed(row[at] for row in rows) for at in (0, 1)
        )
    except (LookupError, TypeError):
        raise InvalidInput("each pair is a tuple of user and item") from None
    require_text(*users, *items)
    return Pairs(users, items, user_index, item_index)


def _as_event(row: Interaction | tuple[Any, ...]) -> Interaction:
    if isinstance(row, Interaction):
        return row
    if not isinstance(row, tuple | list) or not 2 <= len(row) <= 5:
        raise InvalidInput("each event is a tuple of user, item and, optionally, kind, count, time")
    return Interaction(row[0], row[1], None, *row[2:])


def _texts(ids: list[str], index: Ints) -> pa.StringArray:
    return pa.array(ids, pa.string()).take(index)


def _by_peer(pairs: Pairs, homes: list[str]) -> dict[str, Ints]:
    """The positions of each peer's pairs: a user's together, and otherwise in their order."""
    order = np.argsort(pairs.user_index, kind="stable")
    peers, peer_of_user = np.unique(homes, return_inverse=True)
    peer_of_pair = peer_of_user[pairs.user_index[order]]
    return {str(peer): order[peer_of_pair == at] for at, peer in enumerate(peers)}


def _messages(
    rows: Ints, pack: Callable[[Ints], Packed], most: int
) -> Iterator[tuple[Ints, Packed]]:
    """Parts of at most so many rows, and smaller ones where long ids would overfill a message."""
    for part in np.array_split(rows, max(math.ceil(len(rows) / most), 1)):
        message = pack(part)
        if message.ByteSize() <= _MESSAGE_BYTES or len(part) == 1:
            yield part, message
        else:
            yield from _messages(part, pack, math.ceil(len(part) / 2))
