"""What the owner's service says about tables. Each record mirrors a message in owner.proto."""

from dataclasses import dataclass

from trustveil.tables.manifest_fields import TrustLevel


@dataclass(frozen=True)
class Grant:
    recipient: str
    level: str


@dataclass(frozen=True)
class Granted:
    level: TrustLevel
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ColumnSummary:
    name: str
    role: str


@dataclass(frozen=True)
class TableSummary:
    name: str
    rows: int
    """Those in batches, less any that were erased or are gone."""
    batches: int
    released: bool
    """Whether a copy has been fetched, after which the table cannot be replaced."""
    columns: tuple[ColumnSummary, ...]
    levels: tuple[TrustLevel, ...]
    """The most trusted first."""
    grants: tuple[Grant, ...]
    notes: tuple[str, ...]
    edition: int = 1
    waiting: int = 0
    """New rows that are too few for a batch."""


@dataclass(frozen=True)
class GrantedTable:
    """A table as a recipient sees it: their own level first, then those they may also fetch."""

    table: str
    levels: tuple[TrustLevel, ...]


@dataclass(frozen=True)
class LevelCost:
    """What an edition does to one level of real rows."""

    level: str
    rows_before: int
    rows_after: int
    bystanders: int
    """Rows that stay in the table but leave this level, to hide those that must go."""


@dataclass(frozen=True)
class Holding:
    """The latest edition that a recipient has fetched at a level of real rows."""

    recipient: str
    level: str
    edition: int


@dataclass(frozen=True)
class EditionReport:
    """What a refresh or an erasure did or, in a dry run, would do. The counts are of rows."""

    table: str
    edition: int
    dry_run: bool
    added: int = 0
    changed: int = 0
    removed: int = 0
    skipped: int = 0
    """Rows of an extract that stay out, because they were erased or had gone before."""
    waiting: int = 0
    levels: tuple[LevelCost, ...] = ()
    earlier_holders: tuple[Holding, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class LedgerEntry:
    time: str
    """ISO 8601, in UTC."""
    event: str
    """add, replace, append, refresh, erase, regroup, outdated, overlap, grant, withdraw, release,
    refuse or remove.
    """
    caller: str
    recipient: str
    level: str
    detail: str
