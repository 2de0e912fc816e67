"""Puts a data owner together."""

from trustveil.owner.releases import ReleaseService
from trustveil.owner.servicer import OwnerServicer
from trustveil.runtime.node import Node
from trustveil.runtime.server import Server
from trustveil.wire.v1 import owner_pb2


def mount(node: Node, server: Server) -> None:
    releases = ReleaseService(node)
    node.every(1, releases.store.database.finish_purge)
    servicer = OwnerServicer(releases)
    service = owner_pb2.DESCRIPTOR.services_by_name["OwnerService"]
    server.add(service, servicer, on_refusal=servicer.note_refusal)
    node.report("tables", lambda: len(releases.store.names()))
