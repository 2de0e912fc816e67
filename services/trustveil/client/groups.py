"""The admin deals the peers among the groups, at random or by trust."""

from typing import Literal

import numpy as np

from trustveil.arrays.rows import Rows
from trustveil.client.administration import Administration
from trustveil.client.session import Session
from trustveil.errors import NotReady, Unavailable
from trustveil.network.roster import Role
from trustveil.privacy.randomness import secure_generator
from trustveil.recommend.rows.groups import seed_at_random, seed_by_trust
from trustveil.transport.channels import ChannelPool
from trustveil.transport.concurrency import fan_out
from trustveil.wire.v1 import trust_pb2 as pb
from trustveil.wire.v1.trust_pb2_grpc import TrustServiceStub


def seed_groups(session: Session, by: Literal["trust", "random"] = "trust") -> dict[str, str]:
    """Move peers so that every group with a super-peer gets its share. Gives each peer's group."""
    folder = session.require_folder()
    authority = folder.authority()
    roster = authority.directory.roster
    groups = sorted({member.group for member in roster.members(Role.SUPERPEER) if member.group})
    if not groups:
        raise NotReady("no group has a super-peer", "add-superpeer")
    peers = [member.name for member in roster.members(Role.PEER)]
    if by == "trust":
        channels = ChannelPool(authority.admin_identity(), roster.member)
        try:
            places = seed_by_trust(_ties(channels, peers), len(groups))
        finally:
            channels.close()
    else:
        places = seed_at_random(len(peers), len(groups), secure_generator())
    seeded = {peer: groups[place] for peer, place in zip(peers, places, strict=True)}
    administration = Administration(folder)
    for peer, group in seeded.items():
        if group != roster.member(peer).group:
            administration.change(peer, group=group)
    return seeded


def _ties(channels: ChannelPool, peers: list[str]) -> Rows:
    """Peers x peers: how much each one's users trust each other one's."""
    answers, missing = fan_out(
        peers,
        lambda peer: channels.stub(peer, TrustServiceStub).ListTies(pb.ListTiesRequest()).ties,
    )
    if missing:
        raise Unavailable(
            f"{', '.join(missing)} did not answer, so no peer was moved; seeding by trust needs "
            "every peer"
        )
    ties = np.array([[answers[peer].get(other, 0) for other in peers] for peer in peers])
    ties = ties.reshape(len(peers), len(peers))
    np.fill_diagonal(ties, 0)
    rows, columns = np.nonzero((ties > 0) & (ties <= 1))
    if not len(rows):
        raise NotReady("no peer trusts another yet", "share-and-train")
    return Rows.from_cells(rows, columns, ties[rows, columns], len(peers), len(peers))
