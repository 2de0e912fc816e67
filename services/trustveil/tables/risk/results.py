"""The figures of a table's report, as plain values that need no array library.

They are true statistics of the table, and so are for its owner, not for a recipient.
"""

import math
from dataclasses import dataclass
from typing import Self

from trustveil.tables.manifest_fields import TrustLevel

_Z = 1.96


@dataclass(frozen=True)
class Share:
    """A share from 0 to 1, with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, successes: float, tries: int) -> Self:
        """With Wilson's interval."""
        centre = (successes + _Z**2 / 2) / (tries + _Z**2)
        margin = _Z * math.sqrt(successes * (1 - successes / tries) + _Z**2 / 4) / (tries + _Z**2)
        return cls(successes / tries, max(centre - margin, 0), min(centre + margin, 1))


@dataclass(frozen=True)
class AttackResult:
    """How often an attack succeeds on people in the table, and on people left out of it."""

    members: Share
    control: Share
    risk: Share
    """Of the attacks that would fail on an outsider, the share that succeed on a member."""

    @classmethod
    def of(cls, members: Share, control: Share) -> Self:
        """The interval is Newcombe's for the difference, scaled as the difference is."""
        gap, room = members.value - control.value, max(1 - control.value, 1e-9)
        below = math.hypot(members.value - members.low, control.high - control.value)
        above = math.hypot(members.high - members.value, control.value - control.low)
        risk = (min(max(end / room, 0), 1) for end in (gap, gap - below, gap + above))
        return cls(members, control, Share(*risk))


@dataclass(frozen=True)
class RowSearch:
    """How often someone who knows a member's quasi cells and more finds that member's row."""

    numbers: int
    """How many numeric cells they know."""
    everything: bool
    """Whether they know every released cell."""
    found: Share


@dataclass(frozen=True)
class LevelAttacks:
    singling_out: AttackResult
    linkage: AttackResult | None
    """None with only one column."""
    inference: AttackResult | None
    """Over all of `inference_by_column`; None if there is no sensitive column."""
    inference_by_column: dict[str, AttackResult]
    row_searches: tuple[RowSearch, ...]
    """Empty for a synthetic level, which has nobody's row."""


@dataclass(frozen=True)
class ClassRisk:
    """How many people look alike in a copy of real rows."""

    smallest: int
    """Among quasi and `keep` cells, which are those that are not randomised."""
    mean_risk: float
    """The chance of picking a member's row from those cells alone, averaged over the rows."""


@dataclass(frozen=True)
class ReleasedColumn:
    name: str
    treatment: str
    shares: tuple[float, ...]
    """In the bins of the column's `TrueColumn`. A range is spread over the values under it."""
    distance: float
    """The total variation from the true shares: 0 is the same, 1 has nothing in common."""
    suppressed: float
    """The share of cells that read `*`."""


@dataclass(frozen=True)
class TrueColumn:
    name: str
    role: str
    bins: tuple[str, ...] = ()
    """Empty for a column that is not pictured."""
    shares: tuple[float, ...] = ()


@dataclass(frozen=True)
class LevelReport:
    level: TrustLevel
    guarantee: str
    rows: int = 0
    columns: tuple[ReleasedColumn, ...] = ()
    """Empty if the level cannot be granted, for the reason in `notes`."""
    classes: ClassRisk | None = None
    attacks: LevelAttacks | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class TableReport:
    table: str
    rows: int
    people: int
    members: int
    """How many people the attacked trial copies were made from. The control has as many."""
    columns: tuple[TrueColumn, ...]
    levels: tuple[LevelReport, ...]
    """From the most trusted to the least."""
    notes: tuple[str, ...]
