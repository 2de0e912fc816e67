"""Pairs, and batches of interactions, as columns on the wire."""

from collections.abc import Sequence

import numpy as np

from trustveil.arrays.interactions import COLUMNS, Interactions, Pairs, compacted
from trustveil.arrays.rows import Ints
from trustveil.wire.arrays import pack, unpack, unpack_indices
from trustveil.wire.v1 import peer_pb2 as pb


def pack_pairs(
    users: Sequence[str], items: Sequence[str], user_index: Ints, item_index: Ints
) -> pb.Pairs:
    """The message names only the users and items that its pairs use."""
    used_users, user_index = compacted(users, user_index)
    used_items, item_index = compacted(items, item_index)
    return _pairs(Pairs(used_users, used_items, user_index, item_index))


def _pairs(pairs: Pairs) -> pb.Pairs:
    return pb.Pairs(
        users=pairs.users,
        items=pairs.items,
        user_index=pack(pairs.user_index, np.int32),
        item_index=pack(pairs.item_index, np.int32),
    )


def unpack_pairs(message: pb.Pairs) -> tuple[list[str], list[str], Ints, Ints]:
    user_index = unpack_indices(message.user_index, len(message.users))
    item_index = unpack_indices(message.item_index, len(message.items), user_index.shape)
    return list(message.users), list(message.items), user_index, item_index


def pack_interactions(whole: Interactions, rows: Ints) -> pb.ImportRequest:
    batch = whole.take(rows)
    columns = batch.given_columns()
    arrays = {name: pack(column, COLUMNS[name].dtype) for name, column in columns.items()}
    if batch.ratings is not None and not batch.is_rating.all():
        # Only finite numbers cross the wire.
        arrays["ratings"] = pack(np.nan_to_num(batch.ratings), np.float32)
        arrays["is_event"] = pack(~batch.is_rating)
    pairs = _pairs(batch)
    return pb.ImportRequest(pairs=pairs, kinds=batch.kinds, **arrays)


def unpack_interactions(message: pb.ImportRequest) -> Interactions:
    pairs, kinds = Pairs(*unpack_pairs(message.pairs)), list(message.kinds) or [""]
    shape, given = (len(pairs),), {field.name: value for field, value in message.ListFields()}
    columns = {
        name: unpack(given[name], default.dtype, shape)
        for name, default in COLUMNS.items()
        if name in given
    }
    if "kind_index" in given:
        columns["kind_index"] = unpack_indices(message.kind_index, len(kinds), shape)
    if "is_event" in given and "ratings" in given:
        is_event = unpack(message.is_event, np.bool_, shape)
        columns["ratings"] = np.where(is_event, COLUMNS["ratings"], columns["ratings"])
    return Interactions.of(pairs, kinds=kinds, **columns)
