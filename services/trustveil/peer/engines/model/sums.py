"""All that the rest of a peer needs of the masked sums."""

from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np

from trustveil.common.progress import Progress
from trustveil.network.roster import Role
from trustveil.peer.engines.base import Peer, TrainReport
from trustveil.peer.engines.model.admission import Admission
from trustveil.peer.engines.model.budget import Budgets, allowance_of
from trustveil.peer.engines.model.contributor import Contributor
from trustveil.peer.engines.model.pair_events import PairEvents
from trustveil.peer.engines.model.pair_store import PairStore
from trustveil.peer.engines.model.schedule import Schedule
from trustveil.peer.engines.model.servicer import ModelServicer
from trustveil.peer.engines.model.shares import ShareStore
from trustveil.peer.engines.model.store import ModelStore
from trustveil.peer.engines.model.trainer import Trainer, too_few_peers
from trustveil.privacy.masking import MIN_NODES
from trustveil.recommend.model.budget_status import BudgetStatus
from trustveil.recommend.model.item_model import ItemModel
from trustveil.recommend.model.pairs import PairCounts
from trustveil.runtime.server import Server
from trustveil.wire.v1 import model_pb2 as pb

_CATCH_UP_SECONDS = 3.0
_SCHEDULE_SECONDS = 1.0


class NetworkSums:
    """Built once for each peer. Reading the model or the pair counts never waits for a training."""

    def __init__(self, peer: Peer, server: Server) -> None:
        node, database = peer.node, peer.database
        self._peer = peer
        self._settings = settings = allowance_of(peer.settings.model, database)
        self._budgets = budgets = Budgets(database, settings)
        self._pair_events = pair_events = PairEvents(database)
        shares, admission = (
            ShareStore(database),
            Admission(node, peer.publisher.pairs_grant, settings),
        )
        contributor = Contributor(peer, admission, shares, budgets, pair_events)
        self._models = models = ModelStore(node, database, contributor)
        self._pairs = pairs = PairStore(node, database, shares)
        self._trainer = trainer = Trainer(peer, settings, contributor, models, pairs)
        schedule = Schedule(node, database, shares, trainer, peer.store.journal)
        servicer = ModelServicer(
            peer, admission, shares, contributor, models, pairs, trainer, schedule, self._budget_of
        )
        server.add(pb.DESCRIPTOR.services_by_name["ModelService"], servicer)

        peer.store.on_forget(budgets.forget)
        peer.store.on_forget(pair_events.forget)
        peer.exports["sums"] = lambda slot: asdict(self._budget_of(slot))
        peer.exports["pairs"] = self._counted_items
        peer.exports["rows"] = peer.publisher.row_of
        node.every(_CATCH_UP_SECONDS, models.catch_up)
        node.every(_CATCH_UP_SECONDS, pairs.collect)
        node.every(_SCHEDULE_SECONDS, schedule.train_if_due)
        node.report("budget", self._highest_spending)
        node.report("model_trainings", lambda: len(models.newest.trainings))
        node.report("unfinished_training", trainer.can_resume)
        node.report("training_every_days", lambda: schedule.days or None)
        node.warn(trainer.warning)
        node.warn(models.warning)
        node.warn(schedule.warning)

    @property
    def version(self) -> tuple[bytes, bytes]:
        """Stands for the model and the pair counts that are in use; empty where there are none."""
        return self._models.versions.in_use.encode(), self._pairs.versions.in_use.encode()

    def model(self) -> ItemModel | None:
        return self._models.item_model()

    def absence(self) -> str:
        """Why there is no model, if there is none."""
        if self._models.newest.trainings:
            return "the network's model is set aside"
        if (peers := len(self._peer.node.roster.members(Role.PEER))) < MIN_NODES:
            return too_few_peers(peers)
        return "the network has trained no model yet"

    def pair_counts(self) -> PairCounts | None:
        """The other members' counts. They are large, so each call reads them from disk."""
        return self._pairs.counts()

    def on_change(self, listener: Callable[[], None]) -> None:
        """Hear that `version` has changed. The listener must return at once."""
        self._models.versions.on_change(listener)
        self._pairs.versions.on_change(listener)

    def train(self, progress: Progress) -> TrainReport:
        """Train all that is granted. Raises an error if a part fails, or if nothing is trained."""
        return self._trainer.train(progress)

    def _budget_of(self, slot: int) -> BudgetStatus:
        events = len(self._pair_events.items_of(slot))
        return replace(self._budgets.status(np.array([slot])), pair_events=events)

    def _counted_items(self, slot: int) -> dict[str, object]:
        ids = self._peer.node.catalogue.items
        return {
            "epsilon_per_event": self._settings.pairs_epsilon,
            "items": [ids[item] for item in self._pair_events.items_of(slot).tolist()],
        }

    def _highest_spending(self) -> dict[str, float]:
        slots = self._peer.store.users.slots()
        status = asdict(self._budgets.status(slots))
        del status["pair_events"]
        return status | {"users_used_up": self._budgets.count_used_up(slots)}
