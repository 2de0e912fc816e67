"""Which rows look alike, and how few people hide among them."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trustveil.tables.cells import Cells, column_array

Codes: TypeAlias = NDArray[np.int64]
"""A small number for each row, equal where the rows' cells are."""
_LARGEST_KEY = 2**62


def coded(cells: Cells) -> Codes:
    """An empty cell is a value like any other."""
    encoded: Any = cells if isinstance(cells, pa.DictionaryArray) else cells.dictionary_encode()
    return np.asarray(encoded.indices.cast(pa.int64()).fill_null(len(encoded.dictionary)))


def classes_of(table: pa.Table, names: Iterable[str]) -> Codes:
    return joined((coded(column_array(table, name)) for name in names), len(table))


def joined(columns: Iterable[Codes], rows: int) -> Codes:
    """The classes of rows that agree in every one of `columns`."""
    key, span = np.zeros(rows, np.int64), 1
    for codes in columns:
        size = int(codes.max()) + 1
        if span * size > _LARGEST_KEY:
            key, span = coded(pa.array(key)).copy(), rows
        key *= size
        key += codes
        span *= size
    return coded(pa.array(key))


def class_sizes(classes: Codes, people: Codes | None) -> Codes:
    """In people, or in rows where each row is a person."""
    if people is not None:
        count = int(people.max()) + 1
        classes = np.asarray(pa.array(classes * count + people).unique()) // count
    return np.bincount(classes)
