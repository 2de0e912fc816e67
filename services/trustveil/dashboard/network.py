"""Who is in the network, and who is answering."""

from typing import Any

from grpc_health.v1 import health_pb2
from grpc_health.v1.health_pb2_grpc import HealthStub

from trustveil.client.client import Client
from trustveil.errors import TrustveilError
from trustveil.runtime.node import Node
from trustveil.transport.concurrency import fan_out

_HEALTH_SECONDS = 1.5


def overview(node: Node, client: Client) -> dict[str, Any]:
    """Any member may ask another's health; only the operator's own services say more."""

    def check(name: str) -> dict[str, Any]:
        stub: Any = node.channels.stub(name, HealthStub)
        answer = stub.Check(health_pb2.HealthCheckRequest(), timeout=_HEALTH_SECONDS)
        return {"healthy": answer.status == answer.SERVING}

    roster = node.roster
    own = {report["name"]: report for report in client.status()}
    others, _ = fan_out(set(roster.services) - set(own), check, absent=TrustveilError)
    services = []
    for member in map(roster.member, roster.services):
        report = own.get(member.name) or others.get(member.name, {})
        services.append(
            {
                **member.model_dump(include={"name", "role", "group"}),
                "own": member.name in own,
                "healthy": report.get("healthy", False),
                "users": report.get("users"),
                "tables": report.get("tables"),
                "warnings": [*report.get("faults", []), *report.get("warnings", [])],
            }
        )
    return {"services": services}
