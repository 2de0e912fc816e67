"""What a sheet shows is what is read, in each format."""

import zipfile
from contextlib import suppress
from datetime import timedelta

import openpyxl
import pytest

from tests.support.files import EXPORTS, refused, saved, workbook
from trustveil.errors import TrustveilError
from trustveil.formats.options import ReadOptions
from trustveil.formats.tables import read_table

ROWS = [["id", "pay"], [1, 10], [2, 20]]
COVERED = "<table:covered-table-cell/>"


def cell(text, attributes=""):
    start = f'<table:table-cell office:value-type="string" {attributes}>'
    return f"{start}<text:p>{text}</text:p></table:table-cell>"


def row(*cells, attributes=""):
    return f"<table:table-row {attributes}>{''.join(cells)}</table:table-row>"


def ods(folder, *rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(folder / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="A">{"".join(rows)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return folder / "a.ods"


@pytest.mark.parametrize("way", ["collapse", "filter", "xls"])
def test_hidden_rows_are_a_question_in_every_format(tmp_path, way):
    path = EXPORTS / "hidden_row.xls"
    if way != "xls":
        hidden = f'table:visibility="{way}"'
        path = ods(
            tmp_path,
            row(attributes='table:number-rows-repeated="2"'),
            row(cell("id"), cell("pay")),
            row(cell(1), cell(10)),
            row(cell(2), cell(20), attributes=hidden),
            row(attributes=f'{hidden} table:number-rows-repeated="1048000"'),
        )
    with refused(r"row 5 is hidden.*\(1 such.*--hidden-rows"):
        read_table(path)
    for choice, ids in (("skip", [1]), ("keep", [1, 2])):
        assert read_table(path, ReadOptions(hidden_rows=choice))["id"].to_pylist() == ids


def test_merged_cells_in_opendocument(tmp_path):
    ones = cell(1, 'table:number-columns-repeated="2"')
    rows = [
        row(cell("a"), cell("b"), cell("ward")),
        row(ones, cell("East", 'table:number-rows-spanned="2"')),
        row(ones, COVERED),
    ]
    assert read_table(ods(tmp_path, *rows))["ward"].to_pylist() == ["East", "East"]
    across = row(cell(3, 'table:number-columns-spanned="2"'), COVERED, cell("West"))
    with refused("row 4.*merged across columns 1 to 2"):
        read_table(ods(tmp_path, *rows, across))


def test_a_formula_with_no_saved_value_is_not_an_empty_cell(tmp_path):
    with refused("cell B4: its formula has no saved value"):
        read_table(workbook(tmp_path, A=[*ROWS, [3, "=B3*2"]]))


def test_a_list_is_not_passed_over_as_notes(tmp_path):
    with refused("'List', 'Codes'.*--sheet"):
        read_table(workbook(tmp_path, List=[[n] for n in range(9)], Codes=ROWS))
    book = openpyxl.load_workbook(path := workbook(tmp_path, List=[["id"], [1]], Codes=ROWS))
    book["Codes"].sheet_state = "hidden"
    book.save(path)
    with refused("--sheet"):
        read_table(path)


def test_a_decimal_comma_applies_to_text_and_not_to_stored_numbers(tmp_path):
    for path in (
        workbook(tmp_path, A=[["x"], [1.234], ["2,5"]]),
        saved(tmp_path, '{"x": 1.234}\n{"x": "2,5"}'),
    ):
        with refused(r"'1\.234' may have decimals or thousands"):
            read_table(path)
        assert read_table(path, ReadOptions(decimal=","))["x"].to_pylist() == [1.234, 2.5]
    assert read_table(workbook(tmp_path, A=[["x"], [1.234], [5]]))["x"][0].as_py() == 1.234
    with refused("--decimal"):
        read_table(workbook(tmp_path, A=[["x"], ["1.234"], [5]]))


def test_a_duration_keeps_its_fraction_of_a_second(tmp_path):
    path = workbook(tmp_path, A=[["lap", "n"], [timedelta(seconds=61.25), 1]])
    assert read_table(path)["lap"].to_pylist() == ["00:01:01.250"]


@pytest.mark.parametrize("name", ["hidden_row.xls", "survey.sav", "a.xlsx", "a.ods"])
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    workbook(tmp_path, "a.xlsx", A=ROWS)
    ods(tmp_path, row(cell("id")), row(cell(1), attributes='table:visibility="filter"'))
    whole = ((tmp_path if name.startswith("a.") else EXPORTS) / name).read_bytes()
    # A zip file's directory is at its end, and the other formats' at their start.
    for at in range(len(whole) - 300, len(whole)) if name.startswith("a.") else range(150, 450):
        with suppress(TrustveilError):
            damage = b"\0" if name.endswith("sav") else b"\x7f"
            read_table(saved(tmp_path, whole[:at] + damage + whole[at + 1 :], f"bad-{name}"))
