"""Cells from a sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from trustveil.errors import InvalidInput
from trustveil.formats.grid import Grid, text_column
from trustveil.formats.layout import SAMPLE_ROWS, Expectation, find_layout
from trustveil.formats.options import ReadOptions
from trustveil.formats.text import require_size

_HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row\b(?=[^>]* hidden="(?:1|true)")[^>]* r="(\d+)"')


def read_workbook(content: bytes, path: Path, options: ReadOptions, expected: Expectation) -> Grid:
    try:
        archive = zipfile.ZipFile(BytesIO(content)) if content.startswith(b"PK") else None
        require_size(path, sum(part.file_size for part in archive.infolist()) if archive else 0)
        book = CalamineWorkbook.from_filelike(BytesIO(content))
        merged = not archive or "mimetype" not in archive.namelist()  # Not read from OpenDocument.
        load = partial(book.get_sheet_by_name, load_merged_cells=merged)
        sheet = _sheet(book.sheet_names, load, path, options.sheet)
        rows = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
        hidden = _hidden_rows(archive, sheet.name) if archive else []
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise InvalidInput(f"{path} cannot be read as a workbook: {error}") from None
    sample = [[c.strip() for c in row] for row in rows[: SAMPLE_ROWS + (options.skip_rows or 0)]]
    layout = find_layout(sample, options, expected)
    if layout.first_row == len(sample):
        raise InvalidInput(f"{path}: the sheet {sheet.name!r} is empty")
    start, stop = layout.first_data_row, len(rows) - (options.skip_footer or 0)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if start + (options.header_rows or 1) - 1 <= top < stop and any(rows[top][left:][:1]):
            if right > left:
                raise InvalidInput(
                    f"{path}, row {top + 1}: {rows[top][left][:40]!r} is merged across columns "
                    f"{left + 1} to {right + 1}",
                    "read-merged",
                )
            for row in rows[top : bottom + 1]:
                row[left] = rows[top][left]
    names = sample[layout.first_row] if layout.header else [""] * len(rows[0])
    columns = [text_column([row[at] for row in rows[start:stop]]) for at in range(len(names))]
    grid = Grid(path, names, columns, np.arange(start, stop) + 1, layout.header)
    unseen = np.isin(grid.lines, [line for line in hidden if line <= stop and any(rows[line - 1])])
    if unseen.any() and options.hidden_rows is None:
        raise InvalidInput(
            f"{grid.place(int(unseen.argmax()))} is hidden or filtered out "
            f"({unseen.sum():,} such rows in all)",
            "read-hidden",
        )
    return grid.where(~unseen) if options.hidden_rows == "skip" else grid


def _sheet(
    names: list[str], load: Callable[[str], CalamineSheet], path: Path, wanted: str | None
) -> CalamineSheet:
    if wanted is None:
        sheets = list(map(load, names))
        # A sheet of one row or one column is notes, if another holds a table.
        used = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
        used = used or [sheet for sheet in sheets if sheet.height]
        if len(used) > 1:
            raise InvalidInput(f"{path} has the sheets {[s.name for s in used]}", "read-sheet")
        return (used or sheets)[0]
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    found = (by_number | {name.casefold(): name for name in names}).get(wanted.casefold())
    if found is None:
        raise InvalidInput(f"{path} has no sheet {wanted!r}; it has {names}", "read-sheet")
    return load(found)


def _text(cell: object) -> str:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(abs(cell).total_seconds()), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, float | bool):
        return str(cell).lower().removesuffix(".0")
    return str(cell)


def _hidden_rows(archive: zipfile.ZipFile, name: str) -> list[int]:
    """Their numbers from 1, in an .xlsx. The library reads no formatting, which this is."""
    if "xl/workbook.xml" not in archive.namelist():
        return []
    book, links = (
        ElementTree.fromstring(archive.read(f"xl/{part}"))
        for part in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    entry = {sheet.get("name"): sheet for sheet in book.iterfind(".//{*}sheet")}[name]
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    target = {each.get("Id"): each.get("Target", "") for each in links}[link]
    cells = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    return list(map(int, _HIDDEN_ROW.findall(cells))) if b" hidden=" in cells else []
