"""What each source is worth to one peer, as the peer measures it and the client returns it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BenefitRow:
    name: str
    description: str
    ndcg: float
    """nDCG@10 on items that were hidden from the peer's own users' histories."""
    low: float
    high: float
    gain: float
    """The difference from the row `alone`. Both intervals are of 95%, over users."""
    gain_low: float
    gain_high: float


@dataclass(frozen=True)
class PeerBenefit:
    peer: str
    users: int
    """How many were tested."""
    notes: tuple[str, ...]
    rows: tuple[BenefitRow, ...]
