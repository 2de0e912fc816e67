"""Formats that name their columns and mark their own cells: Parquet, JSON Lines, SPSS and Stata."""

import json
import re
from io import BytesIO
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.errors import InvalidInput
from trustveil.formats.grid import Column, Grid, blank, require_shape, text_column
from trustveil.formats.numerals import whole_if_exact
from trustveil.formats.text import require_size

_JSON_FORMS = "write an object on each line, or one array of objects"
_NO_ANSWER = re.compile(
    r"(?i)refus(ed|al)|(don.?t|do not) know|no answer|not (appl|asked|answ)"
    r"|^\W*((system|data) )?missing"
)


def read_parquet(source: pa.NativeFile, path: Path) -> Grid:
    from pyarrow import parquet

    # Spark's timestamps run to the year 9999, which nanoseconds cannot hold.
    file = parquet.ParquetFile(source, pre_buffer=False, coerce_int96_timestamp_unit="us")
    metadata = file.metadata
    require_shape(path, metadata.num_rows, metadata.num_columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    require_size(path, sum(group.total_byte_size for group in groups))
    # pandas stores a frame's row numbers under such names.
    table = file.read([name for name in file.schema_arrow.names if "__index_level_" not in name])
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            columns.append(_plain(column))
        except pa.ArrowInvalid:
            raise InvalidInput(f"{path}, column {name}: it holds bytes that are not text") from None
    names = [name.strip() for name in table.column_names]
    nested = [field.name.strip() for field in table.schema if pa.types.is_nested(field.type)]
    return Grid(path, names, columns, np.arange(len(table)) + 1, header=True, nested=nested)


def read_json(text: str, path: Path, decimal: str) -> Grid:
    """An object on each line, or one array of objects. Numbers keep their digits, as in CSV."""
    fraction = str if decimal == "." else methodcaller("replace", ".", decimal)
    decode = json.JSONDecoder(parse_int=str, parse_float=fraction, parse_constant=str).decode
    array = re.match(r"\s*\[", text)
    records: dict[int, Any] = {}
    for number, line in enumerate([text] if array else text.split("\n"), 1):
        try:
            if line.strip():
                records[number] = decode(line)
        except (json.JSONDecodeError, RecursionError) as error:
            number += getattr(error, "lineno", 1) - 1
            cause = getattr(error, "msg", "it is nested too deeply")
            raise InvalidInput(
                f"{path}, line {number} is not valid JSON: {cause}; {_JSON_FORMS}"
            ) from None
    records = dict(enumerate(records[1], 1)) if array else records
    names: dict[str, Any] = {}
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InvalidInput(f"{path}, row {number} is not a JSON object")
        names |= record
    require_shape(path, len(records), len(names))
    nested = [name for name, value in names.items() if isinstance(value, list | dict)]
    wraps = any(isinstance(value, list) and dict in map(type, value) for value in names.values())
    if len(records) == 1 and not array and nested and (wraps or len(nested) == len(names)):
        raise InvalidInput(f"{path} is one JSON object around {nested[0]!r}; {_JSON_FORMS}")
    columns = [text_column([_text(row.get(name)) for row in records.values()]) for name in names]
    return Grid(path, list(names), columns, np.array(list(records)), header=True, nested=nested)


def read_labelled(content: bytes, path: Path, encoding: str | None, stata: bool) -> Grid:
    """An SPSS or Stata file, with labels in place of codes, and missing codes as empty cells."""
    import pyreadstat

    read = pyreadstat.read_dta if stata else pyreadstat.read_sav
    try:
        cells, about = read(BytesIO(content), output_format="dict", encoding=encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise InvalidInput(
            f"{path} cannot be read as {'a Stata' if stata else 'an SPSS'} file: {error}",
            "read-encoding" if "encoding" in str(error) else "",
        ) from None
    columns = [_labelled(cells[name], about.variable_value_labels.get(name, {})) for name in cells]
    rows = len(columns[0]) if columns else 0
    return Grid(path, [name or "" for name in cells], columns, np.arange(rows) + 1, header=True)


def _labelled(cells: list[Any], labels: dict[Any, str]) -> Column:
    """Labels if every value has one. A quantity with a few labelled values stays a quantity."""
    if labels and labels.keys() >= set(cells) - {None, ""}:
        return text_column([labels.get(cell) for cell in cells])
    unanswered = {code for code, label in labels.items() if _NO_ANSWER.search(label)}
    answers = pa.chunked_array([[None if cell in unanswered else cell for cell in cells]])
    return whole_if_exact(_plain(answers))


def _plain(column: Column) -> Column:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.cast(kind.value_type))
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return text_column(list(map(_text, column.to_pylist())))
    if re.search("string|binary|null", str(kind)):
        return text_column(column.cast(pa.string()))
    return blank(column, pc.is_nan(column)) if pa.types.is_floating(kind) else column


def _text(value: object) -> str | None:
    """A list's values are joined as an attribute's are."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        return "|".join(filter(None, map(_text, value)))
    if isinstance(value, dict | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)
