"""Learning at home: turning it on and off, and measuring what each source is worth."""

from dataclasses import fields

from trustveil.client.session import Session
from trustveil.recommend.home.benefit_report import BenefitRow, PeerBenefit
from trustveil.transport.concurrency import fan_out_to_any
from trustveil.wire.v1 import home_pb2 as pb
from trustveil.wire.v1.home_pb2_grpc import HomeServiceStub

_FIT_SECONDS = 600.0


def benefit(session: Session, peer: str | None = None) -> list[PeerBenefit]:
    """For each of the member's peers: its lists' quality alone, and with each source."""

    def measure(name: str) -> PeerBenefit:
        found = session.stub(name, HomeServiceStub).GetBenefit(pb.GetBenefitRequest(), _FIT_SECONDS)
        names = [field.name for field in fields(BenefitRow)]
        rows = (BenefitRow(**{key: getattr(row, key) for key in names}) for row in found.rows)
        return PeerBenefit(name, found.users, tuple(found.notes), tuple(rows))

    peers = session.router.chosen(peer)
    answers, _ = fan_out_to_any(peers, measure)
    return [answers.get(n) or PeerBenefit(n, 0, ("the peer did not answer",), ()) for n in peers]


def learn_at_home(
    session: Session, enabled: bool | None = None, peer: str | None = None
) -> dict[str, bool]:
    """Whether each peer learns from its own users, after any change that `enabled` asks for."""
    request = pb.SetLearningRequest(enabled=enabled)
    return {
        name: session.stub(name, HomeServiceStub).SetLearning(request, _FIT_SECONDS).enabled
        for name in session.router.chosen(peer)
    }
