"""Other peers' trust lists and TopTrustees, for settings that look beyond a user's own list.

They are held in memory only. Each request asks whether they have changed, so they follow other
peers' handshakes and retractions without any peer having to wait for another's training.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from trustveil.arrays.lookup import positions
from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.errors import InvalidInput
from trustveil.peer.engines.base import Peer
from trustveil.peer.engines.rows.published import PublishedRows
from trustveil.peer.engines.trust.graph import TrustGraph
from trustveil.recommend.rows import propagation
from trustveil.recommend.rows.propagation import TopTrustees
from trustveil.recommend.rows.shortlist import Shortlist
from trustveil.recommend.rows.trust import MOST_TRUSTEES
from trustveil.transport.fan_out import FanOut
from trustveil.wire import evidence
from trustveil.wire.arrays import ascending, bounded, pack, unpack, unpack_rows
from trustveil.wire.v1 import trust_pb2 as pb
from trustveil.wire.v1.trust_pb2_grpc import TrustServiceStub


@dataclass(frozen=True)
class Paths:
    lists: Shortlist
    """Everyone's trust list, in the graph's numbering."""
    top: TopTrustees | None


@dataclass(frozen=True)
class _Lists:
    edition: str
    lists: Shortlist


@dataclass(frozen=True)
class _Known:
    graph: TrustGraph
    item_count: int
    by_peer: dict[str, _Lists]
    paths: Paths


def top_raters(
    published_rows: PublishedRows, asker: str, request: pb.NameTopTrusteesRequest
) -> Rows:
    """Items x the users named in the request: this peer's part of the TopTrustee lists."""
    users = ascending(unpack(request.users, np.uint64))
    standings = unpack(request.standings, np.float64, users.shape)
    published, matrix = published_rows.at(
        published_rows.public_level_for(asker), request.item_count
    )
    found = positions(published.pseudonyms, users)
    known = np.flatnonzero(found >= 0)
    raters = propagation.raters_of(matrix.rows.take(found[known]))
    best = propagation.best_raters(raters, standings[known], request.count)
    return Rows.from_sizes(best.sizes, known[best.items], best.values, len(users))


class PathFinder:
    def __init__(self, peer: Peer, published_rows: PublishedRows) -> None:
        self._node = peer.node
        self._published = published_rows
        self._settings = peer.settings.trust
        self._known: _Known | None = None

    def current(self, graph: TrustGraph, item_count: int) -> Paths:
        known = self._known
        if known and (known.graph, known.item_count) != (graph, item_count):
            known = None
        held = known.by_peer if known else {}
        others = (name for name in graph.spans if name != self._node.name)
        by_peer = FanOut.of(others, lambda n: self._lists_of(n, graph, held.get(n))).answers
        if known and _editions(by_peer) == _editions(held):
            return known.paths
        lists = Shortlist.empty(len(graph.pseudonyms), self._settings.trustees)
        parts = {self._node.name: graph.trustees} | {
            name: got.lists for name, got in by_peer.items()
        }
        for name, part in parts.items():
            places = graph.spans[name], slice(part.users.shape[1])
            lists.users[places], lists.weights[places] = part.users, part.weights
        if not self._settings.t:
            paths, complete = Paths(lists, None), True
        else:
            top, complete = self._top_trustees(graph, lists, list(parts), item_count)
            paths = Paths(lists, top)
        self._known = _Known(graph, item_count, by_peer, paths) if complete else None
        return paths

    def _lists_of(self, name: str, graph: TrustGraph, held: _Lists | None) -> _Lists:
        request = pb.ShareListsRequest(edition=held.edition if held else "")
        stub = self._node.channels.stub(name, TrustServiceStub)
        met = graph.pseudonyms[graph.spans[name]]
        found = None
        for page in stub.ShareLists(request, timeout=evidence.ANSWER_SECONDS):
            if found is None:
                found = _Lists(page.edition, Shortlist.empty(len(met), self._settings.trustees))
            trusters = positions(met, unpack(page.trusters, np.uint64))
            trustees = unpack(page.trustees, np.uint64, (len(trusters), None))
            bounded(np.array(trustees.shape[1]), 0, MOST_TRUSTEES)
            trusts = bounded(unpack(page.trust, np.float32, trustees.shape), 0, 1)
            numbers = graph.numbers(trustees)
            lists = Shortlist(np.maximum(numbers, 0), trusts * (numbers >= 0))
            lists = lists.take(np.flatnonzero(trusters >= 0)).best(self._settings.trustees)
            places = trusters[trusters >= 0], slice(lists.users.shape[1])
            found.lists.users[places], found.lists.weights[places] = lists.users, lists.weights
        return found or held or _Lists("", Shortlist.empty(len(met)))

    def _top_trustees(
        self, graph: TrustGraph, lists: Shortlist, peers: list[str], item_count: int
    ) -> tuple[TopTrustees, bool]:
        """The network's TopTrustee lists, and whether every peer gave its part."""
        indices = propagation.t_index(lists, self._settings.t)
        standings = propagation.standings(lists, indices)
        outcome = FanOut.of(peers, partial(self._raters_on, graph, standings, item_count))
        cells = [np.zeros((2, 0), np.int64)]
        for name, raters in outcome.answers.items():
            cells.append(np.stack((raters.row_of_cell, raters.items + graph.spans[name].start)))
        items, users = np.hstack(cells)
        raters = Rows.from_cells(items, users, np.ones(len(users)), item_count, len(lists))
        best = propagation.best_raters(raters, standings, self._settings.top_trustees)
        return TopTrustees(best, indices / self._settings.t), not outcome.missing

    def _raters_on(self, graph: TrustGraph, standings: Floats, item_count: int, name: str) -> Rows:
        users: Ints = graph.pseudonyms[graph.spans[name]]
        request = pb.NameTopTrusteesRequest(
            item_count=item_count,
            count=self._settings.top_trustees,
            users=pack(users, np.uint64),
            standings=pack(standings[graph.spans[name]], np.float64),
        )
        if name == self._node.name:
            return top_raters(self._published, name, request)
        response = self._node.channels.stub(name, TrustServiceStub).NameTopTrustees(request)
        raters = unpack_rows(response.raters, len(users))
        if len(raters) != item_count:
            raise InvalidInput("TopTrustee lists need one row for each item")
        return raters


def _editions(by_peer: dict[str, _Lists]) -> dict[str, str]:
    return {name: lists.edition for name, lists in by_peer.items()}
