"""The one way in for a file of rows and columns, whatever its format."""

import re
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
from trustveil.formats.grid import Column, Grid, arrow_buffer, blank, flags, is_text, require_shape
from trustveil.formats.layout import Expectation
from trustveil.formats.options import ReadOptions
from trustveil.formats.text import decode, read_bytes
from trustveil.formats.typed import read_json, read_labelled, read_parquet

MAX_CELL_CHARACTERS = 1_000_000

_JSON = re.compile(r'\s*\[?\s*\{\s*"[^"\n]*"\s*:')
_MARKUP = re.compile(r"(?i)\s*<(\?xml|!doctype|html|table)\b")
_RULE = r" *:?-{3,}:? *"
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET_SIGNATURE = b"PAR1"


def read_grid(path: Path, options: ReadOptions, expected: Expectation) -> Grid:
    """The file's cells, less titles, blank rows and nameless blank columns. It may have no rows."""
    if options.header_rows:
        options = replace(options, header=True)
    try:
        grid = _read_format(path, options, expected)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InvalidInput(f"{path} cannot be read as a table: {error}") from None
    require_shape(path, len(grid), len(grid.columns))
    for at, cells in enumerate(grid.columns):
        if is_text(cells) and (pc.max(pc.binary_length(cells)).as_py() or 0) > MAX_CELL_CHARACTERS:
            long = flags(pc.greater(pc.utf8_length(cells), pa.scalar(MAX_CELL_CHARACTERS)))
            if long.any():
                raise LimitExceeded(
                    f"{grid.place(int(long.argmax()))}, column {at + 1}: the cell is beyond the "
                    f"limit of {MAX_CELL_CHARACTERS:,} characters"
                )
    grid = grid.where(np.arange(1, len(grid) + 1) >= (options.header_rows or 1))
    grid = _without_repeated_headers(grid)
    columns = on_all_cores(lambda column: _trimmed(column, options.missing), grid.columns)
    used = [
        at for at, column in enumerate(columns) if grid.names[at] or column.null_count < len(column)
    ]
    # Without a header a column is known by its place, which an empty one still holds.
    kept = used if grid.header else list(range(max(used, default=-1) + 1))
    names = options.names or [grid.names[at] for at in kept]
    if len(names) != len(kept):
        raise InvalidInput(
            f"{path} has {len(kept)} columns, but {len(names)} names are given", "read-names"
        )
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
        return read_parquet(pa.OSFile(str(path), "rb"), path)
    content = read_bytes(path)
    if content.startswith(_PARQUET_SIGNATURE) and b"\0" in content[-8:]:
        return read_parquet(pa.BufferReader(arrow_buffer(content)), path)
    if content.startswith(_WORKBOOK_SIGNATURES):
        from trustveil.formats.workbooks import read_workbook

        return read_workbook(content, path, options, expected)
    suffixes = {suffix.lower() for suffix in path.suffixes}
    stata = ".dta" in suffixes or content.startswith(b"<stata_dta>")
    if stata or content.startswith((b"$FL2", b"$FL3")):
        return read_labelled(content, path, options.encoding, stata)
    text = decode(content, path, options.encoding, "read-encoding")
    del content
    if suffixes & {".jsonl", ".ndjson"} or _JSON.match(text):
        return read_json(text, path, options.decimal or ".")
    if _MARKUP.match(text):
        raise InvalidInput(f"{path} is HTML or XML; save it as CSV or .xlsx")
    return read_delimited(text, path, options, expected)


def _without_repeated_headers(grid: Grid) -> Grid:
    """Joined files repeat their header, and a database's report rules it off with dashes."""
    if not grid.header or len(grid.names) < 2 or not all(map(is_text, grid.columns)):
        return grid
    repeated = np.ones(len(grid), np.bool_)
    for name, cells in zip(grid.names, grid.columns, strict=True):
        rule = [cell for cell in cells[:1].to_pylist() if re.fullmatch(_RULE, cell or "")]
        forms = pa.array([name or None, f" {name}", f"\N{BYTE ORDER MARK}{name}", *rule])
        repeated &= flags(pc.is_in(cells, forms))
        if not repeated.any():
            break
    return grid.where(~repeated)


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
