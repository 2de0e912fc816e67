"""The columns of a table that the experiments use."""

import datetime
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trustveil.errors import InvalidInput, listed
from trustveil.tables.resolution import Doubles

MOST_ROWS = 5000
FEWEST_ROWS = 50
PAPER_ROWS = 10
"""The paper's Table 2 is made from this many rows."""
_FEATURES = 4
"""The paper perturbs price, dividend, earnings and index, which come first in Shiller's files."""
_SHILLER_STARTS = 1871


@dataclass(frozen=True, eq=False)
class Data:
    names: list[str]
    values: Doubles
    """A column for each of `names`, with no empty cell."""
    target: str
    threshold: float
    labels: NDArray[np.bool_]
    """Whether the `target` column is above the `threshold`."""
    rows_in_file: int
    complete_rows: int
    clocks: list[str]
    """Dates and row numbers, which are left out."""
    padded: list[str]
    """The columns whose leading or trailing zeros were read as empty."""
    flat_at_first: list[str]
    is_shillers: bool


def choose(table: pa.Table, source: str, rng: np.random.Generator) -> Data:
    """The first columns of numbers are perturbed, and the next is what a classifier predicts."""
    clocks = [name for name in table.column_names if _is_clock(table, name)]
    columns: dict[str, Doubles] = {}
    padded = []
    for name in table.column_names:
        if name in clocks or not _is_numeric(table[name].type) or len(columns) > _FEATURES:
            continue
        read = _doubles(table, name)
        column = _unpadded(read) if clocks else read
        known = column[~np.isnan(column)]
        if 2 * len(known) > len(column) and known.min() < known.max():
            columns[name] = column
            padded += [name] * bool(np.isnan(column).sum() > np.isnan(read).sum())
    if len(columns) < 2:
        raise InvalidInput(
            f"{source} needs two columns of numbers that vary, are mostly filled and are not dates "
            f"or row numbers, and has {listed(list(columns)) or 'none'}; if a column holds a "
            "marker such as ?, it must be named as missing"
        )
    values = np.column_stack(list(columns.values()))
    values = values[~np.isnan(values).any(axis=1)]
    if (complete := len(values)) < FEWEST_ROWS:
        raise InvalidInput(
            f"{source} has {complete} rows with a number in each of {listed(list(columns))}; "
            f"the experiments need {FEWEST_ROWS}"
        )
    *names, target = columns
    flat = np.ptp(values[:PAPER_ROWS, :-1], axis=0) == 0
    values = values[rng.permutation(complete)[:MOST_ROWS]]
    if constant := [n for n, span in zip(columns, np.ptp(values, axis=0), strict=True) if not span]:
        raise InvalidInput(f"{listed(constant)} of {source} is constant in the rows that are used")
    threshold = _halfway(values[:, -1])
    return Data(
        names=names,
        values=values[:, :-1],
        target=target,
        threshold=threshold,
        labels=values[:, -1] > threshold,
        rows_in_file=len(table),
        complete_rows=complete,
        clocks=clocks,
        padded=padded,
        flat_at_first=[name for name, is_flat in zip(names, flat, strict=True) if is_flat],
        is_shillers=bool(clocks) and _year(table[clocks[0]][0].as_py()) == _SHILLER_STARTS,
    )


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _doubles(table: pa.Table, name: str) -> Doubles:
    column = table[name].cast(pa.float64(), safe=False).to_numpy()
    return np.where(np.isfinite(column), column, np.nan)


def _is_clock(table: pa.Table, name: str) -> bool:
    """Shiller's workbook writes dates as numbers, 1871.09 and then 1871.1, in two columns."""
    if not _is_numeric(table[name].type):
        return pa.types.is_temporal(table[name].type)
    return len(table) > 1 and bool((np.diff(_doubles(table, name)) > 0).all())


def _unpadded(column: Doubles) -> Doubles:
    """Shiller's CSV has 0 for the months before a positive series starts and after it ends."""
    (positive,) = np.nonzero(column > 0)
    if not len(positive):
        return column
    series = np.zeros(len(column), bool)
    series[positive[0] : positive[-1] + 1] = True
    if (column[series] <= 0).any() or (column < 0).any():
        return column
    return np.where(series, column, np.nan)


def _halfway(column: Doubles) -> float:
    """The value that splits the rows most evenly; the median may be the largest of all."""
    values, counts = np.unique(column, return_counts=True)
    return float(values[np.abs(counts.cumsum()[:-1] - len(column) / 2).argmin()])


def _year(value: object) -> int | None:
    if isinstance(value, datetime.date):
        return value.year
    return int(value) if isinstance(value, float) else None
