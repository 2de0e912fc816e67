"""Trainings, as the peer that runs them sees them. It learns only what every participant learns."""

import secrets
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from trustveil.arrays.rows import Scale
from trustveil.common.progress import Progress
from trustveil.errors import NotReady, TrustveilError
from trustveil.network.roster import Role
from trustveil.peer.engines.base import Peer, TrainReport
from trustveil.peer.engines.model.contributor import Contributor
from trustveil.peer.engines.model.enlisting import Enlistment, TrainingUnderWay
from trustveil.peer.engines.model.journal import TrainingJournal
from trustveil.peer.engines.model.messages import (
    TRAINING_ID_BYTES,
    keys_of,
    pack_model,
    pack_version,
    unpack_pair_items,
    unpack_totals,
    unpack_version,
    version_of,
)
from trustveil.peer.engines.model.pair_store import PairStore
from trustveil.peer.engines.model.rounds import Rounds
from trustveil.peer.engines.model.store import ModelStore
from trustveil.privacy.accounting import epsilon_of
from trustveil.privacy.masking import MIN_NODES, total_deviation
from trustveil.privacy.pair_counts import pair_total
from trustveil.recommend.model import ModelSettings, training
from trustveil.recommend.model.pairs import holds_signal, items_to_count
from trustveil.recommend.provenance import Provenance
from trustveil.transport.concurrency import fan_out
from trustveil.wire.arrays import pack
from trustveil.wire.sums import require_trainer
from trustveil.wire.v1 import model_pb2 as pb
from trustveil.wire.v1.model_pb2_grpc import ModelServiceStub

_SCHEDULED_MARGIN = 3
_SCHEDULED_GROWTH = 0.25
"""Each training adds its own noise, so a scheduled one waits for three times the fewest users, and
for this share of those who are in the model already."""


class NothingToLearn(NotReady):
    """A training found too few users or events. That is no fault of the network's."""


@dataclass
class _Run:
    """One call of `Trainer.train`, and what it has to report."""

    progress: Progress
    scheduled: bool
    figures: dict[str, float] = field(default_factory=dict)
    missing: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


class Trainer:
    def __init__(
        self,
        peer: Peer,
        settings: ModelSettings,
        contributor: Contributor,
        models: ModelStore,
        pairs: PairStore,
    ) -> None:
        self.journals = {kind: TrainingJournal(peer.database, kind) for kind in (False, True)}
        """By whether the journal is that of the pair counts."""
        self.pairs_grant = peer.publisher.pairs_grant
        self._node = peer.node
        self._database = peer.database
        self._settings = settings
        self._contributor = contributor
        self._models = models
        self._pairs = pairs
        self._running = threading.Lock()

    @property
    def is_training(self) -> bool:
        return self._running.locked()

    def can_resume(self) -> bool:
        return any(journal.plan() for journal in self.journals.values())

    def warning(self) -> str | None:
        if self.is_training or not self.can_resume():
            return None
        return f"{self._node.name} has an interrupted training, which the next training resumes"

    def abandon(self) -> None:
        with self._alone():
            for journal in self.journals.values():
                journal.abandon()

    def train(
        self, progress: Progress, scheduled: bool = False, model: bool = True, pairs: bool = True
    ) -> TrainReport:
        """Train the model and then, if this peer has granted them, the pair counts."""
        node, run, shortfalls = self._node, _Run(progress, scheduled), []
        if (peers := len(node.roster.members(Role.PEER))) < MIN_NODES:
            raise NothingToLearn(f"nothing was trained: {too_few_peers(peers)}")
        require_trainer(node.roster, node.name)
        node.require_latest()
        if not node.roster.members(Role.SUPERPEER):
            raise NotReady("the roster has no super-peer to add the sums; the admin must add one")
        if not len(node.catalogue):
            raise NothingToLearn("nothing was trained: the catalogue is empty")
        pairs = pairs and self.pairs_grant.is_given
        # Resuming the pair counts must not charge the model's users for another head count.
        model = model and not (
            pairs and self.journals[True].plan() and not self.journals[False].plan()
        )
        with self._alone():
            for step in [self._train_model] * model + [self._count_pairs] * pairs:
                try:
                    step(run)
                except NothingToLearn as shortfall:
                    shortfalls.append(str(shortfall))
                except TrustveilError as error:
                    if not run.figures:
                        raise
                    message = f"the model was trained, but not the pair counts: {error}"
                    raise type(error)(message, error.remedy) from None
        if not run.figures:
            raise NothingToLearn(f"nothing was trained: {'; '.join([*shortfalls, *run.notes])}")
        notes = tuple(dict.fromkeys([*run.notes, *shortfalls]))
        return TrainReport(run.figures, Provenance(tuple(sorted(run.missing)), notes))

    def _train_model(self, run: _Run) -> None:
        models, settings, journal = self._models, self._settings, self.journals[False]
        plan = self._plan(run, pairs=False)
        terms, scale = plan.terms, Scale(plan.lowest_rating, plan.highest_rating)
        earlier = unpack_totals(models.read(plan.base), plan.item_count, scale)
        needed = max(
            _SCHEDULED_MARGIN * training.fewest_users(terms.mu_squared),
            _SCHEDULED_GROWTH * earlier.users,
        )
        try:
            with self._rounds(run, journal, terms) as rounds:
                totals = training.train(
                    earlier, terms.mu_squared, rounds.run, needed * terms.scheduled
                )
        except training.TooFewUsers as shortfall:
            journal.end()
            raise NothingToLearn(self._too_few_users(shortfall)) from None
        models.install(
            pack_model(totals, [*models.newest.trainings, terms.id], scale), self._node.name
        )
        journal.end()
        self._send_model(run, keys_of(terms))
        run.progress("masked sums", training.MOST_ROUNDS, training.MOST_ROUNDS)
        run.figures |= {
            "peers": len(terms.participants),
            "noised_users": round(totals.users - earlier.users),
            "epsilon": self._epsilon(terms.mu_squared),
            "lifetime_epsilon": self._epsilon(settings.trainings_allowed * terms.mu_squared),
            "delta": settings.delta,
            "trainings": len(models.newest.trainings),
        }

    def _count_pairs(self, run: _Run) -> None:
        journal, terms = self.journals[True], self._plan(run, pairs=True).terms
        items, peers = unpack_pair_items(terms, len(self._node.catalogue)), list(keys_of(terms))
        with self._rounds(run, journal, terms) as rounds:
            total = rounds.count_pairs(pair_total(len(items)))
        with self._database.transaction():
            self._pairs.offer_total(terms, total)
            journal.end()
        has_signal = holds_signal(total, total_deviation(terms.mu_squared, len(peers)) ** 2)
        del total
        self._tell(run, peers, lambda stub: stub.CollectPairTotal(pb.CollectPairTotalRequest()))
        run.progress("pair counts", 1, 1)
        if not has_signal:
            raise NothingToLearn("too few new events show through the noise of the pair counts")
        run.figures |= {
            "pair_peers": len(peers),
            "pair_items": len(items),
            "pairs_epsilon": self._epsilon(terms.mu_squared),
        }

    def _plan(self, run: _Run, pairs: bool) -> pb.TrainingPlan:
        """The interrupted training of this kind or else a new one, with its peers enlisted."""
        journal, enlistment = self.journals[pairs], Enlistment(self._node, pairs)
        plan = journal.plan()
        training_id = plan.terms.id if plan else secrets.token_bytes(TRAINING_ID_BYTES)
        enlistment.ask(training_id)
        enlistment.require_turn()
        self._agree_on_model(run, enlistment)
        if plan and self._is_obsolete(plan, pairs):
            journal.end()
            return self._plan(run, pairs)
        if plan:
            enlistment.require_present(list(keys_of(plan.terms)))
            run.notes.append("an interrupted training was resumed, at no further cost")
            return plan
        if not journal.was_abandoned:
            enlistment.require_none_unfinished()
        enlistment.choose_participants()
        run.missing.update(enlistment.left_out)
        run.notes += [
            why for name, why in enlistment.left_out.items() if name not in enlistment.silent
        ]
        if enlistment.mu_squared < 0.999 * enlistment.offers[self._node.name].training_mu_squared:
            epsilon, name = self._epsilon(enlistment.mu_squared), enlistment.strictest
            run.notes.append(f"the training ran at epsilon {epsilon:.3g}, {name}'s limit")
        journal.start(plan := self._new_plan(training_id, enlistment, run.scheduled))
        return plan

    def _new_plan(
        self, training_id: bytes, enlisted: Enlistment, scheduled: bool
    ) -> pb.TrainingPlan:
        node, catalogue = self._node, self._node.catalogue
        members = [node.roster.member(name) for name in sorted(enlisted.offers)]
        terms = pb.TrainingTerms(
            id=training_id,
            trainer=node.name,
            participants=[
                pb.Participant(name=each.name, agreement_key=bytes.fromhex(each.agreement_key))
                for each in members
            ],
            mu_squared=enlisted.mu_squared,
            scheduled=scheduled,
        )
        if enlisted.pairs:
            model, most = (
                self._models.item_model(),
                min(o.pair_items for o in enlisted.offers.values()),
            )
            if model is None or min(most, len(catalogue)) < 2:
                raise NothingToLearn("pair counts need a model, by which their items are chosen")
            terms.pair_items.CopyFrom(pack(items_to_count(model, most), np.int32))
        return pb.TrainingPlan(
            terms=terms,
            base=self._models.versions.in_use,
            newest=pack_version(version_of(self._models.newest)),
            item_count=len(catalogue),
            lowest_rating=catalogue.scale.low,
            highest_rating=catalogue.scale.high,
        )

    def _is_obsolete(self, plan: pb.TrainingPlan, pairs: bool) -> bool:
        """Whether a participant has left the network, or a newer model has been made since."""
        peers = {member.name for member in self._node.roster.members(Role.PEER)}
        overtaken = not pairs and unpack_version(plan.newest) != version_of(self._models.newest)
        return overtaken or not peers.issuperset(keys_of(plan.terms))

    def _agree_on_model(self, run: _Run, enlisted: Enlistment) -> None:
        """Start from the newest model, and let every peer know which users it already holds."""
        versions = {name: unpack_version(offer.model) for name, offer in enlisted.offers.items()}
        for name in sorted(versions, key=versions.__getitem__, reverse=True):
            if versions[name] > version_of(self._models.newest):
                try:
                    self._models.fetch(name)
                except TrustveilError as error:
                    run.notes.append(f"{name}'s newer model was passed over: {error}")
        newest = version_of(self._models.newest)
        self._send_model(run, [name for name in versions if versions[name] < newest])

    def _send_model(self, run: _Run, names: Iterable[str]) -> None:
        if others := [name for name in names if name != self._node.name]:
            sent = pb.InstallModelRequest(model=self._models.newest)
            self._tell(run, others, lambda stub: stub.InstallModel(sent))

    def _tell(
        self, run: _Run, names: Sequence[str], call: Callable[[ModelServiceStub], object]
    ) -> None:
        """A peer that misses a result fetches it later."""
        stub = self._node.channels.stub
        _, absent = fan_out(names, lambda name: call(stub(name, ModelServiceStub)), TrustveilError)
        run.missing.update(absent)

    @contextmanager
    def _rounds(
        self, run: _Run, journal: TrainingJournal, terms: pb.TrainingTerms
    ) -> Iterator[Rounds]:
        rounds = Rounds(self._node, self._contributor, journal, terms, run.progress)
        try:
            yield rounds
        except TrustveilError as error:
            error.remedy = error.remedy or "resume-training"
            raise
        for name in sorted(rounds.silent_superpeers):
            run.notes.append(f"{name} did not answer, so another super-peer added the shares")

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._running.acquire(blocking=False):
            raise TrainingUnderWay(f"{self._node.name} is training already; wait for it to finish")
        try:
            yield
        finally:
            self._running.release()

    def _epsilon(self, mu_squared: float) -> float:
        return round(epsilon_of(mu_squared, self._settings.delta), 4)

    def _too_few_users(self, shortfall: training.TooFewUsers) -> str:
        if not self._models.newest.trainings:
            return f"the network is too small for a model, as {shortfall}"
        return (
            f"the earlier model stays, as {shortfall} "
            "(only new users count, and those with new items and budget left)"
        )


def too_few_peers(count: int) -> str:
    return f"the network is too small, as masked sums need {MIN_NODES} peers and it has {count}"
