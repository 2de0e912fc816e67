"""Rows of units, totals or notes, which would pass for data and turn numbers into text."""

import re

from trustveil.errors import InvalidInput
from trustveil.formats.grid import Grid, is_text
from trustveil.formats.layout import SAMPLE_ROWS, Columns, filled
from trustveil.formats.options import ReadOptions

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)


def refuse_units(grid: Grid, options: ReadOptions) -> None:
    if options.skip_rows is not None or not _may_be_annotated(grid):
        return
    first, *others = grid.text_rows(0, min(len(grid) - 1, SAMPLE_ROWS))
    labels, values = Columns(others).votes(first)
    if labels > values or set(first) == {"", "-"}:
        raise InvalidInput(
            f"{grid.place(0)} holds units or a second header, not data; delete it, or give "
            f"--skip-rows {grid.lines[0]} --no-header --names NAME,NAME,... "
            f"(or --skip-rows {grid.lines[0] - 1 - grid.header} if it is data)"
        )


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
            f"{grid.place(len(grid) - 1)}: {lead[:40]!r} begins a total or a note, not data; "
            "give --skip-footer 1 to leave it out (or --skip-footer 0 if it is data)"
        )


def _may_be_annotated(grid: Grid) -> bool:
    return len(grid) > 2 and all(map(is_text, grid.columns))
