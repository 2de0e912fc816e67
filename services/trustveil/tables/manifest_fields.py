"""What a recipient is told about a copy, as plain values that need no array library."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from trustveil.tables.synthetic.facts import SyntheticFacts


@dataclass(frozen=True)
class TrustLevel:
    """A setting that no column needs has its neutral value. `epsilon` marks a synthetic level."""

    name: str
    noise: float = 0.0
    k: int = 1
    replace: float = 0.0
    l: int = 1  # noqa: E741
    t: float = 1.0
    epsilon: float | None = None


@dataclass(frozen=True)
class ColumnNote:
    name: str
    role: str
    treatment: str
    correction: str
    """What an analyst must allow for."""
    scale: Literal["rank", "linear", "rotated"] | None = None
    """Of a numeric column: what the noise was added to."""
    noise: float = 0.0
    """The noise's variance, as a multiple of the column's own on that scale."""
    deviation: float | None = None
    """On the linear scale, the standard deviation to three digits, unless outliers rule it."""
    step: float | None = None
    """What the numbers are rounded to."""
    labels: Literal["ranges", "dates", "hierarchy", "prefix", "values"] | None = None
    """Of a quasi column: what its labels are."""
    range_ends: Literal["closed", "half-open"] | None = None
    """Whether "30 to 40" includes 40."""
    covers: dict[str, tuple[str, ...]] | None = None
    """For each label of a hierarchy file, the values under it that are not rare."""
    censored: bool = False
    """Whether the lowest and highest values may stand for anything beyond them."""


@dataclass(frozen=True)
class Replacement:
    """With the chance `rate`, a row's cells in `columns` give way to one of `values`."""

    columns: tuple[str, ...]
    rate: float
    values: tuple[tuple[str | None, ...], ...]
    """As they are written in CSV; None is an empty cell."""
    chances: tuple[float, ...]
    """Of each of `values`, whatever the true cells are."""

    @classmethod
    def of(
        cls,
        columns: tuple[str, ...],
        rate: float,
        draws: Iterable[tuple[tuple[str | None, ...], float]],
    ) -> Self:
        """From values with chances, which may repeat, and fall short of 1 if rows are exempt."""
        chances: dict[tuple[str | None, ...], float] = defaultdict(float)
        for values, chance in draws:
            chances[values] += chance
        total = sum(chances.values())
        ordered = tuple(sorted(chances, key=repr))
        shares = tuple(round(chances[values] / total, 12) for values in ordered)
        return cls(columns, round(rate * total, 12), ordered, shares)


@dataclass(frozen=True)
class Manifest:
    table: str
    level: TrustLevel
    rows: int
    columns: tuple[ColumnNote, ...]
    notes: tuple[str, ...]
    replacements: tuple[Replacement, ...] = ()
    """One for each group of category columns."""
    emptiness: tuple[Replacement, ...] = ()
    """One for each group of numeric columns with empty cells; values are "empty" or "filled"."""
    correlation: tuple[tuple[float, ...], ...] = ()
    """Of the noise between the copy's numeric columns; empty if they are rotated or very many."""
    rows_per_person: int = 1
    """How many rows the person of an average row has, rounded up."""
    synthetic: tuple[SyntheticFacts, ...] = ()
    """Of a synthetic copy: what was measured, and with how much noise."""
    edition: int = 1
    missing_rows: int = 0
    """Rows of earlier editions that this one lacks."""
    waiting: bool = False
    """Whether new rows are held back until they are enough for a batch."""
