"""The network's trainings, as a member's operator looks after them."""

from datetime import UTC, datetime
from typing import NamedTuple

from trustveil.client.session import Session
from trustveil.client.sharing import change_all
from trustveil.errors import NotFound, Refused
from trustveil.transport.concurrency import fan_out_to_any
from trustveil.wire.v1 import model_pb2 as pb
from trustveil.wire.v1.model_pb2_grpc import ModelServiceStub


class KeptVersion(NamedTuple):
    peer: str
    kind: str
    """Either `model` or `pairs`."""
    name: str
    received: datetime
    source: str
    in_use: bool


class ModelsClient:
    """Where a verb takes `peer`, it acts on that one of the member's peers, or else on all."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def versions(self, peer: str | None = None) -> list[KeptVersion]:
        """The models and pair counts that each running peer has kept, oldest first."""
        answers, _ = fan_out_to_any(
            self._peers(peer), lambda name: self._stub(name).ListVersions(pb.ListVersionsRequest())
        )
        return [
            KeptVersion(
                name,
                kept.kind,
                kept.name,
                datetime.fromtimestamp(int(kept.received), UTC),
                kept.source,
                kept.in_use,
            )
            for name, answer in answers.items()
            for kept in answer.versions
        ]

    def use(self, version: str, pairs: bool = False, peer: str | None = None) -> None:
        """Answer from a kept version, from "none" or from the "latest"."""
        request, peers = pb.UseVersionRequest(name=version, pairs=pairs), self._peers(peer)
        if version not in ("latest", "none"):
            # Checked first, so that the member's peers do not end up on different versions.
            kept, kind = self.versions(peer), "pairs" if pairs else "model"
            having = {each.peer for each in kept if (each.kind, each.name) == (kind, version)}
            if lacking := ", ".join(name for name in peers if name not in having):
                message = f"no version of the {kind} named {version!r} was found on {lacking}"
                raise NotFound(message, "list-versions")
        change_all(peers, lambda name: self._stub(name).UseVersion(request))

    def abandon(self) -> None:
        """Let the next training start afresh. What users paid for an interrupted one is lost."""
        request = pb.AbandonTrainingRequest()
        fan_out_to_any(self._peers(None), lambda name: self._stub(name).AbandonTraining(request))

    def schedule(self, days: float | None = None) -> dict[str, float]:
        """Set the days between trainings, where 0 turns them off, and give each trainer's."""

        def ask(peers: list[str], days: float | None) -> dict[str, pb.ScheduleTrainingResponse]:
            request = pb.ScheduleTrainingRequest(days=days)
            return change_all(peers, lambda name: self._stub(name).ScheduleTraining(request))

        trainers = [name for name, answer in ask(self._peers(None), None).items() if answer.trainer]
        if days and not trainers:
            raise Refused("the roster names none of this member's peers as a trainer")
        answers = ask(trainers if days else self._peers(None), days)
        return {name: answers[name].days for name in trainers}

    def _peers(self, peer: str | None) -> list[str]:
        return [peer] if peer else self._session.router.peers

    def _stub(self, name: str) -> ModelServiceStub:
        return self._session.stub(name, ModelServiceStub)
