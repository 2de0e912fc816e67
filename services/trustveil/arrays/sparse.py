"""Sparse rows: cutting and changing them, and the kernel under both row engines.

Comparing askers with stored rows and adding up neighbours' rows are one operation: each asker
picks some rows of a sparse matrix, and the picked cells are combined and added up by column.
SciPy copies the picked rows, NumPy does the arithmetic while they are in the cache, and SciPy
adds them up, because it sums repeated entries when it makes a matrix dense. The work is the
number of cells that matter, and unlike a matrix product it allows an absolute value.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np
from scipy.sparse import csc_array, csr_array

from trustveil.arrays.rows import Floats, Ints, Rows

Matrix: TypeAlias = "csr_array[np.float32, tuple[int, int]]"
Compressed: TypeAlias = "Matrix | csc_array[np.float32]"
CACHED_CELLS = 1 << 17


def spans(costs: Ints, budget: int) -> Iterator[slice]:
    """Consecutive ranges that each cost at most `budget`, or hold a single entry."""
    ends = np.cumsum(costs, dtype=np.int64)
    start = 0
    while start < len(ends):
        limit = ends[start] - costs[start] + budget
        stop = max(int(np.searchsorted(ends, limit, side="right")), start + 1)
        yield slice(start, stop)
        start = stop


def part(rows: Rows, span: slice) -> Rows:
    """Consecutive rows, without a copy of their cells."""
    starts = rows.starts[span.start : span.stop + 1]
    cells = slice(starts[0], starts[-1])
    return Rows(starts - starts[0], rows.items[cells], rows.values[cells], rows.item_count)


def resized(rows: Rows, item_count: int) -> Rows:
    """The rows over a catalogue of another length; nodes learn of new items at different times."""
    if item_count == rows.item_count:
        return rows
    if item_count < rows.item_count:
        rows = rows.where(rows.items < item_count)
    return replace(rows, item_count=item_count)


def with_rows(rows: Rows, indices: Ints, new: Rows) -> Rows:
    """`rows`, with those at `indices` replaced by the rows of `new`."""
    order = np.arange(len(rows))
    order[indices] = len(rows) + np.arange(len(new))
    return Rows.stack([rows, new]).take(order)


def cell_keys(rows: Rows) -> Ints:
    """A number for each cell, ascending: its row, shifted left by 32 bits, plus its item."""
    return (rows.row_of_cell.astype(np.int64) << 32) + rows.items


def matrix_of(rows: Rows) -> Matrix:
    cells = (rows.values.astype(np.float32, copy=False), rows.items, rows.starts.astype(np.int32))
    return csr_array(cells, shape=(len(rows), rows.item_count))


def columns_of(rows: Rows, items: Ints) -> Matrix:
    """The matrix of these items only, numbered in their order."""
    return cast(Matrix, matrix_of(rows)[:, items])


def picked(picks: Rows, matrix: Matrix) -> Iterator[tuple[slice, Matrix, Floats]]:
    """For a few askers at a time: their span, their picked cells, and each cell's pick value.

    Row r of the cells is the rows of `matrix` that row r of `picks` names, laid end to end.
    """
    lengths = matrix.indptr[picks.items + 1] - matrix.indptr[picks.items]
    starts = np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))[picks.starts]
    for span in spans(np.diff(starts), CACHED_CELLS):
        own = slice(picks.starts[span.start], picks.starts[span.stop])
        rows = matrix[picks.items[own]]
        bounds = (starts[span.start : span.stop + 1] - starts[span.start]).astype(np.int32)
        shape = (span.stop - span.start, matrix.shape[1])
        cells = csr_array((rows.data, rows.indices, bounds), shape=shape)
        yield span, cells, np.repeat(picks.values[own], lengths[own])


def add_up(cells: Matrix, values: Any, out: Floats) -> None:
    """Write each asker's column totals of `values`, one a cell or one for all, to `out`."""
    cells.data[:] = values
    cells.toarray(out=out)


def ratio(numerators: Floats, denominators: Floats | Ints) -> Floats:
    """A weighted mean from its sums: zero where there is no weight."""
    quotients: Floats = numerators / np.maximum(denominators, np.float32(1e-12))
    return quotients
