"""Starts a training on the right peers and follows it."""

import threading
from functools import partial

from trustveil.client.operations import Operations
from trustveil.client.results import Training
from trustveil.client.session import Session
from trustveil.common.progress import Progress
from trustveil.errors import TrustveilError
from trustveil.network.roster import Role
from trustveil.recommend.engines import engine_named
from trustveil.recommend.provenance import Provenance
from trustveil.transport.concurrency import fan_out_to_any
from trustveil.wire.peer_messages import unpack_provenance
from trustveil.wire.v1 import common_pb2
from trustveil.wire.v1 import peer_pb2 as pb


def train(session: Session, engine: str, network: bool, progress: Progress) -> Training:
    """The network's part on one trainer and then, even if that fails, each peer's own part."""
    stages: dict[str, dict[str, common_pb2.Progress]] = {}
    lock = threading.Lock()

    def follow(part: pb.TrainingPart.ValueType, peer: str) -> pb.TrainReport:
        for event in session.router.stub(peer).Train(pb.TrainRequest(engine=engine, part=part)):
            if event.HasField("progress"):
                with lock:
                    stage = stages.setdefault(event.progress.stage, {})
                    stage[peer] = event.progress
                    done = sum(each.done for each in stage.values())
                    progress(event.progress.stage, done, sum(p.total for p in stage.values()))
        return event.report

    session.router.require_upgraded()
    reports, failure = [], None
    if engine_named(engine).trains_network and network:
        trainer = _trainer(session)
        try:
            reports.append((trainer, follow(pb.TRAINING_PART_NETWORK, trainer)))
        except TrustveilError as error:
            failure = error
    own, missing = fan_out_to_any(session.router.peers, partial(follow, pb.TRAINING_PART_PEER))
    if failure:
        fitted = ", ".join(peer for peer, report in own.items() if report.figures.get("home_users"))
        cause = f"the network's part did not succeed: {failure}"
        message = f"{fitted} trained at home, but {cause}" if fitted else cause
        raise type(failure)(message, failure.remedy) from failure
    figures: dict[str, dict[str, float]] = {}
    for peer, report in (reports := [*reports, *own.items()]):
        if report.figures:
            figures.setdefault(peer, {}).update(sorted(report.figures.items()))
    provenances = [unpack_provenance(report.provenance) for _, report in reports]
    return Training(figures, Provenance.combine([*provenances, Provenance(tuple(missing))]))


def _trainer(session: Session) -> str:
    """A running trainer, best one with work to resume, or a peer that will say what is wrong."""
    wanted = ("healthy", "trainer", "unfinished_training")
    peers = Operations(session).status(Role.PEER)
    return str(max(peers, key=lambda peer: [bool(peer.get(key)) for key in wanted])["name"])
