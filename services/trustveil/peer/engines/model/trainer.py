"""One training, as the peer that starts it sees it. It learns only what every member learns."""

import math
from dataclasses import dataclass, field

from trustveil.common.progress import Progress
from trustveil.errors import Conflict, InvalidInput, NotReady, TrustveilError, Unavailable
from trustveil.network.roster import Role
from trustveil.peer.engines.base import Peer, TrainReport
from trustveil.peer.engines.model.messages import pack_model, unpack_totals, unpack_version
from trustveil.peer.engines.model.rounds import Rounds
from trustveil.peer.engines.model.store import ModelStore, too_few_peers
from trustveil.privacy.accounting import epsilon_of, mu_squared_of
from trustveil.privacy.masking import MIN_NODES
from trustveil.recommend.answers import Provenance
from trustveil.recommend.model import training
from trustveil.transport.concurrency import fan_out
from trustveil.wire.sums import require_trainer, trainers
from trustveil.wire.v1 import model_pb2 as pb
from trustveil.wire.v1.model_pb2_grpc import ModelServiceStub

_ENLIST_SECONDS = 20.0


@dataclass
class Training:
    peer: Peer
    models: ModelStore
    progress: Progress
    missing: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def run(self) -> TrainReport:
        node, settings = self.peer.node, self.peer.settings.model
        peers = [member.name for member in node.roster.members(Role.PEER)]
        if len(peers) < MIN_NODES:
            return self._nothing_trained(too_few_peers(len(peers)))
        require_trainer(node.roster, node.name)
        if not node.roster.members(Role.SUPERPEER):
            raise NotReady("the roster has no super-peer to add the sums; the admin must add one")
        terms = self._enlist(peers)
        self._require_turn(terms)
        self._agree_on_model(terms)
        cost = self._strictest_cost(terms)
        model, catalogue = self.models.model, node.catalogue
        earlier = unpack_totals(model, catalogue)
        rounds = Rounds(node, [node.roster.member(name) for name in terms], self.progress)
        try:
            totals = training.train(earlier, cost, rounds.ask)
        except training.TooFewUsers as shortfall:
            return self._nothing_trained(self._too_few_users(shortfall))
        for name in sorted(rounds.silent_superpeers):
            self.notes.append(f"{name} did not answer, so another super-peer added the shares")
        trained = pack_model(totals, [*model.trainings, rounds.training], catalogue.scale)
        self.models.install(trained, node.name)
        self._send_model(list(terms))
        self.progress("masked sums", training.MOST_ROUNDS, training.MOST_ROUNDS)
        return self._report(
            peers=len(terms),
            noised_users=round(totals.users - earlier.users),
            epsilon=round(epsilon_of(cost, settings.delta), 4),
            lifetime_epsilon=round(
                epsilon_of(settings.trainings_allowed * cost, settings.delta), 4
            ),
            delta=settings.delta,
            trainings=len(self.models.model.trainings),
        )

    def _enlist(self, peers: list[str]) -> dict[str, pb.EnlistResponse]:
        """Find who is there before anyone's budget is touched."""
        node = self.peer.node
        asked = pb.EnlistRequest(
            roster_version=node.roster.version, catalogue_version=node.catalogue.version
        )

        def enlist(name: str) -> pb.EnlistResponse:
            try:
                terms = node.channels.stub(name, ModelServiceStub).Enlist(asked, _ENLIST_SECONDS)
                if not 0 < terms.training_cost < math.inf:
                    raise InvalidInput("its epsilon is not a positive number")
            except TrustveilError as error:
                if not isinstance(error, Unavailable):
                    self.notes.append(f"{name} was left out: {error}")
                raise
            return terms

        terms, absent = fan_out(peers, enlist, absent=TrustveilError)
        self.missing.update(absent)
        if len(terms) < MIN_NODES:
            raise Unavailable(
                f"a training needs {MIN_NODES} peers, and {', '.join(absent)} cannot take part, so "
                "no budget was spent; `trustveil status` shows why"
            )
        return terms

    def _require_turn(self, terms: dict[str, pb.EnlistResponse]) -> None:
        """Of two trainings at once only one would be kept, and users would pay for both.

        A trainer counts as training from before it enlists, so at least one sees the other.
        """
        node = self.peer.node
        for name in trainers(node.roster):
            if name != node.name and name in terms and terms[name].is_training:
                raise Conflict(
                    f"{name} is starting or running a training too, so this one stopped and spent "
                    "no budget; try again in a while"
                )

    def _agree_on_model(self, terms: dict[str, pb.EnlistResponse]) -> None:
        """Start from the newest model, and let every peer know whom it already holds."""
        versions = {name: unpack_version(each.model) for name, each in terms.items()}
        newest = max(versions, key=versions.__getitem__)
        if versions[newest] > self.models.version:
            self.models.fetch(newest)
        self._send_model([name for name in terms if versions[name] < self.models.version])

    def _strictest_cost(self, terms: dict[str, pb.EnlistResponse]) -> float:
        settings = self.peer.settings.model
        own = mu_squared_of(settings.epsilon, settings.delta)
        strictest = min(terms, key=lambda name: terms[name].training_cost)
        cost = terms[strictest].training_cost
        if cost < own * 0.999:
            epsilon = epsilon_of(cost, settings.delta)
            self.notes.append(f"the training ran at epsilon {epsilon:.3g}, {strictest}'s limit")
        return min(cost, own)

    def _send_model(self, names: list[str]) -> None:
        """A peer that misses it fetches it later."""
        channels, sent = self.peer.node.channels, pb.InstallModelRequest(model=self.models.model)
        _, absent = fan_out(
            [name for name in names if name != self.peer.node.name],
            lambda name: channels.stub(name, ModelServiceStub).InstallModel(sent),
            absent=TrustveilError,
        )
        self.missing.update(absent)

    def _too_few_users(self, shortfall: training.TooFewUsers) -> str:
        if not self.models.model.trainings:
            return f"the network is too small, as {shortfall}"
        needed = self.peer.settings.model.new_ratings
        return f"{shortfall}; only new users count, and those with {needed} new ratings and budget"

    def _nothing_trained(self, cause: str) -> TrainReport:
        trainings = len(self.models.model.trainings)
        outcome = (
            "The earlier model stays in use"
            if trainings
            else "Predictions fall back to each user's own mean"
        )
        self.notes.append(f"nothing was trained: {cause}. {outcome}")
        return self._report(trainings=trainings)

    def _report(self, **figures: float) -> TrainReport:
        return TrainReport(figures, Provenance(tuple(sorted(self.missing)), tuple(self.notes)))
