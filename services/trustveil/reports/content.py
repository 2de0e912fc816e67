"""What a report says. All text is plain text, and is escaped when the page is made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Cell: TypeAlias = str | float | None
Style: TypeAlias = Literal["line", "dashed", "cloud", "mark"]
Verdict: TypeAlias = Literal["agrees", "partly", "disagrees"]


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    folded: bool = False
    """Shown only once the reader opens it."""


@dataclass(frozen=True)
class Series:
    label: str
    x: Sequence[float] | Sequence[str]
    """Text makes the axis a list of categories."""
    y: Sequence[float]
    style: Style = "line"
    """A cloud is many faint points; a mark is a few that stand out."""


@dataclass(frozen=True)
class Panel:
    """One pair of axes. A label has the same colour in every panel of a chart."""

    x_label: str
    y_label: str
    series: Sequence[Series]
    title: str = ""
    references: Mapping[str, float] = field(default_factory=dict)
    """Level lines to compare with, by label."""
    log_x: bool = False


@dataclass(frozen=True)
class Chart:
    caption: str
    """What to see in it."""
    panels: Sequence[Panel]
    same_y: bool = False


@dataclass(frozen=True)
class Distribution:
    """Shares of the same bins: the true ones, and those of other versions by name."""

    title: str
    bins: Sequence[str]
    true: Sequence[float]
    others: Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Gallery:
    """Many small bar charts. They are drawn in HTML, which is far quicker than a Chart."""

    distributions: Sequence[Distribution]


Block: TypeAlias = str | Table | Chart | Gallery


@dataclass(frozen=True)
class Claim:
    """What a paper says, beside what was measured."""

    paper: str
    measured: str
    verdict: Verdict


def verdict(*parts_hold: bool) -> Verdict:
    return "agrees" if all(parts_hold) else "partly" if any(parts_hold) else "disagrees"


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    """Paragraphs, tables and charts, in order."""


@dataclass(frozen=True)
class Report:
    title: str
    summary: Sequence[str]
    """The findings, a paragraph each."""
    facts: Mapping[str, str]
    """What was run, and on what."""
    sections: Sequence[Section]
    claims: Sequence[Claim] = ()
    figures: Mapping[str, Any] = field(default_factory=dict)
    """The results under lasting names, for programs that read the JSON twin."""
    notice: str = ""
    """A warning above all else, and at the foot."""
