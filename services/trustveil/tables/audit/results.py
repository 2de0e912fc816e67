"""What an audit found. A figure is None where the table has no column that it applies to.

An error is the attacker's mean squared error as a share of the column's variance: 0 is the true
values, and 1 is no better than guessing the mean.
"""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

POOLED = "pooled"
LEGEND = (
    "An error of 0 gives the true numbers, and 1 no more than their mean. `pooled` joins all the "
    "copies row by row, and should do no better than the most trusted alone. Had the draws been "
    "independent, a holder would have gained by pooling their level with the less trusted ones."
)
_DIGITS = 3
_FIGURES = {
    "smallest_class": "Fewest people who share quasi cells",
    "smallest_class_with_kept": "Fewest who share quasi and kept cells",
    "loss": "Detail lost from quasi cells, 0 to 1",
    "promised_error": "Error that the noise promises",
    "linear_error": "Error of a linear attacker",
    "independent_linear_error": "  had the draws been independent",
    "aware_error": "Error of one who knows the distributions",
    "independent_aware_error": "  had the draws been independent",
    "informed_error": "Error of one who reads every column",
    "guessed": "Share of categories guessed right",
    "independent_guessed": "  had the draws been independent",
    "guessed_without_copy": "  with no copy at all",
}


@dataclass(frozen=True)
class ColumnFigures:
    """The errors on a numeric column, or how often a category column is guessed right."""

    column: str
    linear_error: float | None = None
    aware_error: float | None = None
    informed_error: float | None = None
    guessed: float | None = None


@dataclass(frozen=True)
class AuditRow:
    """One level's copy, or all of them joined row by row. Figures are means over the columns."""

    level: str
    smallest_class: int | None
    """The fewest people who share their quasi cells."""
    smallest_class_with_kept: int | None
    """The fewest who share their `keep` cells too."""
    loss: float | None
    """0 for exact quasi cells, 1 for suppressed ones. Pooled, it is the most trusted level's."""
    promised_error: float | None
    linear_error: float | None
    """Of the best linear estimate from the numeric columns."""
    aware_error: float | None
    """Of an attacker who also knows how the numeric columns are distributed."""
    informed_error: float | None
    """Of one who also reads the quasi, category and `keep` columns, which noise does not cover."""
    guessed: float | None
    """The share of category cells guessed right by an attacker who knows their frequencies."""
    independent_linear_error: float | None
    """The control: this level pooled with the less trusted ones, had each been drawn by itself."""
    independent_aware_error: float | None
    independent_guessed: float | None
    columns: tuple[ColumnFigures, ...]


@dataclass(frozen=True)
class TableAudit:
    rows: tuple[AuditRow, ...]
    """The levels from the most trusted to the least, and then all of them pooled."""
    guessed_without_copy: float | None
    """The share of category cells that are their column's commonest value."""
    notes: tuple[str, ...]

    def to_table(self) -> pa.Table:
        """For a file or a pipe: a row for each level, and a column for each figure that applies."""
        return pa.table({"level": [row.level for row in self.rows], **self._figures()})

    def to_summary(self) -> pa.Table:
        """For a terminal: the same figures described in words, with the levels side by side."""
        figures = self._figures()
        levels = [pa.array(values, pa.float64()) for values in zip(*figures.values(), strict=True)]
        described = pa.array([_FIGURES[figure] for figure in figures], pa.string())
        return pa.table([described, *levels], ["figure", *(row.level for row in self.rows)])

    def _figures(self) -> dict[str, list[float]]:
        rows = [
            vars(row) | {"guessed_without_copy": self.guessed_without_copy} for row in self.rows
        ]
        found: dict[str, list[Any]] = {figure: [row[figure] for row in rows] for figure in _FIGURES}
        return {
            figure: [round(value, _DIGITS) for value in values]
            for figure, values in found.items()
            if None not in values
        }
