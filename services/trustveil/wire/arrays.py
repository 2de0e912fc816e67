"""Arrays as bytes. Whatever arrives is checked before anything computes with it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from trustveil.arrays.rows import Ints, Rows
from trustveil.errors import InvalidInput
from trustveil.wire.v1 import common_pb2


def pack(array: ArrayLike, dtype: DTypeLike | None = None) -> common_pb2.Array:
    values = np.asarray(array, dtype)
    content = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    return common_pb2.Array(dtype=values.dtype.name, shape=values.shape, data=content)


def unpack(
    message: common_pb2.Array, dtype: DTypeLike, shape: Sequence[int | None] = (None,)
) -> NDArray[Any]:
    """A read-only array of finite numbers. None in `shape` allows any length."""
    expected = np.dtype(dtype).newbyteorder("<")
    if message.dtype != expected.name:
        raise InvalidInput(f"expected an array of {expected.name}, not {message.dtype[:20]!r}")
    given = tuple(message.shape[: len(shape) + 1])
    if len(given) != len(shape) or any(
        wanted not in (None, length) or length >= 2**31
        for wanted, length in zip(shape, given, strict=True)
    ):
        wanted_shape = " x ".join("any" if length is None else str(length) for length in shape)
        raise InvalidInput(f"expected an array of shape {wanted_shape}, not {given}")
    content = message.data
    if len(content) != math.prod(given) * expected.itemsize:
        raise InvalidInput(f"an array of shape {given} cannot have {len(content)} bytes")
    array = np.frombuffer(content, expected).reshape(given)
    if expected.kind == "f" and not np.isfinite(array).all():
        raise InvalidInput("an array holds a number that is not finite")
    return array


def unpack_indices(
    message: common_pb2.Array, limit: int, shape: Sequence[int | None] = (None,)
) -> Ints:
    """An int32 array of positions in something that has `limit` entries."""
    indices = unpack(message, np.int32, shape)
    if indices.size and not 0 <= indices.min() <= indices.max() < limit:
        raise InvalidInput(f"an index is outside 0 to {limit - 1}")
    return indices


def pack_rows(rows: Rows) -> common_pb2.SparseRows:
    return common_pb2.SparseRows(
        sizes=pack(rows.sizes, np.int32),
        items=pack(rows.items, np.int32),
        values=pack(rows.values, np.float32),
    )


def unpack_rows(message: common_pb2.SparseRows, item_count: int) -> Rows:
    sizes = unpack_indices(message.sizes, item_count + 1)
    cells = (int(sizes.sum(dtype=np.int64)),)
    items = unpack_indices(message.items, item_count, cells)
    rows = Rows.from_sizes(sizes, items, unpack(message.values, np.float32, cells), item_count)
    if np.any((np.diff(rows.items) <= 0) & (np.diff(rows.row_of_cell) == 0)):
        raise InvalidInput("a row's items are not in ascending order")
    return rows


def bounded(values: NDArray[Any], low: float, high: float) -> NDArray[Any]:
    if values.size and not low <= values.min() <= values.max() <= high:
        raise InvalidInput(f"an array holds a number outside {low:g} to {high:g}")
    return values


def ascending(pseudonyms: Ints) -> Ints:
    if np.any(pseudonyms[1:] <= pseudonyms[:-1]):
        raise InvalidInput("pseudonyms must be in ascending order")
    return pseudonyms
