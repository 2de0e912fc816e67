"""What a reader took from a file, for a command to tell its user."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ReadSummary:
    path: Path
    rows: int
    columns: Mapping[str, str]
    """The column that was used for each purpose, such as "user"."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """How many rows were read but not used, by reason."""
    by_position: bool = False
    """Whether only their order told the users' column from the items'."""

    def __str__(self) -> str:
        used = ", ".join(f"{purpose}: {name}" for purpose, name in self.columns.items())
        dropped = ", ".join(f"{count:,} {why}" for why, count in self.left_out.items() if count)
        return f"Read {self.rows:,} row{'s' * (self.rows != 1)} from {self.path} ({used})." + (
            f" Left out: {dropped}." if dropped else ""
        )
