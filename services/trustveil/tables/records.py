"""What the owner is told of a level, as plain values that need no array library."""

from dataclasses import dataclass

from trustveil.tables.manifest_fields import TrustLevel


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
