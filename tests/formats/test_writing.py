import csv
import io
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from trustveil.errors import InvalidInput, LimitExceeded, Unavailable
from trustveil.formats.tables import read_table
from trustveil.formats.writing import write_table
from trustveil.formats.xlsx import WORKBOOK_ROWS

TABLE = pa.table(
    {
        "id": ["007", 'say "hi", Zoë', None],
        "count": [-1, None, 10**16],
        "share": [0.125, -2.5, None],
        "day": [date(1990, 3, 14), None, date(2024, 1, 2)],
        "old": [date(1871, 1, 1), date(1900, 1, 1), None],
    }
)
FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1", "-5 to 5"]


def csv_rows(table):
    stream = io.BytesIO()
    write_table(table, stream)
    return list(csv.reader(io.StringIO(stream.getvalue().decode(), newline="")))


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".XLSX"])
def test_what_is_written_reads_back(tmp_path, suffix):
    write_table(TABLE.to_reader(2), tmp_path / f"out{suffix}")
    assert read_table(tmp_path / f"out{suffix}").to_pydict() == TABLE.to_pydict()


@pytest.mark.parametrize("coded", [False, True])
def test_a_spreadsheet_runs_no_cell_of_a_csv_file(coded):
    cells = pa.array([*FORMULAS, "-5", "-1.5e3", "-", "a=b"])
    rows = csv_rows(pa.table({"=name": cells.dictionary_encode() if coded else cells}))
    defused = [f"'{cell}" for cell in ["=name", *FORMULAS]]
    assert [cell for (cell,) in rows] == [*defused, "-5", "-1.5e3", "-", "a=b"]


def test_a_workbook_holds_formulas_as_text_and_numbers_as_numbers(tmp_path):
    write_table(pa.table({"=a": ["=1+1", "{=A1}"], "b": [-5, 2]}), tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type) for row in sheet for cell in row] == [
        *[("=a", "s"), ("b", "s"), ("=1+1", "s"), (-5, "n"), ("{=A1}", "s"), (2, "n")]
    ]


def test_a_workbook_takes_every_type_that_parquet_brings(tmp_path):
    table = pa.table({"a": pa.array([90], pa.duration("s")), "b": [Decimal("-1.25")], "c": [True]})
    write_table(table, tmp_path / "out.xlsx")
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[1] == (
        "90",
        -1.25,
        True,
    )


def test_parquet_holds_plain_text_unchanged(tmp_path):
    write_table(pa.table({"a": pa.array(FORMULAS).dictionary_encode()}), tmp_path / "out.parquet")
    assert parquet.read_table(tmp_path / "out.parquet").equals(pa.table({"a": FORMULAS}))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text('ab,;"\n\r\t é', max_size=5).map("x{}".format), max_size=5))
def test_any_text_survives_csv(cells):
    table = pa.table({"a": pa.array(cells, pa.string()), "b": pa.array(cells, pa.string())})
    assert csv_rows(table) == [["a", "b"], *([cell, cell] for cell in cells)]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_a_failed_write_leaves_the_old_file(tmp_path, suffix):
    def batches():
        yield from TABLE.to_batches()
        raise Unavailable("the sender went away")

    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    with pytest.raises(Unavailable):
        write_table(pa.RecordBatchReader.from_batches(TABLE.schema, batches()), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_destination_that_cannot_work_is_explained(tmp_path):
    with pytest.raises(InvalidInput, match=r"\.csv, \.parquet or \.xlsx"):
        write_table(TABLE, tmp_path / "out.pdf")
    with pytest.raises(InvalidInput, match="no folder"):
        write_table(TABLE, tmp_path / "none" / "out.csv")
    with pytest.raises(LimitExceeded, match="1,048,575 rows"):
        write_table(pa.table({"a": pa.nulls(WORKBOOK_ROWS + 1)}), tmp_path / "out.xlsx")


@pytest.mark.parametrize("cells", [[1.5, None, 2.0, None], ["a", None, "b", None]])
def test_a_single_column_keeps_its_empty_cells(tmp_path, cells):
    table = pa.table({"only": cells})
    assert [len(row) for row in csv_rows(table)] == [1] * 5
    write_table(table, tmp_path / "out.csv")
    assert read_table(tmp_path / "out.csv").equals(table)


def test_times_have_a_fraction_only_where_they_need_one():
    moments = [datetime(2024, 3, 1, 10, 5), datetime(2024, 3, 1, 10, 5, 0, 500)]
    rows = csv_rows(pa.table({"at": moments}))
    assert rows[1:] == [["2024-03-01 10:05:00"], ["2024-03-01 10:05:00.000500"]]
