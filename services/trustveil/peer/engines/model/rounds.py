"""The trainer's side of the rounds: through the super-peers to a total, or to a clear failure."""

import hashlib
import secrets
import time
from collections.abc import Sequence
from itertools import count

import numpy as np

from trustveil.arrays.rows import Floats
from trustveil.common.progress import Progress
from trustveil.errors import Unavailable
from trustveil.network.roster import Member, Role, elect
from trustveil.peer.engines.model.contributor import TRAINING_ID_BYTES
from trustveil.peer.engines.model.messages import pack_query
from trustveil.privacy import masking
from trustveil.recommend.model.queries import ItemQuery
from trustveil.recommend.model.training import MOST_ROUNDS as ROUNDS
from trustveil.runtime.node import Node
from trustveil.transport.concurrency import fan_out
from trustveil.wire.sums import unpack_share
from trustveil.wire.v1 import model_pb2 as pb
from trustveil.wire.v1.model_pb2_grpc import SumServiceStub

_PATIENCE_SECONDS = 10.0
_PAUSE_SECONDS = 0.25


class Rounds:
    """The rounds of one training, whose participants never change.

    A round that lacks a share is asked again byte for byte, which costs nothing. It is never
    finished without that share: the two totals together would expose the missing node's sum.
    """

    def __init__(self, node: Node, participants: Sequence[Member], progress: Progress) -> None:
        self.training = secrets.token_bytes(TRAINING_ID_BYTES)
        self.silent_superpeers: set[str] = set()
        self._node = node
        self._participants = participants
        self._progress = progress
        self._done = 0
        self._previous_total = b""

    def ask(self, query: ItemQuery, cost: float) -> tuple[Floats, float]:
        self._progress("masked sums", self._done, ROUNDS)
        node = self._node
        keys = {peer.name: bytes.fromhex(peer.agreement_key) for peer in self._participants}
        content = pb.Round(
            training=self.training,
            trainer=node.name,
            participants=[pb.Participant(name=n, agreement_key=keys[n]) for n in sorted(keys)],
            cost=cost,
            query=pack_query(query),
            previous_total=self._previous_total,
        ).SerializeToString()
        digest = hashlib.sha256(content).digest()
        requests: dict[str, pb.SumRequest] = {}
        for peer in self._participants:
            group = peer.group or ""
            if group not in requests:
                requests[group] = pb.SumRequest(round=content, size=query.size)
            requests[group].seals[peer.name] = masking.seal(
                node.agreement_key, keys[peer.name], digest, node.name, peer.name
            )
        sums, _ = fan_out(requests, lambda group: self._sum(group, requests[group]), absent=())
        total = masking.unmasked(np.sum(list(sums.values()), axis=0))
        self._previous_total = hashlib.sha256(total.tobytes()).digest()
        self._done += 1
        return total, masking.total_deviation(cost, len(keys))

    def _sum(self, group: str, request: pb.SumRequest) -> masking.Share:
        superpeers, dropped = self._superpeers(group), set[str]()
        give_up = None
        for attempt in count():
            name = superpeers[attempt % len(superpeers)]
            try:
                answer = self._node.channels.stub(name, SumServiceStub).Sum(request)
                if not answer.missing:
                    return unpack_share(answer.total, request.size)
                dropped = set(answer.missing) & set(request.seals)
            except Unavailable:
                self.silent_superpeers.add(name)
            give_up = give_up or time.monotonic() + _PATIENCE_SECONDS
            if dropped or attempt + 1 >= len(superpeers):
                if time.monotonic() > give_up:
                    break
                time.sleep(_PAUSE_SECONDS)
        raise Unavailable(
            f"{', '.join(sorted(dropped or superpeers))} did not answer in round {self._done + 1} "
            f"of {ROUNDS}, so the training was abandoned and the model is as it was. Users are "
            "charged only for the rounds that were sent. Run `trustveil up` if you can, and train "
            "again: a peer that is down from the start is left out"
        )

    def _superpeers(self, group: str) -> list[str]:
        """The group's own first. Any other can stand in, as none is trusted with anything."""
        roster = self._node.roster
        names = elect([m.name for m in roster.members(Role.SUPERPEER)], self.training.hex())
        return sorted(
            names, key=lambda n: (n in self.silent_superpeers, roster.member(n).group != group)
        )
