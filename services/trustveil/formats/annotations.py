"""Rows of units, totals or notes, which would pass for data and turn numbers into text."""

import re

from trustveil.errors import InvalidInput
from trustveil.formats.grid import Grid, is_text
from trustveil.formats.layout import SAMPLE_ROWS, Columns, filled
from trustveil.formats.options import ReadOptions

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)


def refuse_units(grid: Grid, options: ReadOptions) -> None:
    if options.header_rows is not None or not _may_be_annotated(grid):
        return
    rows = grid.text_rows(0, min(len(grid) - 1, SAMPLE_ROWS))
    extra = 0
    while extra < len(rows) - 1 and _is_label_row(rows[extra], rows[extra + 1 :]):
        extra += 1
    # A header that spans columns leaves them nameless, and the ids' column has no second line.
    nameless = any(re.fullmatch(r"column\d+", name) for name in grid.names[1:])
    if nameless and not rows[0][0] and all(row[0] for row in rows[1:]):
        extra = extra or 1
    if extra and grid.header:
        raise InvalidInput(
            f"{grid.place(0)} holds units or a second header, not data",
            f"read-header-rows {extra + 1}",
        )


def _is_label_row(row: list[str], below: list[list[str]]) -> bool:
    labels, values = Columns(below).votes(row)
    return labels > values or set(row) == {"", "-"}


def refuse_footer(grid: Grid, options: ReadOptions, notes: bool = True) -> None:
    """Refuse a last row of totals and, if `notes`, one of words where the others have figures."""
    if options.skip_footer is not None or not _may_be_annotated(grid):
        return
    *others, last = grid.text_rows(max(0, len(grid) - SAMPLE_ROWS), len(grid))
    labels, values = Columns(others).votes(last)
    lead = next((cell for cell in last if cell), "")
    note = labels > values or (filled(last) == 1 and min(map(filled, others)) > 2)
    if (notes and note) or (_TOTAL.fullmatch(lead) and not any(lead in row for row in others)):
        raise InvalidInput(
            f"{grid.place(len(grid) - 1)}: {lead[:40]!r} begins a total or a note, not data",
            "read-footer",
        )


def _may_be_annotated(grid: Grid) -> bool:
    return len(grid) > 2 and all(map(is_text, grid.columns))
