"""A user's export: all that a peer holds about them, and what has left it."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from trustveil.common.ids import plain_id
from trustveil.peer.engines.base import Peer
from trustveil.peer.store import StoredEntry


def export_user(peer: Peer, user: str) -> dict[str, Any]:
    slot = peer.store.users.slot_of(user)
    (choice,) = peer.store.users.choices(np.array([slot]))
    entries = sorted(peer.store.entries_of(slot), key=lambda entry: entry.time or 0)
    return {
        "user": plain_id(user),
        "peer": peer.node.name,
        "share": choice.share,
        "extra_noise": choice.extra_noise,
        "ratings": [_described(e, rating=e.value) for e in entries if e.kind is None],
        "events": [
            _described(e, kind=e.kind, count=e.value) for e in entries if e.kind is not None
        ],
        "disclosed": {name: describe(slot) for name, describe in peer.exports.items()},
    }


def _described(entry: StoredEntry, **details: object) -> dict[str, object]:
    time = None if entry.time is None else datetime.fromtimestamp(entry.time, UTC).isoformat()
    marks = {"time": time, "private": entry.private, "unlisted": entry.unlisted}
    return {"item": entry.item, "title": entry.title, **details, **marks}
