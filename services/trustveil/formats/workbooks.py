"""Cells from a sheet of an Excel or OpenDocument workbook."""

import zipfile
from io import BytesIO
from pathlib import Path

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.errors import InvalidInput
from trustveil.formats.grid import Column, Grid, blank, matches, normalised
from trustveil.formats.layout import SAMPLE_ROWS, Expectation, find_layout
from trustveil.formats.options import ReadOptions
from trustveil.formats.text import require_size


def read_workbook(content: bytes, path: Path, options: ReadOptions, expected: Expectation) -> Grid:
    try:
        if zipfile.is_zipfile(BytesIO(content)):
            parts = zipfile.ZipFile(BytesIO(content)).infolist()
            require_size(path, sum(part.file_size for part in parts))
        book = fastexcel.read_excel(content)
        name = _sheet_name(book, path, options.sheet)
        text, numbers = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind).to_arrow()
            for kind in ("string", "float")
        )
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0]
        raise InvalidInput(f"{path} cannot be read as a workbook: {cause}") from None
    columns = [
        _as_typed(pa.chunked_array([shown]), pa.chunked_array([exact]))
        for shown, exact in zip(text.columns, numbers.columns, strict=True)
    ]
    head = [column[: SAMPLE_ROWS + (options.skip_rows or 0)].to_pylist() for column in columns]
    sample = [[(cell or "").strip() for cell in row] for row in zip(*head, strict=True)]
    layout = find_layout(sample, options, expected)
    if layout.first_row == len(sample):
        raise InvalidInput(f"{path}: the sheet {name!r} is empty")
    start, stop = layout.first_data_row, len(text) - (options.skip_footer or 0)
    names = sample[layout.first_row] if layout.header else [""] * len(columns)
    body = [column[start:stop] for column in columns]
    return Grid(path, names, body, np.arange(start, stop) + 1, layout.header)


def _sheet_name(book: fastexcel.ExcelReader, path: Path, wanted: str | None) -> str:
    names = book.sheet_names
    if wanted is None:
        if len(names) == 1:
            return names[0]
        sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in names]
        # A sheet of one row or one column is notes, if another holds a table.
        used = [sheet.name for sheet in sheets if min(sheet.height, sheet.width) > 1]
        used = used or [sheet.name for sheet in sheets if sheet.height]
        if len(used) > 1:
            raise InvalidInput(f"{path} has the sheets {used}; choose one with --sheet")
        return (used or names)[0]
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    found = (by_number | {name.casefold(): name for name in names}).get(wanted.casefold())
    if found is None:
        raise InvalidInput(f"{path} has no sheet {wanted!r} (--sheet); it has {names}")
    return found


def _as_typed(shown: Column, exact: Column) -> Column:
    """Undo what fastexcel does to text: nine decimals, midnight on dates and a day on times."""
    figures = blank(shown, pc.invert(matches(shown, r"-?\d+(\.\d{1,9})?")))
    rounded = pc.not_equal(figures.cast(pa.float64()), exact).fill_null(False)
    cells: Column = pc.if_else(rounded, exact.cast(pa.string()), shown)
    cells = pc.replace_substring_regex(cells, r"^1899-12-31 (\d\d:[\d:.]+)$", r"\1")
    cells = pc.replace_substring_regex(cells, r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1")
    return pc.replace_substring(normalised(cells, "NFC"), "\N{NO-BREAK SPACE}", " ")
