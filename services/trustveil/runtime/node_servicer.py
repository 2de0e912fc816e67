"""The RPCs that every service offers."""

import json
import time
from dataclasses import asdict
from importlib.metadata import version

from trustveil.network.roster import Role
from trustveil.runtime.gate import Gate
from trustveil.runtime.node import Node
from trustveil.runtime.restore import journal_of
from trustveil.runtime.server import Call, allow
from trustveil.runtime.telemetry import Telemetry
from trustveil.storage.erasures import Act
from trustveil.transport.gossip import offer, take
from trustveil.wire.v1 import node_pb2 as pb

_PARTNER_SECONDS = 5


class NodeServicer:
    def __init__(self, node: Node, gate: Gate, telemetry: Telemetry) -> None:
        self._node = node
        self._gate = gate
        self._telemetry = telemetry
        self._software = version("trustveil")

    @allow(*set(Role) - {Role.APPLICATION, Role.GATEWAY})
    def Sync(self, request: pb.SyncRequest, call: Call) -> pb.SyncResponse:
        take(self._node.directory, request.documents)
        documents = offer(self._node.directory, request.documents, call.caller.role)
        return pb.SyncResponse(documents=documents, software=self._software, clock=time.time())

    @allow(Role.OPERATOR)
    def Status(self, request: pb.StatusRequest, call: Call) -> pb.StatusResponse:
        report = self._node.status()
        if names := set(request.partners) & set(self._node.roster.services):
            contacts = self._node.contact(sorted(names), timeout=_PARTNER_SECONDS)
            report["partners"] = list(map(asdict, contacts))
        return pb.StatusResponse(json=json.dumps(report))

    @allow(Role.OPERATOR)
    def ListSpans(self, request: pb.ListSpansRequest, call: Call) -> pb.ListSpansResponse:
        return pb.ListSpansResponse(spans=self._telemetry.spans(request.request_id))

    @allow(Role.OPERATOR)
    def RevokeCredentials(
        self, request: pb.RevokeCredentialsRequest, call: Call
    ) -> pb.RevokeCredentialsResponse:
        self._gate.revoke_credentials(set(request.serials))
        for serial in filter(None, request.serials):
            journal_of(self._node).record(Act.REVOKE_CREDENTIAL, serial, nonce=serial)
        return pb.RevokeCredentialsResponse()
