"""Notices that a table has several rows a person, whom k must then count once."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from trustveil.tables.cells import column_array, decode_dictionary

_FIRST_ROWS = 2000
_FEWEST_PEOPLE = 20
_MOST_ROWS_EACH = 100
"""Fewer values, or larger ones, are more likely wards or cohorts than people."""
_FEWEST_VALUES = 7
"""Namesakes share a sex by custom, and a few codes by chance."""
_EXCEPTIONS = 0.1


def person_column(table: pa.Table, candidates: Sequence[str], details: Sequence[str]) -> str | None:
    """Of the candidates that repeat, and with them one of `details`, the one with most values."""
    found = [name for name in candidates if details and _fixes_a_detail(table, name, details)]
    return max(
        found,
        key=lambda name: len(decode_dictionary(column_array(table, name)).unique()),
        default=None,
    )


def _fixes_a_detail(table: pa.Table, name: str, details: Sequence[str]) -> bool:
    cells = decode_dictionary(column_array(table, name))
    if cells.null_count > len(cells) / 10 or pa.types.is_nested(cells.type):
        return False
    some = cells[:_FIRST_ROWS].drop_null().unique()
    others = [detail for detail in details if detail != name]
    rows = table.select([name, *others]).filter(pc.is_in(cells, some))
    repeats = len(rows) - len(some)
    if len(some) < _FEWEST_PEOPLE or not _FEWEST_VALUES <= repeats <= _MOST_ROWS_EACH * len(some):
        return False
    allowed = _EXCEPTIONS * min(repeats, len(some))
    for detail in others:
        pairs = pa.table(
            [decode_dictionary(column_array(rows, each)) for each in (name, detail)],
            ["who", "detail"],
        )
        changes = len(pairs.group_by(["who", "detail"]).aggregate([])) - len(some)
        if len(pairs["detail"].unique()) >= _FEWEST_VALUES and changes <= allowed:
            return True
    return False
