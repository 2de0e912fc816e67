"""The options of commands that read a user's file."""

import codecs
import math
import re
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from trustveil.formats.options import LAYOUT, ReadOptions

if TYPE_CHECKING:
    from trustveil.arrays.rows import Scale

Command: TypeAlias = Callable[..., Any]


def _names(context: click.Context, option: click.Parameter, text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",")) if text else ()


def _encoding(context: click.Context, option: click.Parameter, name: str | None) -> str | None:
    try:
        return name and codecs.lookup(name).name
    except LookupError:
        raise click.BadParameter(f"{name!r} is not known; try cp1250 or shift_jis") from None


def _scale(context: click.Context, option: click.Parameter, text: str | None) -> "Scale | None":
    if text is None:
        return None
    from trustveil.arrays.rows import Scale

    number = r"\s*(-?\d+(?:\.\d+)?)\s*"
    ends = re.fullmatch(rf"{number}(?:\.\.|to|[-:,]){number}", text)
    if not ends or not float(ends[1]) < float(ends[2]) < math.inf:
        raise click.BadParameter("give the lowest and the highest rating, such as 1..5 or -10..10")
    return Scale(float(ends[1]), float(ends[2]))


_ROWS = {"type": click.IntRange(min=0), "metavar": "N"}
_COLUMN = "by name, or by number from 1."
_OPTIONS: dict[str, dict[str, Any]] = {
    "separator": {"help": "What divides the cells, such as ';', '::', tab or space."},
    "encoding": {"callback": _encoding, "help": "Unless it is UTF-8; such as cp1252 or utf-16."},
    "quoting": {
        "type": click.Choice(["double", "backslash", "none"]),
        "help": "How a quotation mark is escaped in a quoted cell; none if no cell is quoted.",
    },
    "sheet": {"help": f"The workbook's sheet, {_COLUMN}"},
    "hidden_rows": {"type": click.Choice(["keep", "skip"]), "help": "A workbook's hidden rows."},
    "skip_rows": {**_ROWS, "help": "Rows of titles above the table."},
    "skip_footer": {**_ROWS, "help": "Rows of totals or notes below the table."},
    "header": {"default": None, "help": "Whether the first row names the columns."},
    "header_rows": {**_ROWS, "type": click.IntRange(min=1), "help": "Rows that the header takes."},
    "names": {"callback": _names, "metavar": "A,B,...", "help": "Names for the columns."},
    "decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark."},
    "date_order": {"type": click.Choice(["dmy", "mdy"]), "help": "How to read 01/02/2024."},
    "date_format": {"help": "How dates are written, such as %d/%m/%y."},
    "missing": {"multiple": True, "help": "A value that stands for an empty cell; repeatable."},
    "user_column": {"help": f"The users' column, {_COLUMN}"},
    "item_column": {"help": f"The items' column, {_COLUMN}"},
    "rating_column": {"help": f"The ratings' column, {_COLUMN}"},
    "kind_column": {"help": f"The column of the events' kinds, {_COLUMN}"},
    "count_column": {"help": f"The column of the events' counts, {_COLUMN}"},
    "time_column": {"help": f"The times' column, {_COLUMN}"},
    "id_column": {"help": f"The catalogue's column of ids, {_COLUMN}"},
    "title_column": {"help": f"The catalogue's column of titles, {_COLUMN}"},
    "user": {"metavar": "NAME", "help": "Whose rows these are, in one person's own export."},
    "skip_incomplete": {"is_flag": True, "help": "Leave out rows that lack a user or an item."},
    "unrated": {"type": float, "help": "The rating that means 'not rated', such as 0, 99 or nan."},
    "wide": {"is_flag": True, "help": "The file has a row a user and a column an item."},
}


def _reading(*fields: str) -> Callable[[Command], Command]:
    """A decorator that adds these options, and passes them on together as `options`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathered(*arguments: Any, **given: Any) -> Any:
            options = ReadOptions(**{field: given.pop(field) for field in fields})
            return command(*arguments, options=options, **given)

        decorated: Command = gathered
        for field in reversed(fields):
            flag = "--header/--no-header" if field == "header" else f"--{field.replace('_', '-')}"
            decorated = click.option(flag, field, **_OPTIONS[field])(decorated)
        return decorated

    return decorate


_PAIR = (*LAYOUT, "user_column", "item_column")
_RATINGS = (
    *(*_PAIR, "rating_column", "kind_column", "count_column", "time_column", "user"),
    *("decimal", "date_order", "date_format", "missing", "skip_incomplete", "unrated", "wide"),
)
_CATALOGUE = ("id_column", "title_column")
_TABLE = (*LAYOUT, "names", "decimal", "date_order", "date_format", "missing")

pairs_options = _reading(*_PAIR)
ratings_options = _reading(*_RATINGS)
with_catalogue_options = _reading(*_RATINGS, *_CATALOGUE)
items_options = _reading(*LAYOUT, *_CATALOGUE, "names", "item_column", "decimal")
table_options = _reading(*_TABLE)
any_file_options = _reading(*dict.fromkeys(_RATINGS + _TABLE))
attribute_option = click.option(
    "--attribute",
    "attributes",
    multiple=True,
    metavar="COLUMN",
    help="A column of the catalogue to publish as an attribute, in which | separates values; "
    "repeatable. NAME=3 names the third column of a file with no header.",
)
scale_option = click.option(
    "--scale",
    callback=_scale,
    metavar="LOW..HIGH",
    help="The rating scale, such as 1..5. By default, what the ratings span.",
)
