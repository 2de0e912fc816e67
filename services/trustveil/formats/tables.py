"""A data owner's tables and hierarchies."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.parallel import on_all_cores
from trustveil.errors import InvalidInput
from trustveil.formats.annotations import refuse_footer, refuse_units
from trustveil.formats.dates import DATE, dates_if_any, dates_in_format
from trustveil.formats.grid import Column, Grid, blank, flags, is_text, matches
from trustveil.formats.layout import Expectation
from trustveil.formats.numerals import as_numbers, at_limits, numbers_if_any, without_placeholders
from trustveil.formats.options import AS_FOUND, ReadOptions
from trustveil.formats.reading import read_grid

_MOST_ODD = 0.05


def read_table(
    path: Path,
    options: ReadOptions = AS_FOUND,
    numbers: Collection[str] = (),
    text: Collection[str] = (),
    missing: Mapping[str, Collection[str]] | None = None,
    date_formats: Mapping[str, str] | None = None,
    censored: Collection[str] = (),
    of_one_type: Collection[str] = (),
) -> pa.Table:
    """A table in which an empty cell is null.

    The columns named in `numbers` must hold numbers, and those in `text` stay as they are written.
    Any other becomes numbers or dates if every one of its cells is one. `missing` gives the
    words, in any case, that stand for an empty cell in one column. `date_formats` gives a column's
    own `strptime` format. In a `censored` column, a cell such as >89 is read as its limit. A column
    in `of_one_type` is refused if only a few odd cells keep it from being numbers or dates.
    """
    grid = _prepared(read_grid(path, options, Expectation()), missing or {}, censored)
    if not len(grid):
        raise InvalidInput(f"{path} has no rows of data")
    refuse_units(grid, options)
    refuse_footer(grid, options)
    named = (numbers, text, of_one_type)
    numeric, textual, uniform = ({grid.find(name) for name in names} for names in named)
    spellings = {grid.find(name): spelling for name, spelling in (date_formats or {}).items()}

    def interpret(at: int) -> Column:
        if at in spellings:
            return dates_in_format(grid, at, spellings[at])
        if at in numeric:
            return as_numbers(grid, at, options)
        if at in textual or not is_text(grid.columns[at]):
            return grid.columns[at]
        for reading in (dates_if_any, numbers_if_any):
            if (typed := reading(grid, at, options)) is not None:
                return typed
        if at in uniform:
            _refuse_odd_cells(grid, at)
        return grid.columns[at]

    return pa.table(on_all_cores(interpret, range(len(grid.names))), names=list(grid.names))


def read_hierarchy(path: Path, options: ReadOptions = AS_FOUND) -> list[list[str]]:
    """The rows of a file in ARX's form: no header, and each value followed by its labels."""
    grid = read_grid(path, options, Expectation(header=False))
    return grid.text_rows(0, len(grid))


def _refuse_odd_cells(grid: Grid, at: int) -> None:
    cells = without_placeholders(grid.columns[at])
    for kind, pattern in {"number": r"-?(0|[1-9][\d,]*)(\.\d+)?", "date": DATE}.items():
        odd = flags(cells.is_valid()) & ~flags(matches(cells, pattern))
        if 0 < odd.sum() <= _MOST_ODD * (len(cells) - cells.null_count):
            grid.refuse(
                odd, at, f"is not a {kind}, as the column's other cells are", "read-odd-cell"
            )


def _prepared(
    grid: Grid, missing: Mapping[str, Collection[str]], censored: Collection[str]
) -> Grid:
    columns = list(grid.columns)
    for name, markers in missing.items():
        if markers and (at := grid.find(name)) is not None and is_text(columns[at]):
            marked = pa.array([marker.strip().lower() for marker in markers])
            columns[at] = blank(columns[at], pc.is_in(pc.utf8_lower(columns[at]), marked))
    for name in censored:
        if (at := grid.find(name)) is not None and is_text(columns[at]):
            columns[at] = at_limits(columns[at])
    return replace(grid, columns=columns)
