"""The limits that a peer holds every round to, whatever a trainer or a super-peer sends.

None of them looks at a user, so a refusal tells nothing about one.
"""

import hashlib
import hmac

from google.protobuf.message import DecodeError

from trustveil.errors import (
    Conflict,
    InvalidInput,
    LimitExceeded,
    NotReady,
    Refused,
    TrustveilError,
    Unavailable,
)
from trustveil.network.roster import Role
from trustveil.peer.engines.model.messages import (
    TRAINING_ID_BYTES,
    counts_pairs,
    keys_of,
    unpack_pair_items,
)
from trustveil.peer.engines.model.shares import AnsweredTraining
from trustveil.peer.sharing import PairsGrant
from trustveil.privacy import masking
from trustveil.recommend.model import ModelSettings
from trustveil.runtime.node import Node
from trustveil.transport.concurrency import fan_out
from trustveil.wire.sums import require_trainer
from trustveil.wire.v1 import model_pb2 as pb
from trustveil.wire.v1.model_pb2_grpc import ModelServiceStub

_LEAST_PART = 1e-4
"""The least part of a training's budget that a round spends. Free ones could be timed for ever."""
_MOST_ROUNDS = 32
_ASKING_SECONDS = 10.0


class Admission:
    def __init__(self, node: Node, pairs_grant: PairsGrant, settings: ModelSettings) -> None:
        self.pairs_grant = pairs_grant
        self._node = node
        self._settings = settings
        self._most = {False: settings.training_mu_squared, True: settings.pairs_mu_squared}
        self._enlisted: dict[str, bytes] = {}

    def enlist(self, trainer: str, training: bytes, pairs: bool) -> pb.EnlistResponse:
        """This peer's terms. Only a training that its trainer has announced in this way can start,
        so a super-peer cannot hold a round back and start that training in the middle of another.
        """
        if len(training) != TRAINING_ID_BYTES:
            raise InvalidInput(f"a training's id has {TRAINING_ID_BYTES} bytes")
        self._enlisted[trainer] = training
        granted = self.pairs_grant.is_given
        return pb.EnlistResponse(
            training_mu_squared=self._most[pairs],
            least_mu_squared=self._least(pairs),
            quorum=self._quorum(pairs and granted, known={self._node.name}),
            pair_items=self._settings.pair_items if granted else 0,
        )

    def unseal(self, content: bytes, seal: bytes) -> tuple[pb.Round, bytes]:
        """The round and its digest, if a trainer sealed it for this peer."""
        try:
            asked = pb.Round.FromString(content)
        except DecodeError:
            raise InvalidInput("the round is not a valid message") from None
        node, trainer, digest = self._node, asked.training.trainer, hashlib.sha256(content).digest()
        trainer_key = bytes.fromhex(require_trainer(node.roster, trainer).agreement_key)
        genuine = masking.seal(node.agreement_key, trainer_key, digest, trainer, node.name)
        if not hmac.compare_digest(seal, genuine):
            raise Refused(f"{node.name} was sent a round without the seal of {trainer}")
        return asked, digest

    def require_grant(self, terms: pb.TrainingTerms) -> None:
        if counts_pairs(terms) and not self.pairs_grant.is_given:
            raise Refused(f"{self._node.name} has not granted pair counts")

    def admit(self, asked: pb.Round, so_far: AnsweredTraining | None) -> None:
        """Refuse a new round that breaks a limit. `so_far` is absent in a training's first."""
        name, terms, pairs = self._node.name, asked.training, counts_pairs(asked.training)
        self._check_participants(terms)
        if so_far is None:
            self._check_start(terms)
        elif not so_far.is_open:
            raise Conflict(f"{name} has closed this training, and answers no more of its rounds")
        elif so_far.terms != terms:
            raise Refused("a training's participants and budget cannot change between its rounds")
        elif so_far.rounds >= (1 if pairs else _MOST_ROUNDS):
            raise LimitExceeded(f"{name} has answered all the rounds that this training may have")
        if not asked.mu_squared >= self._least(pairs):
            raise Refused(f"the round spends less than the least that {name} charges for one")
        spent = asked.mu_squared + (so_far.spent if so_far else 0)
        if not spent <= terms.mu_squared <= self._most[pairs]:
            raise Refused(f"the round would take the training past {name}'s epsilon")

    def _check_participants(self, terms: pb.TrainingTerms) -> None:
        """Their keys must be the roster's: whoever chose a key could remove its mask."""
        name, peers, keys = self._node.name, self._node.roster.members(Role.PEER), keys_of(terms)
        in_order = [each.name for each in terms.participants] == sorted(keys)
        if not (in_order and name in keys and terms.trainer in keys):
            raise InvalidInput(
                f"a round must list {name}, its trainer and the others once each, in order"
            )
        if not keys.items() <= {(peer.name, bytes.fromhex(peer.agreement_key)) for peer in peers}:
            raise Refused(f"the round's participants or keys are not those in {name}'s roster")

    def _check_start(self, terms: pb.TrainingTerms) -> None:
        name, names, most = self._node.name, set(keys_of(terms)), self._settings.pair_items
        if self._enlisted.get(terms.trainer) != terms.id:
            raise Unavailable(f"{name} has not been enlisted for this training since it started")
        if counts_pairs(terms) and len(unpack_pair_items(terms, len(self._node.catalogue))) > most:
            raise LimitExceeded(f"{name} counts the pairs of at most {most:,} items")
        if len(names) < (quorum := self._quorum(counts_pairs(terms), known=names)):
            raise Refused(
                f"{name} needs a quorum of {quorum} peers, and the round has {len(names)}"
            )

    def _least(self, pairs: bool) -> float:
        return max(masking.LEAST_MU_SQUARED, _LEAST_PART * self._most[pairs])

    def _quorum(self, pairs: bool, known: set[str]) -> int:
        """Every peer has granted the model's sums. For pair counts, each is asked directly."""
        peers = {peer.name for peer in self._node.roster.members(Role.PEER)}
        if not pairs:
            return self._settings.quorum_of(len(peers))
        answers, _ = fan_out(peers - known, self._may_have_granted_pairs)
        return self._settings.quorum_of(len(known) + sum(answers.values()))

    def _may_have_granted_pairs(self, name: str) -> bool:
        """A silent peer counts, or cutting peers off would lower the quorum."""
        try:
            stub = self._node.channels.stub(name, ModelServiceStub)
            return stub.GetPairsGrant(pb.GetPairsGrantRequest(), _ASKING_SECONDS).granted
        except NotReady:  # It runs 0.1.0, which knows no pair counts.
            return False
        except TrustveilError:
            return True
