"""Pairs and provenance on the wire, for the peer and its client alike."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from trustveil.arrays.rows import Ints
from trustveil.recommend.answers import GroupAnswer, Provenance
from trustveil.wire.arrays import pack, unpack_indices
from trustveil.wire.v1 import peer_pb2


def pack_pairs(
    users: Sequence[str], items: Sequence[str], user_index: Ints, item_index: Ints
) -> peer_pb2.Pairs:
    """The message names only the users and items that its pairs use."""
    used_users, user_index = _compact(users, user_index)
    used_items, item_index = _compact(items, item_index)
    return peer_pb2.Pairs(
        users=used_users,
        items=used_items,
        user_index=pack(user_index, np.int32),
        item_index=pack(item_index, np.int32),
    )


def unpack_pairs(message: peer_pb2.Pairs) -> tuple[list[str], list[str], Ints, Ints]:
    user_index = unpack_indices(message.user_index, len(message.users))
    item_index = unpack_indices(message.item_index, len(message.items), user_index.shape)
    return list(message.users), list(message.items), user_index, item_index


def pack_provenance(provenance: Provenance) -> peer_pb2.Provenance:
    groups = [peer_pb2.GroupAnswer(**asdict(group)) for group in provenance.groups]
    return peer_pb2.Provenance(missing=provenance.missing, notes=provenance.notes, groups=groups)


def unpack_provenance(message: peer_pb2.Provenance) -> Provenance:
    groups = (GroupAnswer(g.group, g.superpeer, g.neighbours, g.similarity) for g in message.groups)
    return Provenance(tuple(message.missing), tuple(message.notes), tuple(groups))


def _compact(ids: Sequence[str], index: Ints) -> tuple[list[str], Ints]:
    used = np.bincount(index, minlength=len(ids)) > 0
    return [ids[at] for at in np.flatnonzero(used).tolist()], (np.cumsum(used) - 1)[index]
