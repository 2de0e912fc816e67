"""What the owner's service says about tables. Each record mirrors a message in owner.proto."""

from dataclasses import dataclass

from trustveil.tables.manifest_fields import TrustLevel


@dataclass(frozen=True)
class Grant:
    recipient: str
    level: str


@dataclass(frozen=True)
class ColumnRole:
    name: str
    role: str


@dataclass(frozen=True)
class TableSummary:
    name: str
    rows: int
    batches: int
    released: bool
    """Whether a copy has been fetched, after which the table cannot be replaced."""
    columns: tuple[ColumnRole, ...]
    levels: tuple[TrustLevel, ...]
    """The most trusted first."""
    grants: tuple[Grant, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Offer:
    """A table as a recipient sees it: their own level first, then those they may also fetch."""

    table: str
    levels: tuple[TrustLevel, ...]


@dataclass(frozen=True)
class LevelFigures:
    level: TrustLevel
    rows: int
    smallest_class: int
    """The fewest people who share their quasi cells; 0 if there is no quasi column."""
    loss: float
    """The share of the quasi columns' detail that is lost."""
    numeric_error: float
    """The least mean squared error, in variances, promised of a linear reconstruction."""


@dataclass(frozen=True)
class LedgerEntry:
    time: str
    """ISO 8601, in UTC."""
    event: str
    """add, replace, append, overlap, grant, withdraw, release, refuse or remove."""
    caller: str
    recipient: str
    level: str
    detail: str
