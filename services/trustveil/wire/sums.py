"""What peers and super-peers both check in the rounds of a masked sum."""

from trustveil.errors import Refused
from trustveil.network.roster import Member, Role, Roster
from trustveil.privacy.masking import CHECK_WORDS, MaskedShare
from trustveil.wire.arrays import unpack
from trustveil.wire.v1 import common_pb2

PROTOCOL = 2
PART_SIZE = 1_000_000
"""The most numbers that travel in one message."""


def require_trainer(roster: Roster, name: str) -> Member:
    if name not in (names := trainers(roster)):
        raise Refused(
            f"the roster does not name {name[:63]} as a trainer; "
            f"the model is trained by {', '.join(names) or 'nobody yet'}"
        )
    return roster.member(name)


def require_protocol(name: str, protocol: int) -> None:
    if protocol != PROTOCOL:
        raise Refused(
            f"{name} runs Trustveil 0.1.0, and must be upgraded to take part in this training"
            if protocol < PROTOCOL
            else f"{name} runs a later Trustveil, and the others must be upgraded to train with it"
        )


def trainers(roster: Roster) -> list[str]:
    return [member.name for member in roster.members(Role.PEER) if member.trainer]


def parts_of(size: int) -> list[slice]:
    return [
        slice(start, min(start + PART_SIZE, size)) for start in range(0, max(size, 1), PART_SIZE)
    ]


def unpack_share(message: common_pb2.Array, size: int) -> MaskedShare:
    return unpack(message, "uint64", (size + CHECK_WORDS,))
