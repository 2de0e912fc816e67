"""Cells from a sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from io import BytesIO, StringIO
from pathlib import Path
from typing import TypeAlias
from xml.etree import ElementTree

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from trustveil.errors import InvalidInput
from trustveil.formats.grid import Grid, text_column
from trustveil.formats.layout import SAMPLE_ROWS, Expectation, find_layout
from trustveil.formats.options import ReadOptions
from trustveil.formats.text import ARCHIVE_ERRORS, require_size

_Range: TypeAlias = tuple[tuple[int, int], tuple[int, int]]
_Formatting: TypeAlias = tuple[list[int], list[_Range]]
"""Hidden rows, numbered from 1, and merged cells. The library reads few of these."""

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_GROUPED = re.compile(r" *-?[1-9]\d{0,2}\.\d{3} *")
_BARE_FORMULA = re.compile(
    rb'<c r="(\w+)"(?![^>]* t="str")[^>]*><f\b[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)
_HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row\b(?=[^>]* hidden="(?:1|true)")[^>]* r="(\d+)"')


def read_workbook(content: bytes, path: Path, options: ReadOptions, expected: Expectation) -> Grid:
    try:
        archive = zipfile.ZipFile(BytesIO(content)) if content.startswith(b"PK") else None
        require_size(path, sum(part.file_size for part in archive.infolist()) if archive else 0)
        book = CalamineWorkbook.from_filelike(BytesIO(content))
        ods = archive is not None and "content.xml" in archive.namelist()
        load = partial(book.get_sheet_by_name, load_merged_cells=not ods)
        sheet = _sheet(book, load, path, options.sheet)
        cells, decimal = sheet.to_python(skip_empty_area=False), options.decimal or "."
        hidden, merged = _formatting(content, archive, sheet, path)
    except (CalamineError, SyntaxError, LookupError, ValueError, *ARCHIVE_ERRORS) as error:
        raise InvalidInput(f"{path} cannot be read as a workbook: {error}") from None
    # A number that is stored as text may come from a country where points separate thousands.
    texts = (cell for row in cells[:SAMPLE_ROWS] for cell in row if isinstance(cell, str))
    grouped = any(map(_GROUPED.fullmatch, texts))
    rows = [[_text(cell, decimal) for cell in row] for row in cells]
    del cells
    sample = [[c.strip() for c in row] for row in rows[: SAMPLE_ROWS + (options.skip_rows or 0)]]
    layout = find_layout(sample, path, options, expected)
    if layout.first_row == len(sample):
        raise InvalidInput(f"{path}: the sheet {sheet.name!r} is empty")
    start, stop = layout.first_data_row, len(rows) - (options.skip_footer or 0)
    for (top, left), (bottom, right) in merged:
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
    grid = Grid(path, names, columns, np.arange(start, stop) + 1, layout.header, may_group=grouped)
    unseen = np.isin(grid.lines, [line for line in hidden if line <= stop and any(rows[line - 1])])
    if unseen.any() and options.hidden_rows is None:
        raise InvalidInput(
            f"{grid.place(int(unseen.argmax()))} is hidden or filtered out "
            f"({unseen.sum():,} such rows in all)",
            "read-hidden",
        )
    return grid.where(~unseen) if options.hidden_rows == "skip" else grid


def _sheet(
    book: CalamineWorkbook, load: Callable[[str], CalamineSheet], path: Path, wanted: str | None
) -> CalamineSheet:
    names = book.sheet_names
    if wanted is None:
        sheets = list(map(load, names))
        shown = {
            each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible
        }
        tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
        longest = max((sheet.height for sheet in tables if sheet.name in shown), default=0)
        # A sheet of one row or one column is notes, unless it is longer than every table.
        used = [sheet for sheet in sheets if sheet in tables or sheet.height > longest]
        if len(used) > 1:
            raise InvalidInput(f"{path} has the sheets {[s.name for s in used]}", "read-sheet")
        return (used or sheets)[0]
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    found = (by_number | {name.casefold(): name for name in names}).get(wanted.casefold())
    if found is None:
        raise InvalidInput(f"{path} has no sheet {wanted!r}; it has {names}", "read-sheet")
    return load(found)


def _text(cell: object, decimal: str) -> str:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(abs(cell).total_seconds(), 3), 60)
        clock = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
        return "-" * (cell.days < 0) + clock.removesuffix(".000")
    if isinstance(cell, float | bool):
        return str(cell).lower().removesuffix(".0").replace(".", decimal)
    return str(cell)


def _formatting(
    content: bytes, archive: zipfile.ZipFile | None, sheet: CalamineSheet, path: Path
) -> _Formatting:
    if archive is None:
        return _xls_hidden_rows(content, sheet.name), sheet.merged_cell_ranges
    if "content.xml" in archive.namelist():
        return _ods_formatting(archive.read("content.xml"), sheet)
    if "xl/workbook.xml" in archive.namelist():
        return _xlsx_hidden_rows(archive, sheet.name, path), sheet.merged_cell_ranges
    return [], sheet.merged_cell_ranges


def _xlsx_hidden_rows(archive: zipfile.ZipFile, name: str, path: Path) -> list[int]:
    """Also refuses a formula that was never worked out, which the library reads as empty."""
    book, links = (
        ElementTree.fromstring(archive.read(f"xl/{part}"))
        for part in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    entry = {sheet.get("name"): sheet for sheet in book.iterfind(".//{*}sheet")}[name]
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    target = {each.get("Id"): each.get("Target", "") for each in links}[link]
    cells = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if b"</f>" in cells and (bare := _BARE_FORMULA.search(cells)):
        raise InvalidInput(
            f"{path}, cell {bare[1].decode()}: its formula has no saved value; "
            "open the file in a spreadsheet program and save it"
        )
    return list(map(int, _HIDDEN_ROW.findall(cells))) if b" hidden=" in cells else []


def _ods_formatting(content: bytes, sheet: CalamineSheet) -> _Formatting:
    hidden: list[int] = []
    merged: list[_Range] = []
    if b":visibility=" not in content and b"-spanned=" not in content:
        return hidden, merged
    tables = ElementTree.fromstring(content).iter(f"{_ODS}table")
    table = {each.get(f"{_ODS}name"): each for each in tables}[sheet.name]

    def number(element: ElementTree.Element, of: str) -> int:
        return int(element.get(f"{_ODS}number-{of}", 1))

    top = 0
    for row in table.iter(f"{_ODS}table-row"):
        below, left = top + number(row, "rows-repeated"), 0
        if row.get(f"{_ODS}visibility", "visible") != "visible":
            hidden += range(top + 1, min(below, sheet.total_height + 1) + 1)
        for cell in row:
            down, across = number(cell, "rows-spanned") - 1, number(cell, "columns-spanned") - 1
            if down or across:
                merged.append(((top, left), (top + down, left + across)))
            left += number(cell, "columns-repeated")
        top = below
    return hidden, merged


def _xls_hidden_rows(content: bytes, name: str) -> list[int]:
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=content, formatting_info=True, on_demand=True, logfile=StringIO()
        )
        return [at + 1 for at, row in book.sheet_by_name(name).rowinfo_map.items() if row.hidden]
    except Exception as error:  # On a damaged file, xlrd fails in many ways.
        raise ValueError(error) from error
