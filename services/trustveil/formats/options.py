"""What a user can say about a file that does not speak for itself."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is left as None is worked out from the file itself."""

    separator: str | None = None
    encoding: str | None = None
    """UTF-8 unless it is given."""
    quoting: Literal["double", "backslash", "none"] | None = None
    """How a quotation mark is written inside a quoted cell, or "none" if no cell is quoted."""
    sheet: str | None = None
    """A workbook's sheet, by name or by number from 1."""
    hidden_rows: Literal["keep", "skip"] | None = None
    skip_rows: int | None = None
    """Rows above the header, or above the data where there is no header."""
    skip_footer: int | None = None
    """Rows of totals or notes below the data."""
    header: bool | None = None
    header_rows: int | None = None
    """How many rows the header has. The first gives the names."""
    names: tuple[str, ...] = ()
    """Column names, in place of the header's or for a file that has none."""
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    date_format: str | None = None
    """A `strptime` format."""
    missing: tuple[str, ...] = ()
    """Cell values that mean "empty"."""
    user_column: str | None = None
    """Like the other columns: a name from the header, or a number from 1."""
    item_column: str | None = None
    rating_column: str | None = None
    kind_column: str | None = None
    count_column: str | None = None
    time_column: str | None = None
    id_column: str | None = None
    title_column: str | None = None
    user: str | None = None
    """Whose rows these are, for a file that has no column of users."""
    skip_incomplete: bool = False
    """Leave out ratings and events that lack a user or an item."""
    unrated: float | None = None
    """The rating that means "not rated"."""
    wide: bool = False
    """A row for each user and a column for each item."""

    def named_columns(self) -> list[str]:
        """The columns that are chosen by a header's name, and not by number or from `names`."""
        chosen = (value for name, value in vars(self).items() if name.endswith("_column"))
        return [] if self.names else [name for name in chosen if name and not name.isdigit()]

    def for_catalogue(self) -> "ReadOptions":
        """Those that also apply to a catalogue that is read beside ratings or events."""
        kept = ("encoding", "quoting", "hidden_rows", "id_column", "title_column")
        return ReadOptions(**{name: getattr(self, name) for name in kept})


AS_FOUND = ReadOptions()
LAYOUT = (
    "separator",
    "encoding",
    "quoting",
    "sheet",
    "hidden_rows",
    "skip_rows",
    "skip_footer",
    "header",
    "header_rows",
)
"""The options that say where the table is in one file, whatever it holds."""
