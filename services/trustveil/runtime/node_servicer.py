"""The RPCs that every service offers."""

import json

from trustveil.network.roster import Role
from trustveil.runtime.gate import Gate
from trustveil.runtime.node import Node
from trustveil.runtime.server import Call, allow
from trustveil.runtime.telemetry import Telemetry
from trustveil.transport.gossip import offer
from trustveil.wire.v1 import node_pb2 as pb


class NodeServicer:
    def __init__(self, node: Node, gate: Gate, telemetry: Telemetry) -> None:
        self._node = node
        self._gate = gate
        self._telemetry = telemetry

    @allow(*set(Role) - {Role.APPLICATION})
    def Sync(self, request: pb.SyncRequest, call: Call) -> pb.SyncResponse:
        self._node.directory.accept(request.documents.roster, request.documents.catalogue)
        return pb.SyncResponse(documents=offer(self._node.directory, request.documents))

    @allow(Role.OPERATOR)
    def Status(self, request: pb.StatusRequest, call: Call) -> pb.StatusResponse:
        return pb.StatusResponse(json=json.dumps(self._node.status()))

    @allow(Role.OPERATOR)
    def ListSpans(self, request: pb.ListSpansRequest, call: Call) -> pb.ListSpansResponse:
        return pb.ListSpansResponse(spans=self._telemetry.spans(request.request_id))

    @allow(Role.OPERATOR)
    def RevokeCredentials(
        self, request: pb.RevokeCredentialsRequest, call: Call
    ) -> pb.RevokeCredentialsResponse:
        self._gate.revoke_credentials(set(request.serials))
        return pb.RevokeCredentialsResponse()
