"""Real messages, each spoilt in one way, so that they get past a handler's first checks."""

import copy
import math

import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Field

from trustveil.wire.arrays import pack
from trustveil.wire.v1.common_pb2 import Array

_TEXTS = ["", "nobody", "\0", "../x'; --", "x" * 70_000, "{}", "[]", "null", '{"a": [[1]]}']
_ODD_VALUES = {
    Field.CPPTYPE_BOOL: [False, True],
    Field.CPPTYPE_ENUM: [0, 1, 2, 99],
    Field.CPPTYPE_INT32: [0, 1, -1, 2**31 - 1],
    Field.CPPTYPE_INT64: [0, 1, -1, 2**31, 2**63 - 1],
    Field.CPPTYPE_UINT32: [0, 1, 2**32 - 1],
    Field.CPPTYPE_UINT64: [0, 1, 2**31, 2**64 - 1],
    Field.CPPTYPE_FLOAT: [0, -1, 1e-38, 3e38, math.inf, math.nan],
    Field.CPPTYPE_DOUBLE: [0, -1, 5e-324, 1e308, math.inf, math.nan],
}


def reordered(messages):
    """Streams whose messages are sound but missing, repeated or out of order."""
    yield "no message", []
    yield "reversed", messages[::-1]
    yield "all twice", messages * 2
    for at in range(min(len(messages), 4)):
        before, one, after = messages[:at], messages[at], messages[at + 1 :]
        yield f"ends before {at}", before
        yield f"without {at}", before + after
        yield f"{at} twice", [*before, one, one, *after]
        yield f"{at} after the next", [*before, *after[:1], one, *after[1:]]


def spoilt(message):
    """Copies of a message with one field changed, each with a description."""
    if isinstance(message, Array):
        yield from _spoilt_arrays(message)
        return
    for field in message.DESCRIPTOR.fields:
        for how, value in _field_values(field, getattr(message, field.name)):
            changed = copy.deepcopy(message)
            changed.ClearField(field.name)
            changed.MergeFrom(type(message)(**{field.name: value}))
            yield f"{field.name}{how}", changed


def _field_values(field, value):
    yield " absent", None
    if field.message_type and field.message_type.GetOptions().map_entry:
        key_field, value_field = field.message_type.fields
        for key, entry in list(value.items())[:1]:
            yield from ((f" key{how}", {odd: entry}) for how, odd in _values(key_field, key))
            for how, odd in _values(value_field, entry):
                yield f"[{key}]{how}", dict(value) | {key: odd}
    elif field.is_repeated:
        yield " shorter", value[1:]
        yield " twice", [*value, *value]
        yield " reversed", value[::-1]
        for first in value[:1]:
            yield from ((f"[0]{how}", [odd, *value[1:]]) for how, odd in _values(field, first))
    else:
        yield from _values(field, value)


def _values(field, value):
    if field.message_type:
        return [(f".{how}", odd) for how, odd in spoilt(value)] if value.ByteSize() else []
    if field.type == Field.TYPE_STRING:
        odd = [*_TEXTS, value[:-1]]
    elif field.type == Field.TYPE_BYTES:
        middle = len(value) // 2
        overwritten = value[:middle] + b"\xff" * 8 + value[middle + 8 :]
        odd = [b"\xff" * 64, value[:middle], value[middle:], value * 2, overwritten]
    else:
        odd = _ODD_VALUES[field.cpp_type]
    return [(f" = {one!r:.30} ({number})", one) for number, one in enumerate(odd)]


def _spoilt_arrays(message):
    dtype, shape, data = message.dtype, list(message.shape), message.data
    yield "dtype object", Array(dtype="object", shape=shape, data=data)
    yield "data cut", Array(dtype=dtype, shape=shape, data=data[:-1])
    yield "shape huge", Array(dtype=dtype, shape=[2**62] * len(shape), data=data)
    yield "shape with no cells", Array(dtype=dtype, shape=[2**30] * (len(shape) - 1) + [0])
    array = np.frombuffer(data, dtype).reshape(shape)
    yield "one more dimension", pack(array[None])
    for axis, length in enumerate(shape):
        yield f"empty along {axis}", pack(array.take([], axis))
        yield f"shorter along {axis}", pack(array.take(range(1, length), axis))
        yield f"doubled along {axis}", pack(np.concatenate([array, array], axis))
        yield f"reversed along {axis}", pack(np.flip(array, axis))
    if array.dtype.kind == "f":
        fills = [0, -1, np.finfo(dtype).max, np.finfo(dtype).tiny, np.inf, np.nan]
    else:
        fills = (
            [0, 1] if array.dtype.kind == "b" else [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max]
        )
    for fill in fills:
        yield f"all {fill}", pack(np.full_like(array, fill))
