"""Cells from text in which a separator divides each line."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import IO, Literal, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from trustveil.arrays.rows import Ints
from trustveil.errors import InvalidInput
from trustveil.formats.grid import Column, Grid, arrow_buffer
from trustveil.formats.layout import SAMPLE_ROWS, Expectation, Shape, find_layout, shape_of
from trustveil.formats.options import ReadOptions

# In order of preference: a file with semicolons may have a decimal comma on every line.
_SEPARATORS = ("::", "\t", ";", "|", ",")
_NAMED = {"tab": "\t", "\\t": "\t", "space": " "}
# Both parsers take one character, so a longer separator becomes ASCII's unit separator.
_UNIT = "\x1f"
_SAMPLE_CHARACTERS = 1 << 20
_BLOCK_BYTES = 1 << 22


def read_delimited(text: str, path: Path, options: ReadOptions, expected: Expectation) -> Grid:
    if (declared := re.match(r'"?sep=(.)"?\n', text)) and options.skip_rows is None:
        # Excel's way of naming the separator. The line stays, blank, to keep the numbering.
        options = replace(options, separator=options.separator or declared[1])
        text = text[declared.end() - 1 :]
    opening = StringIO(text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or len(text)])
    head = list(islice(opening, (options.skip_rows or 0) + 2 * SAMPLE_ROWS))
    try:
        separator = _separator(head[options.skip_rows or 0 :], options, expected)
        sample, starts = _sample(head, separator, options.skip_rows or 0)
    except csv.Error as error:
        raise InvalidInput(f"{path} is not a table: {error}") from None
    layout = find_layout(sample, options, expected)
    if layout.first_row == len(sample):
        raise InvalidInput(f"{path} is empty")
    first = sample[layout.first_row]
    skipped = starts[layout.first_data_row]
    body = text[sum(map(len, head[:skipped])) :]
    if options.skip_footer:
        body = body.rstrip(f"\n {separator}").rsplit("\n", options.skip_footer)[0]
    columns, lines = _parse(body, separator, len(first), skipped + 1, path)
    names = first if layout.header else [""] * len(first)
    return Grid(path, names, columns, lines, layout.header, separator)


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
    widths = Counter(len(row) for row in _sample(head, separator)[0] if any(row))
    rows = widths.total()
    del widths[1]
    return max(widths.values(), default=0) / max(rows, 1)


def _sample(head: list[str], separator: str, skipped: int = 0) -> tuple[list[list[str]], list[int]]:
    """The first rows, and how many lines lie above each of them and above the next."""
    delimiter, text = _simplified("".join(head[skipped:]), separator)
    reader = csv.reader(
        StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if delimiter == _UNIT else csv.QUOTE_MINIMAL,
    )
    rows: list[list[str]] = [[]] * skipped
    starts = list(range(skipped + 1))
    for row in islice(reader, SAMPLE_ROWS):
        rows.append([cell.strip() for cell in row])
        starts.append(skipped + reader.line_num)
    return rows, starts


def _simplified(text: str, separator: str) -> tuple[str, str]:
    """A one-character delimiter, and the text with no padding that would hide it or a quote."""
    if len(separator) > 1 or not separator.isascii():
        return _UNIT, text.replace(separator, _UNIT)
    if separator == " " and any(padding in text for padding in ("  ", " \n", "\n ")):
        return separator, re.sub(r'(?m)("[^"]*")|^ +| +(?= |$)', r"\1", text)
    if separator != " " and '"' in text and f'{separator} "' in text:
        escaped = re.escape(separator)
        quoted = rf'(?m)(?:^|(?<={escaped})) *("(?:[^"]|"")*")'
        return separator, re.sub(quoted, r"\1", text)
    return separator, text


def _parse(
    body: str, separator: str, width: int, first_line: int, path: Path
) -> tuple[list[Column], Ints]:
    delimiter, body = _simplified(body, separator)
    quoted = delimiter != _UNIT and '"' in body
    if quoted or not body:  # A blank line shows whether the last quote was closed.
        body += "\n\n"
    content = arrow_buffer(body.encode())
    ragged: list[arrow_csv.InvalidRow] = []

    def set_aside(row: "arrow_csv.InvalidRow") -> Literal["skip"]:
        ragged.append(row)
        return "skip"

    try:
        table = _read(content, delimiter, width, quoted, None)
    except pa.ArrowInvalid:
        table = _read(content, delimiter, width, quoted, set_aside)
    left_out = [(row.number or 0) - 1 for row in ragged]
    lines = np.delete(np.arange(len(table) + len(ragged)), left_out) + first_line
    breaks = np.zeros(len(table) + 1, np.int64)
    if quoted and body.count("\n") > len(table) + len(ragged):
        counts = [
            pc.count_substring(cells, "\n").fill_null(0).to_numpy() for cells in table.columns
        ]
        breaks[1:] = np.cumsum(np.sum(counts, axis=0))
        lines += breaks[:-1]
    for earlier, (number, row) in enumerate(zip(left_out, ragged, strict=True)):
        if row.text.strip(f" \t{delimiter}"):
            raise InvalidInput(
                f"{path}, line {first_line + number + breaks[number - earlier]}: "
                f"{row.text[:60].replace(_UNIT, separator)!r} has {row.actual_columns} cells "
                f"where the first row has {width}; mend the line, or give --separator, "
                "--skip-rows for titles above the table or --skip-footer for notes below it"
            )
    if quoted and (table.columns[-1][-1].as_py() or "").endswith("\n"):
        raise InvalidInput(f"{path}, line {lines[-1]}: a quotation mark is never closed")
    return table.columns, lines


def _read(
    content: pa.Buffer,
    delimiter: str,
    width: int,
    quoted: bool,
    on_ragged: "Callable[[arrow_csv.InvalidRow], Literal['skip']] | None",
) -> pa.Table:
    """On all cores, or with `on_ragged` on one, since only then are the rows numbered."""
    names = [str(at) for at in range(width)]
    return arrow_csv.read_csv(
        cast("IO[bytes]", pa.BufferReader(content)),
        arrow_csv.ReadOptions(
            use_threads=not on_ragged, block_size=_BLOCK_BYTES, column_names=names
        ),
        arrow_csv.ParseOptions(
            delimiter=delimiter,
            quote_char='"' if quoted else False,
            newlines_in_values=quoted,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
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
