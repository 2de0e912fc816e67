"""A table checked against its policy, with each column in the form that its role needs."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trustveil.arrays.parallel import on_all_cores
from trustveil.arrays.rows import Ints
from trustveil.errors import InvalidInput, listed
from trustveil.tables.policy import Cell, Policy

Cells: TypeAlias = "pa.Array[Any]"
_LARGEST = 1e100
_FIRST_LOOK = 100
_CAST_ERRORS = (pa.ArrowInvalid, pa.ArrowNotImplementedError)


def eligible_rows(table: pa.Table, policy: Policy, is_first_batch: bool) -> pa.Table:
    """The rows that may be released, each column in its role's form."""
    return _eligible(_conform(table, policy), policy, must_match=is_first_batch)


def _conform(table: pa.Table, policy: Policy) -> pa.Table:
    """Numbers as doubles, and every kind of empty cell as null. No metadata survives."""
    policy.check_columns(table.column_names)
    if not len(table):
        raise InvalidInput("the table has no rows")

    def conformed(name: str) -> Any:
        column, given = policy.columns[name], column_array(table, name)
        cells = _ordinary(name, given)
        if column.missing:
            cells = _emptied(cells, matching(cells, column.missing))
        if column.role.reads != "number":
            return cells
        numbers = _numbers(name, decode_dictionary(cells))
        # Numbers are the bulk of a large table, which should not be held twice.
        return table[name] if numbers.equals(given) else numbers

    return pa.table(on_all_cores(conformed, table.column_names), table.column_names)


def _eligible(table: pa.Table, policy: Policy, must_match: bool) -> pa.Table:
    """The rows that the policy does not mark as not for release."""
    withheld = np.zeros(len(table), bool)
    for name, marks in policy.withhold.items():
        marked = matching(column_array(table, name), marks)
        if must_match and not marked.any():
            held = distinct(column_array(table, name)).to_pylist()
            raise InvalidInput(
                f"[withhold] matches no row: the column {name!r} has no {listed(marks)}, only "
                f"{listed(held)}; correct or remove the line"
            )
        withheld |= marked
    if withheld.all():
        raise InvalidInput(f"every row is withheld by {listed(list(policy.withhold))}")
    return table.filter(pa.array(~withheld)) if withheld.any() else table


def matching(cells: Cells, values: Sequence[Cell]) -> NDArray[np.bool_]:
    """Where a cell reads as one of `values`, whatever its case or padding; "" is an empty cell."""

    def spelling(some: Cells) -> Cells:
        text: Cells = some.cast(pa.string()).fill_null("")
        text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
        return pc.replace_substring_regex(text, r"^(-?\d+)\.0*$", r"\1")

    coded = cells if isinstance(cells, pa.DictionaryArray) else cells.dictionary_encode()
    wanted = pa.concat_arrays([spelling(pa.array([value])) for value in values])
    found = pc.is_in(spelling(coded.dictionary), wanted).take(coded.indices)
    return found.fill_null("" in wanted.to_pylist()).to_numpy(zero_copy_only=False)


def column_array(table: pa.Table, name: str) -> Cells:
    """A column as one array, without copying it if it is one already."""
    column: Any = table[name]
    cells: Cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return cells


def extremes(cells: Cells) -> tuple[Any, Any]:
    """The lowest and the highest value; None if every cell is empty."""
    ends = pc.min_max(cells)
    return ends["min"].as_py(), ends["max"].as_py()


def decode_dictionary(cells: Cells) -> Cells:
    return cells.dictionary_decode() if isinstance(cells, pa.DictionaryArray) else cells


def value_type(cells: Cells) -> pa.DataType:
    kind: pa.DataType = (cells.dictionary if isinstance(cells, pa.DictionaryArray) else cells).type
    return kind


def distinct(cells: Cells) -> Cells:
    """The values that occur, sorted so that their order says nothing; null is one of them."""
    return decode_dictionary(cells.unique()).unique().sort()


def compact(cells: Cells) -> Cells:
    """Coded cells whose dictionary is just their distinct values, and so gives nothing away."""
    if not isinstance(cells, pa.DictionaryArray):
        return cells
    values = distinct(cells).drop_null()
    codes = pc.index_in(cells.dictionary, values).take(cells.indices)
    return pa.DictionaryArray.from_arrays(codes, values, safe=False)


def number_values(column: "Cells | pa.ChunkedArray[Any]") -> tuple[Cells, Ints]:
    """The values that occur, in order with the empty one last, and each cell's place among them."""
    cells: Any = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_floating(cells.type):
        cells = pc.add(cells, 0)  # -0.0 is 0.0
    if not pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_encode()
    entries = pa.concat_arrays([cells.dictionary, pa.nulls(1, cells.dictionary.type)])
    codes = cells.indices.cast(pa.int32()).fill_null(len(entries) - 1).to_numpy()
    used = np.flatnonzero(np.bincount(codes))
    entries = entries.take(used)
    places = np.zeros(used[-1] + 1, np.int32)
    places[used] = pc.rank(entries, tiebreaker="dense").to_numpy() - 1
    holders = np.zeros(places.max() + 1, np.int64)
    holders[places[used]] = np.arange(len(used))
    return entries.take(holders), places.take(codes)


def packed(columns: Sequence[Cells]) -> NDArray[np.uint8]:
    """Columns of equal length as bytes, to be stored among NumPy arrays."""
    table = pa.table({str(at): column for at, column in enumerate(columns)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue().to_pybytes(), np.uint8)


def unpacked(stored: NDArray[np.uint8]) -> tuple[Cells, ...]:
    table = pa.ipc.open_stream(stored.tobytes()).read_all()
    return tuple(column_array(table, name) for name in table.column_names)


def retyped(name: str, cells: Cells, kind: pa.DataType) -> Cells:
    """Cells in the type that their column had when its table was added."""
    if value_type(cells) == kind:
        return cells
    if cells.null_count == len(cells):
        return pa.nulls(len(cells)).cast(kind)
    cells = decode_dictionary(cells)
    flags = kind == pa.bool_() and cells.type == pa.string()
    converted = _losslessly(pc.utf8_lower(cells) if flags else cells, kind)
    if converted is None:
        raise InvalidInput(
            f"the column {name!r} has values of type {kind} and new ones that are not, among "
            f"{listed(distinct(cells).to_pylist())}; correct them, or add these rows as a new table"
        )
    return converted


def infer_type(text: Cells) -> Cells:
    """Text as numbers or dates, if writing them gives the very same text: not 007, nor 1.50."""
    for kind in (pa.int64(), pa.float64(), pa.date32()):
        if text.null_count < len(text) and (cells := _losslessly(text, kind)) is not None:
            finite = kind != pa.float64() or pc.all(pc.is_finite(cells)).as_py()
            return cells if finite else text
    return text


def _losslessly(cells: Cells, kind: pa.DataType) -> "Cells | None":
    try:
        cells[:_FIRST_LOOK].cast(kind)  # Arrow is slow to fail on many cells.
        converted: Cells = cells.cast(kind)
        return converted if converted.cast(cells.type).equals(cells) else None
    except _CAST_ERRORS:
        return None


def _ordinary(name: str, cells: Cells) -> Cells:
    kind = value_type(cells)
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType) or "binary" in str(kind):
        raise InvalidInput(
            f"the column {name!r} holds {kind}, not text, numbers or dates; convert or remove it"
        )
    if isinstance(cells, pa.DictionaryArray) and _is_filled_text(cells.dictionary):
        return cells
    cells = decode_dictionary(cells)
    if pa.types.is_floating(kind):
        # By way of text, a single-precision 0.1 is 0.1 and not 0.10000000149.
        cells = (cells.cast(pa.string()) if kind == pa.float32() else cells).cast(pa.float64())
        return _emptied(cells, pc.is_nan(cells))
    if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        cells = cells.cast(pa.string())
        return _emptied(cells, pc.equal(cells, pa.scalar("")))
    return cells


def _is_filled_text(cells: Cells) -> bool:
    return cells.type == pa.string() and not cells.null_count and cells.index("").as_py() < 0


def _emptied(cells: Cells, where: Any) -> Cells:
    if not pc.any(where).as_py():
        return cells
    emptied: Cells = pc.if_else(where, pa.scalar(None, value_type(cells)), decode_dictionary(cells))
    return emptied


def _numbers(name: str, cells: Cells) -> Cells:
    try:
        numbers: Cells = cells.cast(pa.float64(), safe=False)
    except _CAST_ERRORS as error:
        found = error if isinstance(error, pa.ArrowInvalid) else f"it holds {cells.type}"
        raise InvalidInput(
            f"the numeric column {name!r} holds something other than numbers ({found}); correct "
            "it, list it under `missing`, or give the column another role"
        ) from None
    numbers = _emptied(numbers, pc.is_nan(numbers))
    if any(abs(end or 0) > _LARGEST for end in extremes(numbers)):
        raise InvalidInput(
            f"the numeric column {name!r} holds a number that is infinite or beyond {_LARGEST:g}; "
            "correct it or make the cell empty"
        )
    return numbers
