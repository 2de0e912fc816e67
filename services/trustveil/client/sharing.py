"""What a member's peers share beyond the model's sums: pair counts and disguised rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from trustveil.client.results import Answers
from trustveil.client.session import Session
from trustveil.errors import Unavailable
from trustveil.network.roster import EVERYONE
from trustveil.recommend.provenance import Provenance
from trustveil.transport.concurrency import fan_out, fan_out_to_any
from trustveil.wire.v1 import sharing_pb2 as pb
from trustveil.wire.v1.sharing_pb2_grpc import SharingServiceStub

_Answer = TypeVar("_Answer")


class SharedLevel(NamedTuple):
    """One level of one of the member's peers."""

    node: str
    level: str
    noise: float
    holders: tuple[str, ...]
    public: bool
    """Whether this is the level that goes through super-peers to the whole network."""
    revoked: tuple[str, ...]
    """Where the holders include everyone, the peers that are left out."""


@dataclass(frozen=True)
class SharingChoice:
    share: str
    """What really leaves: the user's choice, or less if the operator has not granted that much."""
    extra_noise: float
    notes: tuple[str, ...]
    chosen: str


class SharingClient:
    """Where a verb takes `node`, it acts on that one of the member's peers, or else on all."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def grant_pairs(self, node: str | None = None) -> None:
        """Add this member's events to the network's pair counts, and receive those in return."""
        self._set_pairs(True, node)

    def revoke_pairs(self, node: str | None = None) -> None:
        self._set_pairs(False, node)

    def pairs_granted(self, node: str | None = None) -> dict[str, bool]:
        return {
            n: self._stub(n).ListShares(pb.ListSharesRequest()).pairs for n in self._nodes(node)
        }

    def grant(
        self, peer: str, level: str, noise: float | None = None, node: str | None = None
    ) -> list[str]:
        """Let `peer`, or EVERYONE, see rows at a level; `noise` names a new one. Gives notes.

        A grant to one peer needs a grant to EVERYONE before it.
        """
        request = pb.GrantRowsRequest(peer=peer, level=level, noise=noise)
        return self._change(node, lambda stub: stub.GrantRows(request).notes)

    def revoke(self, peer: str, node: str | None = None) -> list[str]:
        """End the direct access of `peer`; for EVERYONE, stop sharing rows. Gives notes."""
        request = pb.RevokeRowsRequest(peer=peer)
        return self._change(node, lambda stub: stub.RevokeRows(request).notes)

    def shares(self, node: str | None = None) -> list[SharedLevel]:
        answers = {n: self._stub(n).ListShares(pb.ListSharesRequest()) for n in self._nodes(node)}
        return [
            SharedLevel(
                name,
                level.name,
                level.noise,
                tuple(level.holders),
                level.public,
                tuple(answer.revoked) if EVERYONE in level.holders else (),
            )
            for name, answer in answers.items()
            for level in answer.levels
        ]

    def choose(
        self,
        user: str,
        share: str | None = None,
        extra_noise: float | None = None,
        peer: str | None = None,
    ) -> SharingChoice:
        """Change what is given of a user's choice, and return all of it."""
        (home,) = self._session.router.place([user], peer)
        request = pb.ChooseRequest(user=user, share=share, extra_noise=extra_noise)
        answer = self._stub(home).Choose(request)
        return SharingChoice(
            answer.share, answer.extra_noise, tuple(answer.notes), answer.chosen or answer.share
        )

    def disclosed(self, user: str | None = None, level: str = "") -> Answers:
        """The user, item, value and title of each cell that others can see of one user or all.

        By default the level is the most trusted that any peer holds.
        """
        from trustveil.client.bulk import disclosed_cells

        request = pb.DisclosedRequest(user=user, level=level)
        homes = self._nodes(None if user is None else self._session.home_of(user))
        answers, missing = fan_out_to_any(
            homes, lambda name: list(self._stub(name).Disclosed(request))
        )
        blocks = [block for answer in answers.values() for block in answer]
        notes = dict.fromkeys(note for block in blocks for note in block.notes)
        table = disclosed_cells(blocks)
        return Answers(table, Provenance(tuple(missing), tuple(notes)))

    def _set_pairs(self, granted: bool, node: str | None) -> None:
        request = pb.GrantPairsRequest(granted=granted)
        change_all(self._nodes(node), lambda name: self._stub(name).GrantPairs(request))

    def _change(
        self, node: str | None, call: Callable[[SharingServiceStub], Iterable[str]]
    ) -> list[str]:
        answers = change_all(self._nodes(node), lambda name: call(self._stub(name)))
        return list(dict.fromkeys(note for notes in answers.values() for note in notes))

    def _nodes(self, node: str | None) -> list[str]:
        return [node] if node else self._session.router.peers

    def _stub(self, name: str) -> SharingServiceStub:
        return self._session.stub(name, SharingServiceStub)


def change_all(peers: Iterable[str], change: Callable[[str], _Answer]) -> dict[str, _Answer]:
    """Make a change on every peer that answers, and fail if any did not."""
    answers, missing = fan_out(peers, change)
    if missing:
        raise Unavailable(
            f"{', '.join(missing)} did not answer and did not take the change, so repeat it",
            "start-services",
        )
    return answers
