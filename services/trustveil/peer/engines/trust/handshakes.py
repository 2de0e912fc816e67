"""The handshake as messages. Both peers run the same code, whichever of them made the call.

The peer whose name sorts first holds a lock for the pair and speaks first. If both call at once,
the second handshake therefore waits, finds nothing changed, and ends: each pair is compared once.
Each side says what it lacks, so it does no harm if only one of them stored the last result.
"""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from trustveil.arrays.rows import Bools, Rows
from trustveil.arrays.sparse import resized
from trustveil.errors import InvalidInput, Unavailable
from trustveil.peer.engines.base import Peer
from trustveil.peer.engines.rows.published import PublishedRows
from trustveil.peer.engines.trust.store import TrustListStore
from trustveil.recommend.rows import handshake
from trustveil.recommend.rows.handshake import RowSummary, TrustAccumulator
from trustveil.recommend.rows.similarity import Differences
from trustveil.recommend.rows.trust_lists import HandshakeResult, RowVersions
from trustveil.transport.channels import STREAM_SECONDS
from trustveil.wire import evidence, streams
from trustveil.wire.arrays import ascending, bounded, pack, unpack, unpack_indices
from trustveil.wire.v1 import trust_pb2 as pb
from trustveil.wire.v1.trust_pb2 import HandshakeStep as Step
from trustveil.wire.v1.trust_pb2_grpc import TrustServiceStub


class Handshakes:
    def __init__(self, peer: Peer, published_rows: PublishedRows, store: TrustListStore) -> None:
        self._peer = peer
        self._published = published_rows
        self._store = store
        self._name = peer.node.name
        self._settings = peer.settings.trust
        self._locks: dict[str, threading.Lock] = {}
        self._compared: list[tuple[int, float]] = []

    def take_figures(self) -> tuple[int, float]:
        """The pairs compared since the last time, whoever called, and their mean trust."""
        compared, self._compared = self._compared, []
        pairs = sum(pairs for pairs, _ in compared)
        return pairs, sum(total for _, total in compared) / max(pairs, 1)

    def shake(self, other: str) -> None:
        """Bring the lists for one peer, which may be this one, up to date."""
        if other == self._name:
            self._at_home()
        else:
            self._call(other)

    def exchange(self, other: str, incoming: Iterator[Step]) -> Iterator[Step]:
        """This peer's messages, each produced once those that it depends on have come in."""
        if other == self._name:
            raise InvalidInput("a peer does not shake hands with itself")
        self._published.level_for(other)
        first = self._name < other
        with self._turn(other):
            opening = None if first else _expect(incoming, "outline")
            terms, rows, own, earlier = self._prepare(other)
            yield Step(outline=_pack_summary(own, rows.item_count))
            message = (opening or _expect(incoming, "outline")).outline
            their = _unpack_summary(message)
            handshake.require_within_limit(len(own.versions) + len(their.versions), self._settings)

            own_redo, their_redo = (earlier or self._nothing).outdated(own.versions, their.versions)
            flags = pb.RowsToRedo(own=pack(own_redo, np.uint8), theirs=pack(their_redo, np.uint8))
            yield Step(redo=flags)
            flags = _expect(incoming, "redo").redo
            own_redo = own_redo | (unpack(flags.theirs, np.uint8, own_redo.shape) > 0)
            their_redo = their_redo | (unpack(flags.own, np.uint8, their_redo.shape) > 0)

            accumulator = TrustAccumulator(
                earlier or self._nothing, own, their, (own_redo, their_redo)
            )
            if own_redo.any() or their_redo.any():
                rows = resized(rows, min(rows.item_count, message.item_count))
                yield from _compare(rows, accumulator, (own_redo, their_redo), first, incoming)
            self._keep(other, accumulator, earlier, terms)
            yield Step(done=True)
            _expect(incoming, "done")

    def _at_home(self) -> None:
        with self._turn(self._name):
            terms, rows, summary, earlier = self._prepare(self._name)
            accumulator = handshake.compare_at_home(rows, summary, earlier or self._nothing)
            self._keep(self._name, accumulator, earlier, terms)

    def _call(self, other: str) -> None:
        outgoing: queue.SimpleQueue[pb.HandshakeRequest | None] = queue.SimpleQueue()
        stub = self._peer.node.channels.stub(other, TrustServiceStub)
        self._published.level_for(other)
        responses = iter(stub.Handshake(iter(outgoing.get, None)))
        try:
            for step in self.exchange(other, (response.step for response in responses)):
                outgoing.put(pb.HandshakeRequest(step=step))
        finally:
            outgoing.put(None)
        streams.finish(responses)

    @property
    def _nothing(self) -> HandshakeResult:
        return HandshakeResult.none(self._settings)

    @contextmanager
    def _turn(self, other: str) -> Iterator[None]:
        lock = threading.Lock()
        if self._name <= other:
            lock = self._locks.setdefault(other, lock)
        if not lock.acquire(timeout=STREAM_SECONDS):
            raise Unavailable(f"an earlier handshake of {self._name} and {other} has not ended")
        try:
            yield
        finally:
            lock.release()

    def _prepare(self, other: str) -> tuple[str, Rows, RowSummary, HandshakeResult | None]:
        self._peer.publisher.publish()
        with self._peer.database.transaction():
            published = self._peer.publisher.published(self._published.public_level_for(other))
            terms, earlier = self._store.terms, self._store.read(other)
        return terms, published.rows, RowSummary.of(published.pseudonyms, published.rows), earlier

    def _keep(
        self, other: str, accumulator: TrustAccumulator, earlier: HandshakeResult | None, terms: str
    ) -> None:
        lists = accumulator.result
        if accumulator.pairs:
            self._compared.append((accumulator.pairs, accumulator.trust_sum))
        if accumulator.pairs or not (earlier and earlier.covers_same_rows(lists)):
            self._store.write(other, lists, terms)


def _compare(
    rows: Rows,
    accumulator: TrustAccumulator,
    redo: tuple[Bools, Bools],
    first: bool,
    incoming: Iterator[Step],
) -> Iterator[Step]:
    """Steps 2 to 5: swap halves, then swap and add sub-results tile by tile."""
    own_redo, their_redo = redo
    needed = rows.where((own_redo | their_redo.any())[rows.row_of_cell])
    for page in evidence.row_pages(handshake.half(needed, of_first=not first)):
        yield Step(half=page)
    pages = (step.half for step in incoming)
    theirs = evidence.read_rows(pages, len(their_redo), rows.item_count)
    own, theirs = (handshake.half(each, of_first=first) for each in (needed, theirs))
    for tile in (
        handshake.tiles(own, theirs, own_redo, their_redo)
        if first
        else handshake.tiles(theirs, own, their_redo, own_redo)
    ):
        mine = tile.sub_result
        yield Step(sub_result=pb.SubResult(sums=pack(mine.sums), counts=pack(mine.counts)))
        message, shape = _expect(incoming, "sub_result").sub_result, mine.sums.shape
        sums, counts = (unpack(each, np.float32, shape) for each in (message.sums, message.counts))
        whole = mine + Differences(
            bounded(sums, 0, 2 * evidence.LARGEST_CELL * rows.item_count),
            bounded(counts, 0, rows.item_count),
        )
        if first:
            accumulator.add(tile.first, tile.second, whole)
        else:
            accumulator.add(tile.second, tile.first, whole.transposed())


def _expect(incoming: Iterator[Step], kind: str) -> Step:
    step = streams.first_of(incoming)
    if step.WhichOneof("step") != kind:
        raise InvalidInput(f"the handshake's next step should be {kind}")
    return step


def _pack_summary(summary: RowSummary, item_count: int) -> pb.RowOutline:
    return pb.RowOutline(
        item_count=item_count,
        pseudonyms=pack(summary.versions.pseudonyms, np.uint64),
        stamps=pack(summary.versions.stamps, np.uint64),
        sizes=pack(summary.sizes, np.int32),
        maxima=pack(summary.maxima, np.float32),
    )


def _unpack_summary(message: pb.RowOutline) -> RowSummary:
    pseudonyms = ascending(unpack(message.pseudonyms, np.uint64))
    shape = pseudonyms.shape
    return RowSummary(
        RowVersions(pseudonyms, unpack(message.stamps, np.uint64, shape)),
        unpack_indices(message.sizes, message.item_count + 1, shape),
        bounded(unpack(message.maxima, np.float32, shape), 0, evidence.LARGEST_CELL),
    )
