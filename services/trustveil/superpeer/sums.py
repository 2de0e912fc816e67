"""Adds up peers' masked shares. Neither a share nor their sum tells a super-peer anything."""

import threading

import numpy as np

from trustveil.errors import InvalidInput, LimitExceeded
from trustveil.network.roster import Role
from trustveil.privacy.masking import CHECK_WORDS
from trustveil.runtime.node import Node
from trustveil.runtime.server import Call, Server, allow
from trustveil.transport.concurrency import fan_out
from trustveil.transport.gossip import sync_with
from trustveil.wire.arrays import pack
from trustveil.wire.sums import PART_SIZE, PROTOCOL, require_trainer, unpack_share
from trustveil.wire.v1 import model_pb2 as pb
from trustveil.wire.v1.model_pb2_grpc import ModelServiceStub


def mount(node: Node, server: Server) -> None:
    server.add(pb.DESCRIPTOR.services_by_name["SumService"], SumServicer(node))


class SumServicer:
    def __init__(self, node: Node) -> None:
        self._node = node

    @allow(Role.PEER)
    def Sum(self, request: pb.SumRequest, call: Call) -> pb.SumResponse:
        node = self._node
        require_trainer(node.roster, call.caller.name)
        if request.size > PART_SIZE:
            raise LimitExceeded(f"a part of a sum holds at most {PART_SIZE:,} numbers")
        if not self._are_peers(request):
            sync_with(call.caller.name, node.channels, node.directory)
        if not self._are_peers(request):
            raise InvalidInput("only the roster's peers can take part in a sum")
        total = np.zeros(request.size + CHECK_WORDS, np.uint64)
        adding, content = threading.Lock(), request.round

        def add(name: str) -> None:
            asked = pb.ContributeRequest(round=content, seal=request.seals[name], part=request.part)
            answer = node.channels.stub(name, ModelServiceStub).Contribute(asked)
            with adding:
                np.add(total, unpack_share(answer.share, request.size), out=total)

        _, missing = fan_out(request.seals, add)
        return pb.SumResponse(
            total=None if missing else pack(total), missing=missing, protocol=PROTOCOL
        )

    def _are_peers(self, request: pb.SumRequest) -> bool:
        return set(request.seals) <= {peer.name for peer in self._node.roster.members(Role.PEER)}
