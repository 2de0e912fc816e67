"""Puts a data owner together."""

from trustveil.owner.ingestion import Ingestion
from trustveil.owner.releases import ReleaseService
from trustveil.owner.servicer import OwnerServicer
from trustveil.owner.state import OwnerState
from trustveil.runtime.node import Node
from trustveil.runtime.server import Server
from trustveil.wire.v1 import owner_pb2

_CHECK_FILES_SECONDS = 24 * 3600


def mount(node: Node, server: Server) -> None:
    state = OwnerState(node)
    releases = ReleaseService(state)
    servicer = OwnerServicer(releases, Ingestion(state, releases), state.ledger)
    service = owner_pb2.DESCRIPTOR.services_by_name["OwnerService"]
    server.add(service, servicer, on_refusal=servicer.note_refusal)
    node.every(1, state.database.finish_purge)
    node.every(_CHECK_FILES_SECONDS, state.store.check_files)
    node.report("tables", lambda: len(state.store.names()))
