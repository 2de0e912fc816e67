"""How signed documents spread: any two parties that talk end up with the newer of each."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from trustveil.errors import TrustveilError
from trustveil.network.catalogue import Catalogue
from trustveil.network.directory import Directory
from trustveil.network.renewals import Renewals
from trustveil.network.roster import ROLES_WITHOUT_CATALOGUE, Role, Roster
from trustveil.transport.channels import ChannelPool
from trustveil.transport.concurrency import fan_out
from trustveil.wire.v1 import node_pb2
from trustveil.wire.v1.node_pb2_grpc import NodeServiceStub

FIRST_RELEASE = "0.1.0"
_SYNC_SECONDS = 30
_WANTS_NONE = 2**63
"""As a version: tells members on 0.1.0, too, that there is no catalogue to send."""


@dataclass(frozen=True)
class Contact:
    """How a call to another service went."""

    name: str
    software: str | None = None
    clock_ahead: float | None = None
    """Seconds by which its clock is ahead of ours."""
    problem: str = ""
    remedy: str = ""


def offer(
    directory: Directory, theirs: node_pb2.Documents | None = None, role: Role | None = None
) -> node_pb2.Documents:
    """Our versions, with the documents that the other side lacks and that its role may have."""
    ours = node_pb2.Documents(
        roster_version=directory.roster.version,
        catalogue_version=directory.catalogue.version if directory.keeps_catalogue else _WANTS_NONE,
        renewals_version=directory.renewals.version,
    )
    if theirs is None:
        return ours
    if theirs.roster_version < ours.roster_version:
        ours.roster = directory.sealed(Roster)
    if theirs.catalogue_version < ours.catalogue_version and role not in ROLES_WITHOUT_CATALOGUE:
        ours.catalogue = directory.sealed(Catalogue)
    if theirs.HasField("renewals_version") and theirs.renewals_version < ours.renewals_version:
        ours.renewals = directory.sealed(Renewals)
    return ours


def take(directory: Directory, theirs: node_pb2.Documents) -> None:
    directory.accept(theirs.roster, theirs.catalogue, theirs.renewals)


def sync_with(
    name: str, channels: ChannelPool, directory: Directory, timeout: float = _SYNC_SECONDS
) -> Contact:
    def exchange(ours: node_pb2.Documents) -> node_pb2.SyncResponse:
        request = node_pb2.SyncRequest(documents=ours)
        return channels.stub(name, NodeServiceStub).Sync(request, timeout=timeout)

    answer = exchange(offer(directory))
    ahead = answer.clock - time.time() if answer.HasField("clock") else None
    take(directory, answer.documents)
    ours = offer(directory, answer.documents, directory.roster.member(name).role)
    if ours.roster or ours.catalogue or ours.renewals:
        exchange(ours)
    return Contact(name, answer.software or FIRST_RELEASE, ahead)


def sync_with_each(
    names: Iterable[str],
    channels: ChannelPool,
    directory: Directory,
    timeout: float = _SYNC_SECONDS,
) -> list[Contact]:
    def contact(name: str) -> Contact:
        try:
            return sync_with(name, channels, directory, timeout)
        except TrustveilError as error:
            return Contact(name, problem=str(error), remedy=error.remedy)

    return list(fan_out(names, contact)[0].values())
