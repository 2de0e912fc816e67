"""Numbers as people write them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.rows import Floats
from trustveil.errors import InvalidInput
from trustveil.formats.grid import (
    Column,
    Grid,
    all_match,
    blank,
    flags,
    is_text,
    matches,
    normalised,
)
from trustveil.formats.layout import NO_VALUE
from trustveil.formats.options import ReadOptions

_SPREADSHEET_ERROR = r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)"
_CURRENCIES = "$€£¥₹"
_GROUPING = {".": ",", ",": "."}
_SPELLINGS = {
    mark: rf"[-+]?((\d+|[1-9]\d{{0,2}}([{other} ']\d{{2,3}})*[{other} ']\d{{3}})([{mark}]\d*)?"
    rf"|[{mark}]\d+)([eE][-+]?\d+)?"
    for mark, other in _GROUPING.items()
}
_CODE = r"^(\+|-?0\d|-?\d{19,}$)"
"""Padded with zeros, a telephone number, or too long to keep every digit."""


def without_placeholders(cells: Column) -> Column:
    return blank(cells, pc.is_in(pc.ascii_lower(cells), pa.array(sorted(NO_VALUE))))


def as_numbers(grid: Grid, at: int, options: ReadOptions) -> Column:
    """A column as whole or floating-point numbers, with null where there is none."""
    cells = grid.columns[at]
    if pa.types.is_integer(cells.type):
        return cells
    numbers = _from_text(grid, at, options) if is_text(cells) else _from_typed(grid, at)
    if pa.types.is_floating(numbers.type) and not pc.all(pc.is_finite(numbers)).as_py():
        grid.refuse(pc.is_inf(numbers), at, "is not a finite number")
        return blank(numbers, pc.is_nan(numbers))
    return numbers


def as_floats(grid: Grid, at: int, options: ReadOptions) -> Floats:
    """With NaN where there is no number."""
    numbers = as_numbers(grid, at, options).cast(pa.float64(), safe=False)
    return np.asarray(numbers.to_numpy(), np.float64)


def whole_if_exact(cells: Column) -> Column:
    """Floating-point numbers as integers, if all are whole and none can have been rounded."""
    if pa.types.is_floating(cells.type):
        numbers = cells.drop_null().to_numpy()
        if (np.abs(numbers) < 2**53).all() and (numbers % 1 == 0).all():
            return cells.cast(pa.int64())
    return cells


def at_limits(cells: Column) -> Column:
    """Censored numbers, such as >89 or <0.5, as the nearest number that they allow."""
    whole = not pc.any(pc.match_substring_regex(cells, r"[.,]\d")).as_py()

    def nearest(cell: str) -> str:
        if not (parts := re.fullmatch(r"([<>≤≥]=?)? ?(-?[\d.,]*\d) ?\+?", cell)):
            return cell
        step = {"<": -1, ">": 1}.get(parts[1], 0) if whole else 0
        return str(int(parts[2]) + step) if step else parts[2]

    distinct = cells.drop_null().unique()
    limits = pa.chunked_array([[nearest(str(cell)) for cell in distinct.to_pylist()]], pa.string())
    return limits.take(pc.index_in(cells, distinct))


def numbers_if_any(grid: Grid, at: int, options: ReadOptions) -> "Column | None":
    """Text as numbers, unless it has words, or codes that would lose something as numbers."""
    cells = grid.columns[at]
    if (
        not _spelled_as_numbers(cells[:64])
        or pc.any(pc.match_substring_regex(cells, _CODE)).as_py()
    ):
        return None
    try:
        numbers = as_numbers(grid, at, options)
    except InvalidInput:
        if _spelled_as_numbers(cells):
            raise
        return None
    return numbers if numbers.null_count < len(numbers) else None


def starts_with_numbers(column: Column) -> bool:
    cells = column[:64].cast(pa.string())
    return cells.null_count < len(cells) and _spelled_as_numbers(cells)


def _spelled_as_numbers(cells: Column) -> bool:
    spellings = [*_SPELLINGS.values(), _SPREADSHEET_ERROR, "[-+]?(?i:inf(inity)?)"]
    return all_match(_signed(without_placeholders(cells)), "|".join(spellings))


def _from_typed(grid: Grid, at: int) -> Column:
    cells = grid.columns[at]
    if pa.types.is_floating(cells.type):
        return cells
    if not (pa.types.is_decimal(cells.type) or pa.types.is_boolean(cells.type)):
        grid.refuse(cells.is_valid(), at, "is not a number")
    return cells.cast(pa.float64())


def _from_text(grid: Grid, at: int, options: ReadOptions) -> Column:
    cells = grid.columns[at]
    doubtful = options.decimal is None and grid.may_group
    numbers = _cast(cells)
    if numbers is not None and pa.types.is_integer(numbers.type):
        return numbers
    ambiguous = doubtful and all_match(cells, _SPELLINGS[","])
    if numbers is not None and options.decimal != "," and not ambiguous:
        return numbers
    cells = _signed(without_placeholders(cells))
    mark = options.decimal or _decimal_mark(grid, at, cells, doubtful)
    grid.refuse(
        pc.invert(matches(cells, _SPELLINGS[mark])),
        at,
        f"is not a number with {mark!r} as its decimal mark",
        "read-number",
    )
    digits = pc.replace_substring_regex(cells, f"[{_GROUPING[mark]} ']|^\\+", "")
    plain = pc.replace_substring(digits, mark, ".")
    numbers = _cast(plain)
    return plain.cast(pa.float64()) if numbers is None else numbers


def _cast(cells: Column) -> "Column | None":
    for kind in (pa.int64(), pa.float64()):
        try:
            cells[:64].cast(kind)
            numbers = cells.cast(kind)
        except pa.ArrowInvalid:
            continue
        hexadecimal = kind == pa.int64() and pc.any(pc.starts_with(cells, "0x")).as_py()
        return None if hexadecimal else numbers
    return None


def _signed(cells: Column) -> Column:
    """Plain digits and spaces, and the minus sign in front."""
    cells = pc.replace_substring(normalised(cells, "NFKC"), "\N{MINUS SIGN}", "-")
    cells = _without_currency(cells)
    return pc.replace_substring_regex(cells, r"^(?:\(([\d.,' ]+)\)|([\d.,' ]+)-)$", r"-\1\2")


def _without_currency(cells: Column) -> Column:
    """Amounts less their symbol, unless there are several and so they cannot be compared."""
    found = [symbol for symbol in _CURRENCIES if pc.any(pc.match_substring(cells, symbol)).as_py()]
    if len(found) != 1:
        return cells
    before, after = rf"^([-+(]?)[{found[0]}] ?([-(]?[\d.,])", rf"(\d) ?[{found[0]}](\)?)$"
    return pc.replace_substring_regex(cells, f"{before}|{after}", r"\1\2\3\4")


def _decimal_mark(grid: Grid, at: int, cells: Column, doubtful: bool) -> str:
    point, comma = (flags(matches(cells, spelling)) for spelling in _SPELLINGS.values())
    only_point, only_comma = int((point & ~comma).sum()), int((comma & ~point).sum())
    if only_point or only_comma:
        # Beside text with decimal commas, a workbook's own numbers still have decimal points.
        unclear = r"\." if only_comma > only_point and not grid.separator else None
    else:
        unclear = "[.,]" if doubtful else ","
    if unclear:
        marked = flags(pc.match_substring_regex(cells, unclear))
        grid.refuse(marked & point & comma, at, "may have decimals or thousands", "read-decimal")
    return "." if only_point >= only_comma else ","
