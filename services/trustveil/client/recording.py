"""Sends a few ratings and events to their users' peers, as they happen."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from trustveil.client.routing import UserRouter
from trustveil.common.ids import check_ids, require_text
from trustveil.common.interaction import MAX_RECORDS, Imported, Interaction
from trustveil.errors import InvalidInput, LimitExceeded, NotFound, Unavailable
from trustveil.transport.concurrency import fan_out
from trustveil.wire.peer_messages import pack_record, unpack_imported
from trustveil.wire.v1 import peer_pb2 as pb


def record(
    router: UserRouter, records: Iterable[Interaction], peer: str | None, key: str
) -> Imported:
    require_text(key, rule="an idempotency key is text")
    rows = list(records)
    if not all(isinstance(row, Interaction) for row in rows):
        raise InvalidInput("each rating or event is a trustveil.common.interaction.Interaction")
    if len(rows) > MAX_RECORDS:
        raise LimitExceeded(f"one call records at most {MAX_RECORDS:,} ratings and events")
    messages, users = list(map(pack_record, rows)), list(dict.fromkeys(row.user for row in rows))
    if len(users) == 1 and peer is None and len(router.peers) > 1:
        request = pb.RecordRequest(
            interactions=messages, idempotency_key=key, known_users_only=True
        )
        with suppress(NotFound):
            return unpack_imported(router.ask(users[0], lambda stub: stub.Record(request)).stored)
    check_ids("user", users)
    home_of = dict(zip(users, router.place(users, peer), strict=True))
    requests = defaultdict[str, pb.RecordRequest](lambda: pb.RecordRequest(idempotency_key=key))
    for message in messages:
        requests[home_of[message.user]].interactions.append(message)
    if len(requests) == 1:
        ((home, request),) = requests.items()
        return unpack_imported(router.stub(home).Record(request).stored)
    _check_for_all_peers(router, rows)
    stored, missing = fan_out(
        requests, lambda name: router.stub(name).Record(requests[name]).stored
    )
    if missing:
        raise Unavailable(
            f"{', '.join(missing)} stopped answering, and the other peers have stored their part; "
            "with an idempotency key, the same call can be made again",
            "start-services",
        )
    return unpack_imported(*stored.values())


def _check_for_all_peers(router: UserRouter, rows: list[Interaction]) -> None:
    """So that no peer stores its part of a batch that another would refuse."""
    from trustveil.arrays.interactions import Interactions
    from trustveil.arrays.rows import Scale

    Interactions.from_records(rows).check(Scale(*router.locate([]).scale))
