"""The trainer's side of the rounds: through the super-peers to a total, or to a clear failure."""

import hashlib
import time
from collections import defaultdict
from functools import partial

import numpy as np

from trustveil.arrays.rows import Floats
from trustveil.common.progress import Progress
from trustveil.errors import Conflict, Unavailable
from trustveil.network.roster import Role, elect
from trustveil.peer.engines.model.contributor import Contributor
from trustveil.peer.engines.model.journal import TrainingJournal
from trustveil.peer.engines.model.messages import keys_of, pack_query
from trustveil.privacy import masking
from trustveil.recommend.model.queries import ItemQuery
from trustveil.recommend.model.training import MOST_ROUNDS
from trustveil.runtime.node import Node
from trustveil.transport.concurrency import fan_out, in_background
from trustveil.transport.failover import Failover
from trustveil.wire.sums import PROTOCOL, parts_of, unpack_share
from trustveil.wire.v1 import model_pb2 as pb
from trustveil.wire.v1.model_pb2_grpc import SumServiceStub

_PATIENCE_SECONDS = 10.0
_PAUSE_SECONDS = 0.25


class Rounds:
    """The rounds of one training, whose participants never change.

    A round that lacks a share is asked again byte for byte, which costs nothing. It is never
    finished without that share: the two totals together would expose the missing peer's sum.
    The trainer adds its own share last and by itself, so no super-peer can read a total.
    """

    def __init__(
        self,
        node: Node,
        contributor: Contributor,
        journal: TrainingJournal,
        terms: pb.TrainingTerms,
        progress: Progress,
    ) -> None:
        self.silent_superpeers: set[str] = set()
        self._node = node
        self._contributor = contributor
        self._journal = journal
        self._terms = terms
        self._progress = progress
        self._failover = Failover()
        self._knows_parts: set[str] = set()
        self._outdated: set[str] = set()
        self._done = 0
        self._previous_total = b""

    def run(self, query: ItemQuery, mu_squared: float) -> tuple[Floats, float]:
        """The model's next round. One that an interrupted run finished is read from the journal."""
        self._progress("masked sums", self._done, MOST_ROUNDS)
        total = self._journal.total(self._done)
        if total is None:
            asked = pb.Round(mu_squared=mu_squared, query=pack_query(query))
            total = self._total(self._journalled(asked), query.size, np.float64)
            self._journal.add_total(self._done, total)
        if len(total) != query.size:
            raise Conflict("the interrupted training no longer fits its totals", "abandon-training")
        self._previous_total = hashlib.sha256(total.tobytes()).digest()
        self._done += 1
        return total, masking.total_deviation(mu_squared, len(self._terms.participants))

    def count_pairs(self, size: int) -> Floats:
        self._progress("pair counts", 0, 1)
        return self._total(
            self._journalled(pb.Round(mu_squared=self._terms.mu_squared)), size, np.float32
        )

    def _journalled(self, asked: pb.Round) -> bytes:
        """The bytes that this round was first sent with, if it was, since any others cost anew."""
        if not (content := self._journal.round(self._done)):
            asked.MergeFrom(pb.Round(training=self._terms, previous_total=self._previous_total))
            self._journal.add_round(self._done, content := asked.SerializeToString())
        return content

    def _total(self, content: bytes, size: int, dtype: type[np.floating]) -> Floats:
        node, digest = self._node, hashlib.sha256(content).digest()
        seals = {
            name: masking.seal(node.agreement_key, key, digest, node.name, name)
            for name, key in keys_of(self._terms).items()
        }
        own_seal, groups = seals.pop(node.name), defaultdict[str, dict[str, bytes]](dict)
        for name, seal in seals.items():
            groups[node.roster.member(name).group or ""][name] = seal
        total = np.empty(size, dtype)
        for part, cells in enumerate(parts_of(size)):
            own = in_background(partial(self._contributor.share, content, own_seal, part))
            asked = pb.SumRequest(round=content, size=cells.stop - cells.start, part=part)
            sums, _ = fan_out(groups, partial(self._group_sum, asked, groups), absent=())
            if len(own.result()) != asked.size + masking.CHECK_WORDS:
                raise Conflict("the interrupted round no longer fits its query", "abandon-training")
            total[cells] = masking.unmasked(sum(sums.values(), own.result()))
        return total

    def _group_sum(
        self, asked: pb.SumRequest, groups: dict[str, dict[str, bytes]], group: str
    ) -> masking.MaskedShare:
        request, superpeers = pb.SumRequest(seals=groups[group]), self._superpeers(group)
        request.MergeFrom(asked)
        give_up = None
        while True:
            ask = partial(self._ask, request)
            answer, silent = self._failover.first_answer(superpeers, ask, Unavailable)
            self.silent_superpeers.update(set(silent) - self._outdated)
            if answer is not None and not answer.missing:
                return unpack_share(answer.total, request.size)
            give_up = give_up or time.monotonic() + _PATIENCE_SECONDS
            if time.monotonic() > give_up:
                break
            time.sleep(_PAUSE_SECONDS)
        dropped = set(answer.missing) & set(request.seals) if answer else set()
        cause = (
            f"{', '.join(sorted(dropped or superpeers))} did not answer in round {self._done + 1}"
        )
        if self._outdated and not dropped:
            outdated = ", ".join(sorted(self._outdated))
            cause = f"{outdated} must be upgraded from Trustveil 0.1.0 to add up pair counts"
        raise Unavailable(
            f"{cause}, so the training was interrupted; it can resume at no further cost",
            "resume-training",
        )

    def _ask(self, request: pb.SumRequest, superpeer: str) -> pb.SumResponse:
        """A super-peer on 0.1.0 can add up the first part of a sum, and no other."""
        if request.part and superpeer not in self._knows_parts:
            probe = self._node.channels.stub(superpeer, SumServiceStub).Sum(pb.SumRequest())
            if probe.protocol < PROTOCOL:
                self._outdated.add(superpeer)
                raise Unavailable(f"{superpeer} runs Trustveil 0.1.0")
            self._knows_parts.add(superpeer)
        return self._node.channels.stub(superpeer, SumServiceStub).Sum(request)

    def _superpeers(self, group: str) -> list[str]:
        """The group's own first. Any other can stand in, as none is trusted with anything."""
        roster = self._node.roster
        names = elect([m.name for m in roster.members(Role.SUPERPEER)], self._terms.id.hex())
        return sorted(names, key=lambda name: roster.member(name).group != group)
