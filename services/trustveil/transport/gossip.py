"""How a new roster or catalogue spreads: any two parties that talk end up with the newer."""

from trustveil.network.catalogue import Catalogue
from trustveil.network.directory import Directory
from trustveil.network.roster import Roster
from trustveil.transport.channels import ChannelPool
from trustveil.wire.v1 import node_pb2
from trustveil.wire.v1.node_pb2_grpc import NodeServiceStub

_SYNC_SECONDS = 30


def offer(directory: Directory, theirs: node_pb2.Documents | None = None) -> node_pb2.Documents:
    """Our versions, with the documents that the other side has said it lacks."""
    ours = node_pb2.Documents(
        roster_version=directory.roster.version, catalogue_version=directory.catalogue.version
    )
    if theirs and theirs.roster_version < ours.roster_version:
        ours.roster = directory.sealed(Roster)
    if theirs and theirs.catalogue_version < ours.catalogue_version:
        ours.catalogue = directory.sealed(Catalogue)
    return ours


def sync_with(name: str, channels: ChannelPool, directory: Directory) -> None:
    def exchange(ours: node_pb2.Documents) -> node_pb2.Documents:
        request = node_pb2.SyncRequest(documents=ours)
        return channels.stub(name, NodeServiceStub).Sync(request, timeout=_SYNC_SECONDS).documents

    theirs = exchange(offer(directory))
    directory.accept(theirs.roster, theirs.catalogue)
    ours = offer(directory, theirs)
    if ours.roster or ours.catalogue:
        exchange(ours)
