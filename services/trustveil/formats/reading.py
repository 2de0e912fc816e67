"""The one way in for a file of rows and columns, whatever its format."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.parallel import on_all_cores
from trustveil.arrays.rows import Bools
from trustveil.errors import InvalidInput, LimitExceeded
from trustveil.formats.delimited import read_delimited
from trustveil.formats.grid import Column, Grid, arrow_buffer, blank, flags, is_text
from trustveil.formats.layout import Expectation
from trustveil.formats.options import ReadOptions
from trustveil.formats.text import decode, read_bytes, require_size

MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET_SIGNATURE = b"PAR1"


def read_grid(path: Path, options: ReadOptions, expected: Expectation) -> Grid:
    """The file's cells, less titles, blank rows and nameless blank columns. It may have no rows."""
    try:
        grid = _read_format(path, options, expected)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InvalidInput(f"{path} cannot be read as a table: {error}") from None
    _require_shape(path, len(grid), len(grid.columns))
    columns = on_all_cores(lambda column: _trimmed(column, options.missing), grid.columns)
    used = [
        at for at, column in enumerate(columns) if grid.names[at] or column.null_count < len(column)
    ]
    # Without a header a column is known by its place, which an empty one still holds.
    kept = used if grid.header else list(range(max(used, default=-1) + 1))
    names = options.names or [grid.names[at] for at in kept]
    if len(names) != len(kept):
        raise InvalidInput(f"{path} has {len(kept)} columns, but --names gives {len(names)}")
    quoted = np.zeros(len(grid), np.bool_)
    if grid.separator and len(grid.columns) == len(kept) == 1:
        quoted = flags(pc.equal(grid.columns[0], pa.scalar("")))
    grid = replace(
        grid,
        names=_distinct(names),
        columns=[columns[at] for at in kept],
        header=grid.header or bool(options.names),
    )
    return _without_blank_rows(grid, quoted)


def _read_format(path: Path, options: ReadOptions, expected: Expectation) -> Grid:
    if path.suffix.lower() == ".parquet" and path.is_file():
        return _read_parquet(pa.OSFile(str(path), "rb"), path)
    content = read_bytes(path)
    if content.startswith(_PARQUET_SIGNATURE) and b"\0" in content[-8:]:
        return _read_parquet(pa.BufferReader(arrow_buffer(content)), path)
    if content.startswith(_WORKBOOK_SIGNATURES):
        from trustveil.formats.workbooks import read_workbook

        return read_workbook(content, path, options, expected)
    text = decode(content, path, options.encoding)
    del content
    return read_delimited(text, path, options, expected)


def _read_parquet(source: pa.NativeFile, path: Path) -> Grid:
    from pyarrow import parquet

    file = parquet.ParquetFile(source, pre_buffer=False)
    metadata = file.metadata
    _require_shape(path, metadata.num_rows, metadata.num_columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    require_size(path, sum(group.total_byte_size for group in groups))
    # pandas stores a frame's row numbers under such names.
    table = file.read([name for name in file.schema_arrow.names if "__index_level_" not in name])
    for field in table.schema:
        if pa.types.is_nested(field.type):
            raise InvalidInput(f"{path}, column {field.name}: {field.type} is not a single value")
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            columns.append(_plain(column))
        except pa.ArrowInvalid:
            raise InvalidInput(f"{path}, column {name}: it holds bytes that are not text") from None
    names = [name.strip() for name in table.column_names]
    return Grid(path, names, columns, np.arange(len(table)) + 1, header=True)


def _plain(column: Column) -> Column:
    if pa.types.is_dictionary(column.type):
        return _plain(column.cast(column.type.value_type))
    if column.type in (pa.large_string(), pa.string_view(), pa.binary(), pa.null()):
        return column.cast(pa.string())
    return blank(column, pc.is_nan(column)) if pa.types.is_floating(column.type) else column


def _require_shape(path: Path, rows: int, columns: int) -> None:
    for count, limit, what in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise LimitExceeded(f"{path} has {count:,} {what}; the limit is {limit:,}")


def _trimmed(column: Column, missing: Sequence[str]) -> Column:
    if not is_text(column):
        if not missing:
            return column
        return blank(column, pc.is_in(column.cast(pa.string()), pa.array(missing)))
    cells = pc.utf8_trim(column, " \t\n\0")
    empty = pc.is_in(cells, pa.array(["", *missing])) if missing else pc.equal(cells, pa.scalar(""))
    return blank(cells, empty)


def _distinct(names: Sequence[str]) -> list[str]:
    """A nameless column is called after its place, and a repeated name is numbered."""
    given, distinct = set(names), dict[str, None]()
    for place, name in enumerate(names, 1):
        stem = candidate = " ".join(name.split()) or f"column{place}"
        repeat = 1
        while candidate in distinct or (candidate != name and candidate in given):
            repeat += 1
            candidate = f"{stem}_{repeat}"
        distinct[candidate] = None
    return list(distinct)


def _without_blank_rows(grid: Grid, kept: Bools) -> Grid:
    used = kept.copy()
    for column in grid.columns:
        if not column.null_count:
            return grid
        used |= flags(column.is_valid())
    count = int(used.sum())
    if used[:count].all():  # The usual case, which needs no copy.
        return replace(grid, columns=[c[:count] for c in grid.columns], lines=grid.lines[:count])
    return grid.where(used)
