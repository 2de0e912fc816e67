"""Before anyone's budget is touched: who can take part in a training, and on what terms."""

import math
from dataclasses import dataclass, field

from trustveil.errors import Conflict, InvalidInput, NotReady, TrustveilError, Unavailable
from trustveil.network.roster import Role
from trustveil.privacy.masking import MIN_NODES
from trustveil.recommend.model.training import HEAD_COUNT_PART
from trustveil.runtime.node import Node
from trustveil.transport.concurrency import fan_out
from trustveil.wire.sums import PROTOCOL, require_protocol, trainers
from trustveil.wire.v1 import model_pb2 as pb
from trustveil.wire.v1.model_pb2_grpc import ModelServiceStub

_ENLIST_SECONDS = 20.0


class TrainingUnderWay(Conflict):
    """Another training is running."""


@dataclass
class Enlistment:
    node: Node
    pairs: bool
    offers: dict[str, pb.EnlistResponse] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """For each peer that cannot take part, a sentence that says why."""
    silent: set[str] = field(default_factory=set)

    def ask(self, training: bytes) -> None:
        node = self.node
        asked = pb.EnlistRequest(
            roster_version=node.roster.version,
            catalogue_version=node.catalogue.version,
            protocol=PROTOCOL,
            training=training,
            pairs=self.pairs,
        )

        def enlist(name: str) -> pb.EnlistResponse:
            try:
                offer = node.channels.stub(name, ModelServiceStub).Enlist(asked, _ENLIST_SECONDS)
                require_protocol(name, offer.protocol)
                if not 0 < offer.least_mu_squared <= offer.training_mu_squared < math.inf:
                    raise InvalidInput(f"{name}'s epsilon is not a positive number")
            except TrustveilError as error:
                self.left_out[name] = str(error)
                if isinstance(error, Unavailable):
                    self.silent.add(name)
                raise
            return offer

        peers = [member.name for member in node.roster.members(Role.PEER)]
        self.offers, _ = fan_out(peers, enlist, absent=TrustveilError)

    def require_turn(self) -> None:
        """Of two trainings at once only one would be kept, and users would pay for both.

        A trainer counts as training from before it enlists, so at least one sees the other.
        """
        for name in trainers(self.node.roster):
            if name != self.node.name and name in self.offers and self.offers[name].is_training:
                raise TrainingUnderWay(
                    f"{name} is starting or running a training too, so this one stopped and spent "
                    "no budget; try again in a while"
                )

    def require_none_unfinished(self) -> None:
        """A new training would throw away what users have paid for another trainer's."""
        awaited = {offer.awaited_trainer for offer in self.offers.values()}
        for name in trainers(self.node.roster):
            unfinished = self.offers[name].can_resume if name in self.offers else name in awaited
            if unfinished and name != self.node.name:
                raise Conflict(
                    f"{name} has an interrupted training that users have paid for, and only it can "
                    "resume that, so no new one was started",
                    "resume-training",
                )

    def require_present(self, names: list[str]) -> None:
        if absent := [self.left_out[name] for name in names if name not in self.offers]:
            raise Unavailable(
                f"the interrupted training cannot resume yet: {'; '.join(absent)}",
                "resume-training",
            )

    def choose_participants(self) -> None:
        """Keep the offers of peers whose limits can all be met, which must include the trainer."""
        if self.pairs:
            self.offers = {name: offer for name, offer in self.offers.items() if offer.pair_items}
        while self.node.name in self.offers and (unmet := self._unmet_limit()):
            name, reason = unmet
            self.left_out[name] = reason
            del self.offers[name]
        if self.node.name not in self.offers:
            reasons = "; ".join(self.left_out.values())
            raise (Unavailable if self.silent else NotReady)(
                f"too few peers can take part, so no budget was spent: {reasons}",
                "start-services" if self.silent else "grant-pairs" if self.pairs else "",
            )

    @property
    def strictest(self) -> str:
        return min(self.offers, key=lambda name: self.offers[name].training_mu_squared)

    @property
    def mu_squared(self) -> float:
        return self.offers[self.strictest].training_mu_squared

    def _unmet_limit(self) -> tuple[str, str] | None:
        smallest_round = self.mu_squared * (1 if self.pairs else 0.999 * HEAD_COUNT_PART)
        if any(smallest_round < offer.least_mu_squared for offer in self.offers.values()):
            return self.strictest, f"{self.strictest}'s epsilon is too small to train with the rest"
        # The trainer goes first, so that a quorum that nobody has is reported once.
        for name in sorted(self.offers, key=lambda name: name != self.node.name):
            if len(self.offers) < (quorum := max(MIN_NODES, self.offers[name].quorum)):
                kind = " that have granted pair counts" if self.pairs else ""
                found = len(self.offers)
                return name, f"{name} needs a quorum of {quorum} peers{kind}, and there are {found}"
        return None
