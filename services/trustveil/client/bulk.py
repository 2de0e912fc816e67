"""The verbs that move many ratings or answers, split among a member's peers."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from trustveil.arrays.rows import Ints
from trustveil.client.results import Answers, Imported
from trustveil.client.routing import UserRouter, hashed_home
from trustveil.common.progress import Progress
from trustveil.common.validation import IDS_ARE_TEXT, check_ids
from trustveil.errors import InvalidInput, Unavailable
from trustveil.formats.options import ReadOptions
from trustveil.formats.ratings import Pairs, Ratings, read_pairs, read_ratings
from trustveil.recommend.answers import Provenance
from trustveil.transport.channels import STREAM_SECONDS
from trustveil.transport.concurrency import fan_out, fan_out_to_any
from trustveil.wire.answers import pack_pairs, unpack_pairs, unpack_provenance
from trustveil.wire.arrays import pack, unpack
from trustveil.wire.v1 import peer_pb2 as pb
from trustveil.wire.v1.sharing_pb2 import DisclosedResponse

PairSource: TypeAlias = str | PathLike[str] | Pairs | Iterable[tuple[str, str]]
RatingSource: TypeAlias = str | PathLike[str] | Ratings | Iterable[tuple[str, str, float]]
_MESSAGE_BYTES = 8 * 2**20
_RANKING_TYPES: dict[str, pa.DataType] = {
    "user": pa.string(),
    "rank": pa.int32(),
    "item": pa.string(),
    "score": pa.float32(),
    "title": pa.string(),
}
_RANKING = pa.schema(_RANKING_TYPES)


def import_ratings(
    homes: UserRouter,
    source: RatingSource,
    options: ReadOptions,
    peer: str | None,
    progress: Progress,
) -> Imported:
    scale = homes.locate([]).scale
    if isinstance(source, str | PathLike):
        ratings = read_ratings(Path(source), options, scale)
    elif isinstance(source, Ratings):
        ratings = source
    else:
        rows = list(source)
        try:
            values = np.array([row[2] for row in rows], np.float32)
        except (LookupError, TypeError, ValueError):
            raise InvalidInput("each rating is a tuple of user, item and a number") from None
        ratings = Ratings(**vars(_as_pairs(rows)), values=values, scale=scale)
    # Checked here as well as by each peer, so that no peer stores what another would refuse.
    scale.check(ratings.values)
    check_ids("user", ratings.users)
    check_ids("item", ratings.items)
    shares = _by_peer(ratings, homes.place(ratings.users, peer))
    tally = _Tally(progress, "Importing", len(ratings))

    def requests(peer: str) -> Iterator[pb.ImportRequest]:
        for cells, pairs in _messages(ratings, shares[peer]):
            yield pb.ImportRequest(pairs=pairs, ratings=pack(ratings.values[cells], np.float32))
            tally.add(len(cells))

    stored, missing = fan_out(shares, lambda peer: homes.stub(peer).Import(requests(peer)))
    if missing:
        raise Unavailable(
            f"{', '.join(missing)} stopped answering, so its users may be missing; run "
            "`trustveil up` and import the same file again, which does no harm"
        )
    return Imported(
        sum(answer.ratings for answer in stored.values()),
        sum(answer.users for answer in stored.values()),
        sum(answer.unlisted for answer in stored.values()),
    )


def predict(
    homes: UserRouter, source: PairSource, options: ReadOptions, engine: str, progress: Progress
) -> Answers:
    if isinstance(source, str | PathLike):
        pairs = read_pairs(Path(source), options)
    else:
        pairs = source if isinstance(source, Pairs) else _as_pairs(list(source))
    found = homes.locate(pairs.users)
    asked = zip(pairs.users, found.homes, strict=True)
    shares = _by_peer(pairs, [home or hashed_home(found.present, user) for user, home in asked])
    values = np.full(len(pairs), found.scale.middle, np.float32)
    support = np.zeros(len(pairs), np.int32)
    tally = _Tally(progress, "Predicting", len(pairs))
    provenances = [Provenance(tuple(found.missing))]

    def ask(peer: str) -> None:
        for cells, message in _messages(pairs, shares[peer]):
            request = pb.PredictRequest(pairs=message, engine=engine)
            answer = homes.stub(peer).Predict(request, timeout=STREAM_SECONDS)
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
    return Answers(pa.table(columns), Provenance.combine([*provenances, Provenance((*missing,))]))


def recommend_all(homes: UserRouter, count: int, engine: str, progress: Progress) -> Answers:
    request = pb.RecommendAllRequest(count=count, engine=engine)
    tally = _Tally(progress, "Recommending", 0)
    provenances = []

    def ask(peer: str) -> list[pa.Table]:
        blocks: list[pa.Table] = []
        for block in homes.stub(peer).RecommendAll(request):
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

    answers, missing = fan_out_to_any(homes.peers, ask)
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


class _Tally:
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


def _as_pairs(rows: Sequence[Sequence[object]]) -> Pairs:
    try:
        users, items = (
            pa.array([row[at] for row in rows], pa.string()).dictionary_encode() for at in (0, 1)
        )
        return Pairs(
            [str(user) for user in users.dictionary.to_pylist()],
            [str(item) for item in items.dictionary.to_pylist()],
            users.indices.to_numpy(),
            items.indices.to_numpy(),
        )
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        raise InvalidInput(IDS_ARE_TEXT) from None
    except (LookupError, TypeError):
        raise InvalidInput("each pair is a tuple of user and item") from None


def _texts(ids: list[str], index: Ints) -> pa.StringArray:
    return pa.array(ids, pa.string()).take(index)


def _by_peer(pairs: Pairs, homes: list[str]) -> dict[str, Ints]:
    """The positions of each peer's pairs: a user's together, and otherwise in their order."""
    order = np.argsort(pairs.user_index, kind="stable")
    peers, peer_of_user = np.unique(homes, return_inverse=True)
    peer_of_pair = peer_of_user[pairs.user_index[order]]
    return {str(peer): order[peer_of_pair == at] for at, peer in enumerate(peers)}


def _messages(pairs: Pairs, cells: Ints) -> Iterator[tuple[Ints, pb.Pairs]]:
    """Halve the pairs until each part fits a message; how many fit depends on the ids."""
    if len(cells) * 12 <= _MESSAGE_BYTES:
        index = pairs.user_index[cells], pairs.item_index[cells]
        message = pack_pairs(pairs.users, pairs.items, *index)
        if message.ByteSize() <= _MESSAGE_BYTES or len(cells) == 1:
            yield cells, message
            return
    for half in np.array_split(cells, 2):
        yield from _messages(pairs, half)
