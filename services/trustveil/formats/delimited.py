"""Cells from text in which a separator divides each line."""

import csv
import re
from collections import Counter
from dataclasses import replace
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import IO, Literal, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from trustveil.errors import InvalidInput, LimitExceeded
from trustveil.formats.grid import Grid, arrow_buffer, flags
from trustveil.formats.layout import SAMPLE_ROWS, Columns, Expectation, Shape, find_layout, shape_of
from trustveil.formats.options import ReadOptions

# In order of preference: a file with semicolons may have a decimal comma on every line.
_SEPARATORS = ("::", "\t", ";", "|", ",")
_NAMED = {"tab": "\t", "\\t": "\t", "space": " "}
# Both parsers take one character, so a longer separator becomes ASCII's unit separator.
_UNIT = "\x1f"
_SAMPLE_CHARACTERS = 1 << 20
_BLOCK_BYTES = 1 << 23
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'

csv.field_size_limit(2**31 - 1)  # Cells are measured later, alike in every row.


def read_delimited(text: str, path: Path, options: ReadOptions, expected: Expectation) -> Grid:
    if (declared := re.match(r'"?sep=(.)"?\n', text)) and options.skip_rows is None:
        # Excel's way of naming the separator. The line stays, blank, to keep the numbering.
        options = replace(options, separator=options.separator or declared[1])
        text = text[declared.end() - 1 :]
    skipped = options.skip_rows or 0
    text = "".join(text.split("\n", skipped)[skipped:]) if skipped else text
    if options.quoting == "backslash":
        text = re.sub(r'\\([\\"])', lambda escape: '""' if escape[1] == '"' else "\\", text)
    separator = _separator(_head(text), options, expected)
    if options.skip_footer:
        text = text.rstrip(f"\n {separator}").rsplit("\n", options.skip_footer)[0]
    delimiter, text = _simplified(text, separator)
    quoted = _follows_quoting(text, delimiter, path, options)
    head = _head(text)
    sample, starts = _sample(head, delimiter, quoted)
    from_top = replace(options, skip_rows=options.skip_rows and 0)
    layout = find_layout(sample, path, from_top, expected)
    if layout.first_row == len(sample):
        raise InvalidInput(f"{path} is empty")
    first, above = sample[layout.first_row], starts[layout.first_data_row]
    names = first if layout.header else [""] * len(first)
    body = text[sum(map(len, head[:above])) :]
    grid = Grid(path, names, [], np.array([skipped + above + 1]), layout.header, separator)
    grid = replace(grid, may_group=separator == ";")
    grid = _parse(body or "\n", delimiter, quoted, grid)
    if quoted and options.quoting is None and len(grid):
        _refuse_swallowed_rows(grid, delimiter)
    return grid


def _head(text: str) -> list[str]:
    opening = StringIO(text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or len(text)])
    return list(islice(opening, 2 * SAMPLE_ROWS))


def _separator(head: list[str], options: ReadOptions, expected: Expectation) -> str:
    if options.separator:
        return _NAMED.get(options.separator, options.separator)
    shares = {separator: _agreement(head, separator) for separator in _SEPARATORS}
    best = max(shares, key=lambda separator: shares[separator])
    cells = [cell for line in head[1:20] for cell in line.split()]
    figures = sum(shape_of(cell) is Shape.FIGURE for cell in cells) * 2 > len(cells)
    if (expected.several_columns or figures) and _agreement(head, " ") > shares[best] < 0.9:
        return " "
    return best if shares[best] else "\t"


def _agreement(head: list[str], separator: str) -> float:
    """The share of rows that the separator cuts into the usual number of cells, if several."""
    if not any(separator in line for line in head):
        return 0
    delimiter, text = _simplified("".join(head), separator)
    widths = Counter(len(row) for row in _sample(_head(text), delimiter, True)[0] if any(row))
    rows = widths.total()
    del widths[1]
    return max(widths.values(), default=0) / max(rows, 1)


def _sample(head: list[str], delimiter: str, quoted: bool) -> tuple[list[list[str]], list[int]]:
    """The first rows, and how many lines lie above each of them and above the next."""
    reader = csv.reader(head, delimiter=delimiter, quotechar='"' if quoted else None)
    rows, starts = [], [0]
    for row in islice(reader, SAMPLE_ROWS):
        rows.append([cell.strip() for cell in row])
        starts.append(reader.line_num)
    return rows, starts


def _simplified(text: str, separator: str) -> tuple[str, str]:
    """A one-character delimiter, and the text with no padding that would hide it or a quote."""
    if len(separator) > 1 or not separator.isascii() or separator in '"\n\r':
        return _UNIT, text.replace(separator, _UNIT)
    if separator == " " and any(padding in text for padding in ("  ", " \n", "\n ")):
        return separator, re.sub(r'(?m)("[^"]*")|^ +| +(?= |$)', r"\1", text)
    if separator != " " and '"' in text and f'{separator} "' in text:
        return separator, re.sub(
            rf"(?m)(?:^|(?<={re.escape(separator)})) *({_QUOTED})", r"\1", text
        )
    return separator, text


def _follows_quoting(text: str, delimiter: str, path: Path, options: ReadOptions) -> bool:
    """Whether quotes enclose cells, as RFC 4180 has it, rather than being part of them.

    Arrow's reader accepts a quote that is closed in the middle of a later cell, and so loses the
    rows between. That is why the whole text is checked first.
    """
    if options.quoting == "none" or delimiter == _UNIT or '"' not in text:
        return False
    end = rf"\x{ord(delimiter):02x}\n"
    cells = rf'(?:(?:{_QUOTED} *|[^"{end}][^{end}]*+|)[{end}])*+'
    # Arrow's RE2 checks the text quickly, and Python's `re` says how far it is right.
    whole = pa.array([text + "\n"], pa.large_string())
    if pc.match_substring_regex(whole, f"^{cells.replace('*+', '*')}$")[0].as_py():
        return True
    first_line = text.lstrip("\n").partition("\n")[0]
    escapes = first_line.startswith('"') or '\\"' in text
    if delimiter in "\t|" and options.quoting is None and not escapes:
        return False  # Such files are usually written with no quoting at all.
    at = len(re.findall(rf"\A{cells}", text + "\n")[0])
    line = (options.skip_rows or 0) + text.count("\n", 0, at) + 1
    cell = text[at : at + 200].partition("\n")[0]
    raise InvalidInput(
        f"{path}, line {line}: a quotation mark is never closed, or stands inside a quoted cell, "
        f"in {cell[:60]!r}",
        "read-backslash" if '\\"' in cell and not options.quoting else "read-quotes",
    )


def _parse(body: str, delimiter: str, quoted: bool, grid: Grid) -> Grid:
    """`grid`, which has only names and its first line's number so far, with the cells of `body`."""
    content, width = arrow_buffer(body.encode()), len(grid.names)
    names = [str(at) for at in range(width)]
    ragged: list[arrow_csv.InvalidRow] = []

    def read(numbered: bool) -> pa.Table:
        """On all cores, or on one, since only then are the rows numbered."""
        return arrow_csv.read_csv(
            cast("IO[bytes]", pa.BufferReader(content)),
            arrow_csv.ReadOptions(
                use_threads=not numbered, block_size=_BLOCK_BYTES, column_names=names
            ),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside if numbered else None,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                # In a file of one column, only its quotes tell an empty cell from a blank line.
                quoted_strings_can_be_null=width > 1,
                check_utf8=False,
            ),
        )

    def set_aside(row: "arrow_csv.InvalidRow") -> Literal["skip"]:
        ragged.append(row)
        return "skip"

    try:
        table = read(numbered=False)
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):
            raise LimitExceeded(f"{grid.path} has a row beyond the limit of 8 MB") from None
        table = read(numbered=True)
    left_out = [(row.number or 0) - 1 for row in ragged]
    breaks = np.zeros(len(table) + 1, np.int64)
    if quoted and body.count("\n", 0, -1) >= len(table) + len(ragged):
        counts = [pc.count_substring(c, "\n").fill_null(0).to_numpy() for c in table.columns]
        breaks[1:] = np.cumsum(np.sum(counts, axis=0))
    for earlier, (number, row) in enumerate(zip(left_out, ragged, strict=True)):
        if row.text.strip(f" \t{delimiter}"):
            raise InvalidInput(
                f"{grid.path}, line {grid.lines[0] + number + breaks[number - earlier]}: "
                f"{row.text[:60].replace(_UNIT, grid.separator or '')!r} has "
                f"{row.actual_columns} cells where the first row has {width}",
                "read-backslash" if '\\"' in row.text else "read-ragged",
            )
    lines = np.delete(np.arange(len(table) + len(ragged)), left_out) + breaks[:-1] + grid.lines[0]
    return replace(grid, columns=table.columns, lines=lines)


def _refuse_swallowed_rows(grid: Grid, delimiter: str) -> None:
    """Two stray quotes can make one well-formed cell out of several rows."""
    last, usual = len(grid.names) - 1, Columns(grid.text_rows(0, SAMPLE_ROWS))

    def is_row(cells: list[str]) -> bool:
        labels, values = usual.votes(cells)
        return values > labels

    if grid.lines[-1] - grid.lines[0] < len(grid):
        grid = grid.where(np.arange(len(grid)) == len(grid) - 1)  # No other row has a line break.
    for at, cells in enumerate(grid.columns if last else ()):
        for row in np.flatnonzero(flags(pc.match_substring(cells, "\n"))).tolist():
            text = f"{delimiter * at}{cells[row].as_py()}{delimiter * (last - at)}"
            rows = [line.split(delimiter) for line in text.split("\n") if line]
            alike = sum(len(cells) > last and is_row(cells) for cells in rows[1:])
            whole = set(map(len, rows)) == {last + 1} or 2 * alike >= len(rows)
            if whole and len(rows) > 1 and len(rows[0]) > last:
                cause = f"is one quoted cell, but reads as {len(rows)} whole rows"
                raise grid.fault(row, at, cause, "read-swallowed")
