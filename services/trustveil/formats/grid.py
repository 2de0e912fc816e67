"""The cells of a file, with the means to point at one of them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.rows import Bools, Ints
from trustveil.errors import InvalidInput, LimitExceeded
from trustveil.formats.layout import plain_name

Column: TypeAlias = "pa.ChunkedArray[Any]"
Marks: TypeAlias = "pa.ChunkedArray[Any] | pa.BooleanArray"

MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000

_SHOWN = 40


@dataclass(frozen=True)
class Grid:
    """Trimmed text with null for empty, or Parquet's typed columns."""

    path: Path
    names: Sequence[str]
    columns: Sequence[Column]
    lines: Ints
    """Where each row is in the file, from 1."""
    header: bool
    """Whether the names are the user's."""
    separator: str | None = None
    """None for a file that is not text, whose rows are not called lines."""
    may_group: bool = False
    """Whether the file gives reason to think that a point may separate thousands."""
    nested: Collection[str] = ()
    """The columns that held lists or objects before they became text."""

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, kept: Bools) -> Self:
        if kept.all():
            return self
        columns = [column.filter(pa.array(kept)) for column in self.columns]
        return replace(self, columns=columns, lines=self.lines[kept])

    def text_rows(self, start: int, stop: int) -> list[list[str]]:
        columns = (column[start:stop].cast(pa.string()).to_pylist() for column in self.columns)
        return [[cell or "" for cell in row] for row in zip(*columns, strict=True)]

    def find(self, name: str) -> int | None:
        """The column of that name, or failing that of a name that differs only in its styling."""
        if name in self.names:
            return self.names.index(name)
        alike = [at for at, own in enumerate(self.names) if plain_name(own) == plain_name(name)]
        return alike[0] if len(alike) == 1 else None

    def position(self, name_or_number: str, purpose: str) -> int:
        found = self.find(name_or_number)
        if found is not None:
            return found
        if re.fullmatch("[0-9]+", name_or_number) and 1 <= int(name_or_number) <= len(self.names):
            return int(name_or_number) - 1
        raise InvalidInput(
            f"{self.path} has no column {name_or_number!r}; it has {self.listing()}",
            f"read-column {purpose}" + "-column" * (purpose != "attribute"),
        )

    def label(self, at: int) -> str:
        return self.names[at] if self.header else f"column {at + 1}"

    def listing(self) -> str:
        if not self.header:
            return f"{len(self.names)} columns and no header"
        return "the columns " + ", ".join(self.names[:20]) + (", ..." if self.names[20:] else "")

    def place(self, row: int) -> str:
        return f"{self.path}, {'line' if self.separator else 'row'} {self.lines[row]}"

    def fault(self, row: int, at: int, cause: str, remedy: str = "") -> InvalidInput:
        """An error that names a cell and shows it, followed by `cause`."""
        cell = self.columns[at][row : row + 1].cast(pa.string())[0].as_py()
        shown = "an empty cell" if cell is None else repr(str(cell)[:_SHOWN])
        column = self.names[at] if self.header else at + 1
        return InvalidInput(f"{self.place(row)}, column {column}: {shown} {cause}", remedy)

    def refuse(self, faulty: "Marks | Bools", at: int, cause: str, remedy: str = "") -> None:
        """Raise for the first cell that `faulty` marks, if there is one."""
        marks = faulty if isinstance(faulty, np.ndarray) else flags(faulty)
        if marks.any():
            raise self.fault(int(marks.argmax()), at, cause, remedy)


def require_shape(path: Path, rows: int, columns: int) -> None:
    for count, limit, what in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise LimitExceeded(f"{path} has {count:,} {what}; the limit is {limit:,}")


def text_column(cells: "Sequence[str | None] | Column") -> Column:
    """With composed accents and ordinary spaces, as text from any other file has."""
    text = cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells], pa.string())
    if pc.all(pc.string_is_ascii(text)).as_py():
        return text
    return pc.replace_substring(normalised(text, "NFC"), "\N{NO-BREAK SPACE}", " ")


def arrow_buffer(content: bytes) -> pa.Buffer:
    """A copy that Arrow owns. Its threads can hang the exit if they hold a Python object."""
    sink = pa.BufferOutputStream()
    sink.write(content)
    return sink.getvalue()


def flags(marks: Marks) -> Bools:
    """Arrow's booleans as NumPy's, with null as false."""
    return np.asarray(pc.coalesce(marks, pa.scalar(False)), dtype=np.bool_)


def matches(cells: Column, pattern: str) -> Marks:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def all_match(cells: Column, pattern: str) -> bool:
    """Whether every filled cell matches. The first few usually settle that they do not."""
    return all(
        pc.all(matches(part, pattern), min_count=0).as_py() for part in (cells[:64], cells[64:])
    )


def blank(cells: Column, marks: Marks) -> Column:
    if not pc.any(marks).as_py():
        return cells
    emptied: Column = pc.if_else(marks, pa.scalar(None, cells.type), cells)
    return emptied


def normalised(cells: Column, form: Literal["NFC", "NFKC"]) -> Column:
    text: Column = pc.call_function("utf8_normalize", [cells], pc.Utf8NormalizeOptions(form))
    return text


def is_text(column: Column) -> bool:
    return bool(column.type == pa.string())
