"""Which of a member's peers holds each user."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from trustveil.common.ids import plain_id
from trustveil.errors import Conflict, NotFound, NotReady, Unavailable
from trustveil.network.roster import elect
from trustveil.transport.channels import ChannelPool
from trustveil.transport.concurrency import fan_out_to_any, first_answer
from trustveil.wire.v1 import peer_pb2
from trustveil.wire.v1.peer_pb2_grpc import PeerServiceStub

_USERS_IN_A_MESSAGE = 20_000
_HOMES_REMEMBERED = 100_000
Result = TypeVar("Result")


@dataclass(frozen=True)
class UserLocations:
    homes: list[str | None]
    """For each user, the peer that holds or once held them."""
    present: list[str]
    missing: list[str]
    scale: tuple[float, float]
    """The lowest and the highest rating."""


class UserRouter:
    def __init__(self, peers: list[str], channels: ChannelPool) -> None:
        if not peers:
            raise NotFound("there is no peer here, so there are no users and no ratings")
        self.peers = peers
        self._channels = channels
        self._elsewhere: dict[str, str] = {}
        """Users who were found on another peer than their id hashes to."""

    def stub(self, peer: str) -> PeerServiceStub:
        return self._channels.stub(peer, PeerServiceStub)

    def chosen(self, peer: str | None) -> list[str]:
        """The peer that a caller named, or else all."""
        if peer and peer not in self.peers:
            raise NotFound(f"there is no peer {peer!r} here, only {', '.join(self.peers)}")
        return [peer] if peer else self.peers

    def locate(self, users: Sequence[str]) -> UserLocations:
        homes: list[str | None] = [None] * len(users)

        def ask(peer: str) -> tuple[float, float]:
            for start in range(0, max(len(users), 1), _USERS_IN_A_MESSAGE):
                asked = users[start : start + _USERS_IN_A_MESSAGE]
                answer = self.stub(peer).Locate(peer_pb2.LocateRequest(users=asked))
                for at, (held, known) in enumerate(zip(answer.held, answer.known, strict=True)):
                    if held or (known and homes[start + at] is None):
                        homes[start + at] = peer
            return answer.lowest_rating, answer.highest_rating

        scales, missing = fan_out_to_any(self.peers, ask)
        return UserLocations(homes, list(scales), missing, next(iter(scales.values())))

    def require_upgraded(self) -> None:
        """Call before a request that a peer on 0.1.0 would accept and then misread."""
        request = peer_pb2.LocateRequest()
        answers, _ = fan_out_to_any(self.peers, lambda peer: self.stub(peer).Locate(request))
        if old := [peer for peer, answer in answers.items() if not answer.takes_events]:
            raise NotReady(f"{', '.join(old)} must first be restarted on this version of Trustveil")

    def place(self, users: Sequence[str], peer: str | None = None) -> list[str]:
        """Where each user's history belongs. Nobody gets a second home, and so a second row."""
        self.chosen(peer)
        if len(self.peers) == 1:
            return self.peers * len(users)
        found = self.locate(users)
        if peer in found.missing or (found.missing and not peer and None in found.homes):
            raise Unavailable(
                f"{', '.join(found.missing)} did not answer and may hold the user, so nothing was "
                "done",
                "start-or-name-peer",
            )
        for user, home in zip(users, found.homes, strict=True):
            if peer and home not in (None, peer):
                raise Conflict(f"user {user!r} belongs to {home}, not {peer}", "omit-peer")
        return [
            home or peer or hashed_home(self.peers, user)
            for user, home in zip(users, found.homes, strict=True)
        ]

    def likely_home(self, user: str) -> str:
        """Where to ask first, which costs no call."""
        return self._elsewhere.get(user) or hashed_home(self.peers, user)

    def ask(
        self,
        user: str,
        call: Callable[[PeerServiceStub], Result],
        is_unknown: Callable[[Result], bool] | None = None,
    ) -> Result:
        """Make a call on the user's peer: in one trip, as a rule.

        A peer without the user raises NotFound, or gives an answer for which `is_unknown` holds.
        """
        likely = self.likely_home(user)
        try:
            answer = call(self.stub(likely))
        except (NotFound, Unavailable):
            home = self.place([user])[0]
            if home == likely:
                raise
        else:
            home = self.place([user])[0] if is_unknown and is_unknown(answer) else likely
            if home == likely:
                return answer
        if len(self._elsewhere) >= _HOMES_REMEMBERED:
            self._elsewhere.clear()
        self._elsewhere[user] = home
        return call(self.stub(home))

    def ask_any(
        self, topic: str, peer: str | None, call: Callable[[PeerServiceStub], Result]
    ) -> Result:
        """Ask the named peer or else the first that answers. One topic goes to one peer."""
        return first_answer(elect(self.chosen(peer), topic), lambda name: call(self.stub(name)))


def hashed_home(peers: Sequence[str], user: str) -> str:
    return peers[0] if len(peers) == 1 else elect(peers, plain_id(user))[0]
