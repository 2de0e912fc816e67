"""What a user can say about a file that does not speak for itself."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is left as None is worked out from the file itself."""

    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    """A workbook's sheet, by name or by number from 1."""
    skip_rows: int | None = None
    """Rows above the header, or above the data where there is no header."""
    skip_footer: int | None = None
    """Rows of totals or notes below the data."""
    header: bool | None = None
    names: tuple[str, ...] = ()
    """Column names, in place of the header's or for a file that has none."""
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    date_format: str | None = None
    """A `strptime` format."""
    missing: tuple[str, ...] = ()
    """Cell values that mean "empty"."""
    user_column: str | None = None
    """Like the next two: a name from the header, or a number from 1."""
    item_column: str | None = None
    rating_column: str | None = None
    unrated: float | None = None
    """The rating that means "not rated"."""
    wide: bool = False
    """A row for each user and a column for each item."""


AS_FOUND = ReadOptions()
LAYOUT = ("separator", "encoding", "sheet", "skip_rows", "skip_footer", "header")
"""The options that say where the table is in one file, whatever it holds."""
