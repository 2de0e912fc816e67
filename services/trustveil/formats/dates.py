"""Dates as people write them."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.interactions import NO_TIME
from trustveil.arrays.rows import Floats, Ints
from trustveil.formats.grid import Column, Grid, all_match, blank, flags, is_text, matches
from trustveil.formats.numerals import as_floats, starts_with_numbers, without_placeholders
from trustveil.formats.options import ReadOptions

_TIME = (
    r"[T ](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[AaPp][Mm])? ?(?P<zone>Z|UTC|GMT)? ?(?:(?P<hours>[-+]\d\d):?(?P<minutes>\d\d)?)?"
)
_MONTH = r"(?i:(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?)"
_DAY = r"\d\d?(st|nd|rd|th)?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}"
_NAMED_MONTH = rf"({_DAY}\.?[- ]{_MONTH}|{_MONTH} {_DAY}),?[- ]\d{{4}}"
_SHORT_YEAR = rf"\d\d?(/\d\d?/|[- ]{_MONTH}[- ])\d\d|\d\d[-.]\d\d[-.]\d\d"
DATE = f"({_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_MONTH}|{_SHORT_YEAR})({_TIME})?"
_DIGIT_DATE = r"(19|20)\d\d[01]\d[0-3]\d"
_DIGIT_FORMATS = {
    "%Y%m%d": _DIGIT_DATE,
    "%Y%m%d%H%M": _DIGIT_DATE + r"[0-2]\d[0-5]\d",
    "%Y%m%d%H%M%S": _DIGIT_DATE + r"[0-2]\d([0-5]\d){2}",
}
_UNCLEAR_DIGITS = r"(19|20)\d\d([01]\d)?|[0-3]?\d[0-3]\d(19|20)\d\d"
"""A year, a month, or a date that ends in its year. As Unix times, these are all in 1970."""
_LATEST_SECOND = 1e11
_DAYS_BEFORE_1970 = 25_569


def as_seconds(grid: Grid, at: int, options: ReadOptions) -> Floats | None:
    """Dates or Unix times as seconds since 1970, with NaN for none; None if no row has one."""
    cells = grid.columns[at]
    if cells.null_count == len(cells):
        return None
    dates = cells if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type) else None
    head = without_placeholders(cells.drop_null()[:64].cast(pa.string())).drop_null()
    if is_text(cells):
        dates = dates_if_any(grid, at, options)
    if dates is None and len(head):
        spelling = next(
            (s for s, digits in _DIGIT_FORMATS.items() if all_match(head, digits)), None
        )
        if (
            not spelling
            and all_match(head, _UNCLEAR_DIGITS)
            and not (spelling := options.date_format)
        ):
            grid.refuse(cells.is_valid(), at, "is not a Unix time or a clear date", "read-time")
        dates = dates_in_format(grid, at, spelling) if spelling else None
    if dates is not None:
        microseconds = dates.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        return np.asarray(microseconds.to_numpy() / 1e6, np.float64)
    if not starts_with_numbers(cells.drop_null()):
        text = without_placeholders(cells.cast(pa.string()))
        grid.refuse(pc.invert(matches(text, DATE)), at, "is not a date or time", "read-time")
    seconds = as_floats(grid, at, options)
    seconds = np.where(seconds > 0, seconds, np.nan)  # Exports write 0 for an unknown time.
    if not ((seconds < 20_000) | (seconds > 80_000)).any():  # A spreadsheet's days, 1954 to 2119.
        seconds = np.round((seconds - _DAYS_BEFORE_1970) * 86_400)
    for _ in ("ms", "us", "ns"):
        seconds[seconds > _LATEST_SECOND] /= 1000
    return None if np.isnan(seconds).all() else seconds


def whole_seconds(seconds: Floats | None) -> Ints | None:
    """As a peer stores times. One before 1970 counts as unknown."""
    return None if seconds is None else np.where(seconds >= 0, seconds, NO_TIME).astype(np.int64)


def dates_in_format(grid: Grid, at: int, spelling: str) -> Column:
    """Every cell in one `strptime` format. Dates that are all digits may have lost a first 0."""
    if pa.types.is_temporal(grid.columns[at].type):
        return grid.columns[at]
    cells = without_placeholders(grid.columns[at].cast(pa.string()))
    if re.fullmatch("(%[dmyY])+", spelling):
        cells = pc.utf8_lpad(cells, len(spelling.replace("%Y", "YYYY")), "0")
    moments = _parse_each(grid, at, cells, lambda cell: datetime.strptime(cell, spelling))
    return _days_if_possible(moments)


def dates_if_any(grid: Grid, at: int, options: ReadOptions) -> "Column | None":
    """Text as dates, or as timestamps if any has a time of day; None if it is something else."""
    if not options.date_format and not all_match(without_placeholders(grid.columns[at][:64]), DATE):
        return None
    cells = without_placeholders(grid.columns[at])
    if cells.null_count == len(cells):
        return None
    if options.date_format and _fits(cells.drop_null()[0].as_py(), options.date_format):
        return dates_in_format(grid, at, options.date_format)
    if not all_match(cells, DATE):
        return None
    try:
        return _days_if_possible(cells.cast(pa.timestamp("us")))
    except pa.ArrowInvalid:
        with suppress(pa.ArrowInvalid):
            return _days_if_possible(cells.cast(pa.timestamp("us", "UTC")).cast(pa.timestamp("us")))
        # Days and times of day repeat far more than whole moments do, so each is parsed apart.
        days = _parse_days(grid, at, pc.replace_substring_regex(cells, f"{_TIME}$", ""), options)
        return _days_if_possible(pc.call_function("add", [days, _times_of_day(grid, at, cells)]))


def _fits(cell: str, spelling: str) -> bool:
    try:
        datetime.strptime(cell, spelling)
    except (ValueError, re.error):
        return False
    return True


def _parse_days(grid: Grid, at: int, cells: Column, options: ReadOptions) -> Column:
    from dateutil import parser

    grid.refuse(matches(cells, _SHORT_YEAR), at, "does not give the century", "read-century")
    day_first = _day_first(grid, at, cells, options)

    spellings = {_YEAR_FIRST: "%Y/%m/%d", _YEAR_LAST: "%d/%m/%Y" if day_first else "%m/%d/%Y"}

    def parse(cell: str) -> datetime:
        # Given figures alone, dateutil would swap day and month rather than fail.
        for pattern, spelling in spellings.items():
            if re.fullmatch(pattern, cell):
                return datetime.strptime(re.sub("[-.]", "/", cell), spelling)
        return parser.parse(cell)

    return _parse_each(grid, at, cells, parse)


def _times_of_day(grid: Grid, at: int, cells: Column) -> Column:
    """The time since the day's midnight, less any offset from UTC."""
    parts = pa.Table.from_struct_array(pc.extract_regex(cells, f"{_TIME}$"))
    hour, minute, second, hours, minutes = (
        np.nan_to_num(blank(part, matches(part, "")).cast(pa.float64()).to_numpy())
        for part in parts.select(["hour", "minute", "second", "hours", "minutes"]).columns
    )
    offset = hours * 60 + np.copysign(minutes, hours)
    zoneless = flags(matches(parts["zone"], "")) & flags(matches(parts["hours"], ""))
    if zoneless.sum() < flags(parts["hour"].is_valid()).sum():
        grid.refuse(zoneless, at, "has no time zone, though other times in its column have one")
    morning, evening = (flags(matches(parts["half"], f"(?i){half}")) for half in ("am", "pm"))
    grid.refuse(
        (hour > np.where(morning, 12, 23)) | (minute > 59) | (second >= 61),
        at,
        "has no such time of day",
    )
    hour = np.where(morning | evening, hour % 12 + 12 * evening, hour)
    microseconds = np.rint(((hour * 60 + minute - offset) * 60 + second) * 1e6)
    return pa.chunked_array([microseconds.astype("timedelta64[us]")])


def _day_first(grid: Grid, at: int, cells: Column, options: ReadOptions) -> bool:
    if options.date_order:
        return options.date_order == "dmy"
    above_twelve = r"(1[3-9]|[23]\d)"
    day_first = flags(matches(cells, rf"{above_twelve}[-/.]\d\d?[-/.]\d{{4}}"))
    month_first = flags(matches(cells, rf"\d\d?[-/.]{above_twelve}[-/.]\d{{4}}"))
    if not (day_first.any() or month_first.any()):
        grid.refuse(
            matches(cells, _YEAR_LAST),
            at,
            "may have the day or the month first",
            "read-date-order",
        )
    return bool(day_first.sum() >= month_first.sum())


def _parse_each(grid: Grid, at: int, cells: Column, parse: Callable[[str], datetime]) -> Column:
    distinct = cells.drop_null().unique()
    moments = []
    for cell in distinct.to_pylist():
        try:
            moments.append(parse(str(cell)))
        except (ValueError, OverflowError, re.error):
            cause = "is not a date like the column's others"
            raise grid.fault(cells.index(cell).as_py(), at, cause, "read-date") from None
    parsed = pa.chunked_array([pa.array(moments, pa.timestamp("us"))])
    return parsed.take(pc.index_in(cells, distinct))


def _days_if_possible(moments: Column) -> Column:
    days = moments.cast(pa.date32())
    return days if days.cast(moments.type).equals(moments) else moments
