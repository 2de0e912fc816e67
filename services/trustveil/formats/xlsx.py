"""A table as an Excel workbook, in which text stays text."""

from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from trustveil.errors import LimitExceeded
from trustveil.formats.grid import Column

WORKBOOK_ROWS = 1_048_575
WORKBOOK_COLUMNS = 16_384
WORKBOOK_CELL_CHARACTERS = 32_767

_ZIP64_CELLS = 10_000_000
_BATCH_ROWS = 1 << 14


def write_workbook(batches: pa.RecordBatchReader, stream: BinaryIO) -> None:
    import xlsxwriter

    table = batches.read_all()
    if len(table) > WORKBOOK_ROWS or table.num_columns > WORKBOOK_COLUMNS:
        raise LimitExceeded(
            f"a workbook holds {WORKBOOK_ROWS:,} rows of {WORKBOOK_COLUMNS:,} columns, and this "
            f"table has {len(table):,} of {table.num_columns:,}; write .csv or .parquet"
        )
    settings = {"constant_memory": True, "use_zip64": len(table) * table.num_columns > _ZIP64_CELLS}
    # The library keeps rows in temporary files, which it leaves behind if the write fails.
    with (
        TemporaryDirectory() as scratch,
        xlsxwriter.Workbook(stream, {**settings, "tmpdir": scratch}) as book,
    ):
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        writers = []
        for at, field in enumerate(table.schema):
            column, write, style = _for_workbook(table.column(at), sheet)
            table = table.set_column(at, field.name, column)
            writers.append((write, book.add_format({"num_format": style}) if style else None))
            sheet.set_column(at, at, max(len(field.name), len(style), 10) + 2)
            sheet.write_string(0, at, field.name)
        rows = (
            row
            for batch in table.to_batches(_BATCH_ROWS)
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True)
        )
        for number, row in enumerate(rows, 1):
            for at, cell in enumerate(row):
                if cell is not None:
                    writers[at][0](number, at, cell, writers[at][1])


def _for_workbook(column: Column, sheet: Any) -> tuple[Column, Callable[..., int], str]:
    """A column as a workbook can hold it, the sheet's method for its cells, and their format."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _for_workbook(column.cast(kind.value_type), sheet)
    if pa.types.is_timestamp(kind) and kind.unit == "ns":  # Finer than a workbook or Python holds.
        return _for_workbook(column.cast(pa.timestamp("us", kind.tz), safe=False), sheet)
    if pa.types.is_decimal(kind) and kind.precision <= 15:
        return column, sheet.write_number, ""
    if pa.types.is_boolean(kind):
        return column, sheet.write_boolean, ""
    if pa.types.is_floating(kind) and pc.all(pc.is_finite(column), min_count=0).as_py():
        return column, sheet.write_number, ""
    ordered = pa.types.is_integer(kind) or pa.types.is_date(kind) or pa.types.is_timestamp(kind)
    low, high = (pc.min(column).as_py(), pc.max(column).as_py()) if ordered else (None, None)
    # A workbook keeps 15 digits, and has no dates before 1900.
    if pa.types.is_integer(kind) and max(-(low or 0), high or 0) < 10**15:
        return column, sheet.write_number, ""
    if pa.types.is_date(kind) and low and low.year > 1900:
        return column, sheet.write_datetime, "yyyy-mm-dd"
    if pa.types.is_timestamp(kind) and kind.tz is None and low and low.year > 1900:
        return column, sheet.write_datetime, "yyyy-mm-dd hh:mm:ss"
    text: Column = column.cast(pa.string())
    # A workbook counts in UTF-16, in which an emoji is two characters.
    wide = pc.count_substring_regex(text, r"[^\x00-\x{FFFF}]")
    if (pc.max(pc.add(pc.utf8_length(text), wide)).as_py() or 0) > WORKBOOK_CELL_CHARACTERS:
        raise LimitExceeded(
            f"a workbook's cell holds {WORKBOOK_CELL_CHARACTERS:,} characters, and this table has "
            "a longer one; write .csv or .parquet"
        )
    return text, sheet.write_string, ""
