"""Tables written as CSV, Parquet or a workbook, in which text stays text."""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from trustveil.errors import InvalidInput
from trustveil.formats.xlsx import write_workbook
from trustveil.storage.atomic import replacing_stream

_FORMULA = r"^(\s*[-=+@]|[\t\r])"
_HARMLESS = r"^(-|[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?)$"
_BATCH_ROWS = 1 << 17


def write_table(table: pa.Table | pa.RecordBatchReader, destination: Path | BinaryIO) -> None:
    """Write CSV to a stream, or replace a file whole in the format that its extension names."""
    batches = table.to_reader(_BATCH_ROWS) if isinstance(table, pa.Table) else table
    if not isinstance(destination, Path):
        _write_csv(batches, destination)
        return
    require_writable(destination)
    with writing(destination) as stream:
        _WRITERS[destination.suffix.lower()](batches, stream)


def require_writable(path: Path) -> None:
    """Refuse a table's destination before the work of filling it."""
    if path.suffix.lower() not in _WRITERS:
        raise InvalidInput(f"{path}: end the name with .csv, .parquet or .xlsx")
    require_folder(path)


def require_folder(path: Path) -> None:
    if path.is_dir():
        raise InvalidInput(f"{path} is a folder; name a file")
    if not path.parent.is_dir():
        raise InvalidInput(f"{path} cannot be written: there is no folder {path.parent}")


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose content replaces the file once complete. A pipe or device is written to."""
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as stream:
                yield stream
        else:
            with replacing_stream(path.resolve()) as stream:
                yield stream
    except OSError as error:
        raise InvalidInput(f"{path} cannot be written: {error.strerror or error}") from None


def _defused(cells: "pa.Array[Any]") -> "pa.Array[Any]":
    """Text with an apostrophe before whatever a spreadsheet would run as a formula."""
    risky = pc.match_substring_regex(cells, _FORMULA)
    if not pc.any(risky).as_py():
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, _HARMLESS))
    marked: pa.Array[Any] = pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
    return marked


def _write_csv(batches: pa.RecordBatchReader, stream: BinaryIO) -> None:
    header = io.StringIO()
    names = _defused(pa.array(batches.schema.names, pa.string())).to_pylist()
    csv.writer(header, lineterminator="\n").writerow(names)
    stream.write(header.getvalue().encode())
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        pending: deque[Future[pa.Buffer]] = deque()
        for batch in batches:
            pending.append(pool.submit(_csv_lines, batch))
            if len(pending) > pa.cpu_count():
                stream.write(pending.popleft().result())
        stream.writelines(lines.result() for lines in pending)


def _csv_lines(batch: pa.RecordBatch) -> pa.Buffer:
    from pyarrow import csv as arrow_csv

    columns, awkward = [], False
    for column in batch.columns:
        cells = column.dictionary if isinstance(column, pa.DictionaryArray) else column
        if cells.type in (pa.string(), pa.large_string(), pa.string_view()):
            cells = _defused(cells.cast(pa.string()))
            # A spreadsheet set to another locale splits at semicolons or tabs.
            awkward |= bool(pc.any(pc.match_substring_regex(cells, r'[",;\t\r\n]')).as_py())
        elif pa.types.is_timestamp(cells.type):
            cells = pc.replace_substring_regex(cells.cast(pa.string()), r"\.0+($|[-+Z])", r"\1")
        columns.append(
            cells.take(column.indices) if isinstance(column, pa.DictionaryArray) else cells
        )
    if len(columns) == 1 and columns[0].null_count:
        # Unquoted, an empty cell would be a blank line, which readers pass over.
        columns, awkward = [columns[0].cast(pa.string()).fill_null("")], True
    sink = pa.BufferOutputStream()
    arrow_csv.write_csv(
        pa.table(columns, names=batch.schema.names),
        sink,
        arrow_csv.WriteOptions(include_header=False, quoting_style="needed" if awkward else "none"),
    )
    return sink.getvalue()


def _write_parquet(batches: pa.RecordBatchReader, stream: BinaryIO) -> None:
    from pyarrow import parquet

    schema = batches.schema
    coded: Any = [field.name for field in schema if not pa.types.is_floating(field.type)]
    # Without Arrow's own schema, dictionary columns come back as plain text in every reader.
    with parquet.ParquetWriter(stream, schema, use_dictionary=coded, store_schema=False) as writer:
        for batch in batches:
            writer.write_batch(batch)


_WRITERS: dict[str, Callable[[pa.RecordBatchReader, BinaryIO], None]] = {
    ".csv": _write_csv,
    ".txt": _write_csv,
    "": _write_csv,
    ".parquet": _write_parquet,
    ".xlsx": write_workbook,
}
