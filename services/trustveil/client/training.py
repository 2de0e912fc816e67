"""Starts a training on the right peers and follows it."""

import threading

from trustveil.client.operations import Operations
from trustveil.client.results import Training
from trustveil.client.session import Session
from trustveil.common.progress import Progress
from trustveil.network.roster import Role
from trustveil.recommend.answers import Provenance
from trustveil.transport.concurrency import fan_out_to_any
from trustveil.wire.answers import unpack_provenance
from trustveil.wire.v1 import common_pb2, peer_pb2


def train(session: Session, engine: str, progress: Progress) -> Training:
    stages: dict[str, dict[str, common_pb2.Progress]] = {}
    lock = threading.Lock()

    def follow(peer: str) -> peer_pb2.TrainReport:
        for event in session.router.stub(peer).Train(peer_pb2.TrainRequest(engine=engine)):
            if event.HasField("progress"):
                with lock:
                    stage = stages.setdefault(event.progress.stage, {})
                    stage[peer] = event.progress
                    done = sum(part.done for part in stage.values())
                    progress(event.progress.stage, done, sum(p.total for p in stage.values()))
        return event.report

    peers, missing = session.router.peers, list[str]()
    if engine == "model":
        # One trainer runs the round for the whole network.
        trainer = _trainer(session)
        reports = {trainer: follow(trainer)}
    else:
        reports, missing = fan_out_to_any(peers, follow)
    provenances = [unpack_provenance(report.provenance) for report in reports.values()]
    return Training(
        {peer: dict(sorted(report.figures.items())) for peer, report in reports.items()},
        Provenance.combine([*provenances, Provenance(tuple(missing))]),
    )


def _trainer(session: Session) -> str:
    """A running trainer or, failing that, a peer whose answer will say what is wrong."""
    peers = Operations(session).status(Role.PEER)
    return str(max(peers, key=lambda peer: (peer["healthy"], peer.get("trainer", False)))["name"])
