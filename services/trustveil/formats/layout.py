"""Where the table is in a file's first rows: titles, then perhaps a header, then data."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from statistics import median_high
from string import ascii_lowercase
from typing import TypeAlias

from trustveil.errors import InvalidInput
from trustveil.formats.options import ReadOptions

Sample: TypeAlias = Sequence[Sequence[str]]

SAMPLE_ROWS = 200
NO_VALUE = frozenset(
    ["na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "?", "-", "."]
    + [f".{letter}" for letter in ascii_lowercase]  # Stata's and SAS's missing codes
)
"""What exports write, in lower case, for a missing number or date. In text they are text."""

_FIGURE = re.compile(r"[-+(\u2212$€£]?[.,]?\d[\d\s.,:/'+\-eETZ%)]*")
_NUMBERED = re.compile(r"(?i)(v|x|_c|col|column|field|var) ?\d")
"""What R, Spark and others call a column that has no name."""


class Shape(IntEnum):
    WORDS = 0
    CODE = 1
    FIGURE = 2


@dataclass(frozen=True)
class Expectation:
    """What a kind of file is like, for the cases in which its cells do not tell."""

    header: bool | None = None
    """True or False where it always or never has one."""
    known_names: frozenset[str] = frozenset()
    """Plain names that mark a header. With none, a header is assumed in case of doubt."""
    several_columns: bool = False
    """One column cannot be right, so spaces may be what separates them."""


@dataclass(frozen=True)
class Layout:
    first_row: int
    """The header if there is one, else the first row of data."""
    header: bool

    @property
    def first_data_row(self) -> int:
        return self.first_row + self.header


def plain_name(name: str) -> str:
    """A column name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def shape_of(cell: str) -> Shape | None:
    if not cell or cell.lower() in NO_VALUE:
        return None
    if _FIGURE.fullmatch(cell):
        return Shape.FIGURE
    return Shape.CODE if re.search(r"\d", cell) else Shape.WORDS


def filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


class Columns:
    """What the cells of each column are like in some rows."""

    def __init__(self, rows: Sample) -> None:
        width = max(map(len, rows), default=0)
        self._values = [{row[at] for row in rows if row[at:]} - {""} for at in range(width)]
        self.shapes = [self._usual_shape(rows, at) for at in range(width)]

    @staticmethod
    def _usual_shape(rows: Sample, at: int) -> Shape | None:
        shapes = Counter(shape_of(row[at]) for row in rows if row[at:])
        del shapes[None]
        return max(shapes, key=lambda shape: (shapes[shape], shape), default=None)

    def votes(self, row: Sequence[str]) -> tuple[int, int]:
        """How many of a row's cells look like labels, and how many like values."""
        labels = values = 0
        for cell, usual, seen in zip(row, self.shapes, self._values, strict=False):
            shape = shape_of(cell)
            if shape is None or usual is None:
                continue
            if shape < usual and (usual is Shape.FIGURE or cell not in seen):
                labels += 1
            elif cell in seen or shape is usual is Shape.FIGURE:
                values += 1
        return labels, values


def find_layout(sample: Sample, path: Path, options: ReadOptions, expected: Expectation) -> Layout:
    """Rows are passed over only above a header, so that no row of data is lost as a title."""
    used = [at for at in range(options.skip_rows or 0, len(sample)) if any(sample[at])]
    header = expected.header if options.header is None else options.header
    if not used:
        return Layout(len(sample), header=False)
    if header is False:
        return Layout(used[0], header=False)
    rows = [sample[at] for at in used]
    at = _fullest_leading_row(rows, expected) if options.skip_rows is None else 0
    told = {plain_name(name) for name in options.named_columns()}
    if header or told & set(map(plain_name, rows[at])):
        return Layout(used[at], header=True)
    header = _is_header(rows[at], rows[at + 1 :], expected)
    if header is None:
        raise InvalidInput(
            f"{path}: the row {', '.join(rows[at])[:60]!r} may be a header or data", "read-header"
        )
    return Layout(used[at if header else 0], header)


def _fullest_leading_row(rows: Sample, expected: Expectation) -> int:
    """Of the rows above the first that looks like data, the likeliest header."""
    lower = rows[len(rows) // 2 :]
    usual = median_high(map(filled, lower))
    fills: list[int] = []
    for at, row in enumerate(rows[: SAMPLE_ROWS // 4]):
        if filled(row) > 1 and _names_known(row, expected):
            return at
        labels, values = Columns(lower if at < len(rows) // 2 else rows[at + 1 :]).votes(row)
        # A header may leave one name out, as over a column of row numbers.
        header_seen = max(fills, default=0) >= usual - (usual > 3)
        if (header_seen and labels <= values) or (filled(row) >= usual and labels < values):
            break
        fills.append(filled(row))
    return fills.index(max(fills)) if fills else 0


def _names_known(row: Sequence[str], expected: Expectation) -> bool:
    known = sum(plain_name(cell) in expected.known_names for cell in row)
    return known >= min(2, filled(row)) > 0


def _is_header(row: Sequence[str], below: Sample, expected: Expectation) -> bool | None:
    """None if it cannot be told, and a wrong guess would settle the columns by their place."""
    if _names_known(row, expected):
        return True
    labels, values = Columns(below).votes(row)
    if len(row) > 2 and list(row) == list(map(str, range(len(row)))):  # As pandas numbers them.
        return None
    if labels or values or not expected.known_names:
        return labels >= values
    if any(plain_name(cell) in expected.known_names for cell in row):
        return None
    # Users and items recur, so a row that shares neither with the others stands out.
    recurring = any(len(set(column)) < len(column) for column in zip(*below, strict=False))
    wordy = all(shape_of(cell) is Shape.WORDS or _NUMBERED.fullmatch(cell) for cell in row)
    return None if expected.several_columns and recurring and wordy else False
