import numpy as np
import pytest

from trustveil.arrays.rows import Rows
from trustveil.errors import InvalidInput
from trustveil.wire.arrays import pack, pack_rows, unpack, unpack_rows
from trustveil.wire.v1.common_pb2 import Array


def test_arrays_and_rows_come_back_unchanged():
    array = np.arange(6, dtype=">f4").reshape(2, 3).T
    assert np.array_equal(unpack(pack(array), np.float32, (None, 2)), array)
    rows = Rows.from_sizes([2, 0, 1], [1, 3, 0], [0, -1.5, 2], 4)
    assert np.array_equal(unpack_rows(pack_rows(rows), 4).dense(9), rows.dense(9))


@pytest.mark.parametrize(
    "message",
    [
        Array(),
        Array(dtype="object", shape=[1], data=bytes(8)),
        Array(dtype="float32", shape=[2], data=bytes(4)),
        Array(dtype="float32", shape=[2**63], data=b""),
        Array(dtype="float32", shape=[1, 1], data=bytes(4)),
        pack([np.nan], np.float32),
        pack([np.inf], np.float32),
    ],
)
def test_a_malformed_array_is_refused(message):
    with pytest.raises(InvalidInput):
        unpack(message, np.float32)


@pytest.mark.parametrize(
    ("sizes", "items"), [([2], [1, 1]), ([2], [2, 1]), ([1], [4]), ([1], [-1]), ([3], [0, 1])]
)
def test_malformed_rows_are_refused(sizes, items):
    with pytest.raises(InvalidInput):
        unpack_rows(pack_rows(Rows.from_sizes(sizes, items, np.ones(len(items)), 4)), 4)
