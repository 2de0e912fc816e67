from datetime import date, datetime, time

import pytest

from tests.support.files import refused, saved, workbook
from trustveil.formats.options import ReadOptions
from trustveil.formats.tables import read_hierarchy, read_table
from trustveil.formats.text import read_toml

CLEAN = "name,born,pay,zip\nZoë,1990-03-14,1234.5,00712\nAl,1973-11-02,-20,12345\nNA,,7,54321\n"
TABLE = {
    "name": ["Zoë", "Al", "NA"],
    "born": [date(1990, 3, 14), date(1973, 11, 2), None],
    "pay": [1234.5, -20, 7],
    "zip": ["00712", "12345", "54321"],
}


def column(folder, cells, separator=",", numbers=(), **options):
    lines = "".join(f'k{separator}"{cell}"\n' for cell in cells)
    path = saved(folder, f"key{separator}x\n{lines}")
    return read_table(path, ReadOptions(**options), numbers)["x"].to_pylist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("1234.5", "1.234,5"),
        CLEAN.replace(",", " , "),
        "Staff,,,\nExported,2024-01-05,,\n,,,\n" + CLEAN + ",,,\n",
        "Person,,Money,\n" + CLEAN,
        CLEAN.replace("1990-03-14", "14/03/1990").replace("1973-11-02", "2/11/1973"),
        CLEAN.replace("1990-03-14", "3/14/1990").replace("1973-11-02", "11/2/1973"),
        CLEAN.replace("1990-03-14", "14 Mar 1990").replace("1973-11-02", '"November 2, 1973"'),
        CLEAN.replace("1990-03-14", "1990/3/14").replace(",,", ",n/a,"),
    ],
)
def test_every_way_of_saving_gives_the_same_table(tmp_path, content):
    assert read_table(saved(tmp_path, content)).to_pydict() == TABLE


def test_a_workbook_keeps_dates_text_and_every_digit(tmp_path):
    rows = [
        ["Staff"],
        [],
        [None, *TABLE],
        *([None, *row] for row in zip(*TABLE.values(), strict=True)),
    ]
    path = workbook(tmp_path, Staff=rows, Tiny=[["x", "y"], [1.234567890123e-7], ["NA"], [2]])
    assert read_table(path, ReadOptions(sheet="staff")).to_pydict() == TABLE
    assert read_table(path, ReadOptions(sheet="2"))["x"].to_pylist() == [1.234567890123e-7, None, 2]
    with refused(r"'Staff', 'Tiny'.*--sheet"):
        read_table(path)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,000", "-3"], [1234.5, 1000, -3]),
        (["1,5", "1,234", "2"], [1.5, 1.234, 2]),
        (["1 234,5", "1'000", ""], [1234.5, 1000, None]),
        (["(20.5)", "3-", "\N{MINUS SIGN}4"], [-20.5, -3, -4]),
        (["1.234", "1e3", "NaN"], [1.234, 1000, None]),
        (["1", "?", "NA"], [1, None, None]),
        (["007", "7", "8"], ["007", "7", "8"]),
        (["+4412345", "+4412346"], ["+4412345", "+4412346"]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["1.2.3", "1.2.4"], ["1.2.3", "1.2.4"]),
        (["2024-01-05 10:30", "2024-01-06"], [datetime(2024, 1, 5, 10, 30), datetime(2024, 1, 6)]),
        (["1/13/2024 1:05 PM", ""], [datetime(2024, 1, 13, 13, 5), None]),
        (["13.1.2024 12:05 am", "14.1.2024"], [datetime(2024, 1, 13, 0, 5), datetime(2024, 1, 14)]),
        (["2024-01-05T10:30:01.5+02:00"], [datetime(2024, 1, 5, 8, 30, 1, 500_000)]),
    ],
)
def test_a_column_is_typed_only_when_nothing_is_lost(tmp_path, cells, values):
    assert column(tmp_path, cells) == values


@pytest.mark.parametrize(
    ("cells", "separator", "message", "options", "values"),
    [
        (["5", "1,234"], ",", "line 3.*'1,234'.*--decimal", {"decimal": "."}, [5, 1234]),
        (["5", "1.234"], ";", "line 3.*'1.234'.*--decimal", {"decimal": ","}, [5, 1234]),
        (["01/02/2024"], ",", "line 2.*--date-order", {"date_order": "dmy"}, [date(2024, 2, 1)]),
        (["01/02/2024"], ",", "line 2.*--date-order", {"date_order": "mdy"}, [date(2024, 1, 2)]),
        (["13/02/24"], ",", "century", {"date_format": "%d/%m/%y"}, [date(2024, 2, 13)]),
        (["1", "#DIV/0!", "2"], ",", "line 3.*--missing", {"missing": ("#DIV/0!",)}, [1, None, 2]),
    ],
)
def test_a_doubtful_cell_is_refused_until_an_option_settles_it(
    tmp_path, cells, separator, message, options, values
):
    with refused(message):
        column(tmp_path, cells, separator)
    assert column(tmp_path, cells, separator, **options) == values


@pytest.mark.parametrize(
    "cells",
    [
        ["13/01/2024", "01/13/2024"],
        ["2024-01-31", "2024-02-31"],
        ["2024/1/3", "2024/13/1"],
        ["2024-01-31", "2024-01-31 25:00"],
        ["1.5", "2,5", "3.5"],
    ],
)
def test_a_cell_unlike_the_rest_is_refused(tmp_path, cells):
    with refused(f"line 3, column x: '{cells[1]}'"):
        column(tmp_path, cells)


def test_columns_can_be_required_to_be_numbers_or_kept_as_text(tmp_path):
    table = read_table(saved(tmp_path, CLEAN), numbers=["ZIP"], text=["pay"])
    assert table["zip"].to_pylist() == [712, 12345, 54321]
    assert table["pay"].to_pylist() == ["1234.5", "-20", "7"]
    with refused("line 3, column x: 'about 2' is not a number"):
        column(tmp_path, ["1", "about 2", "3"], numbers=["x"])


@pytest.mark.parametrize("footer", ["Total,,1221.5,\n", ",,estimate,\n", "Source: payroll\n"])
def test_a_total_or_note_is_not_taken_for_a_person(tmp_path, footer):
    path = saved(tmp_path, CLEAN + footer + "\n")
    with refused(r"line 5.*--skip-footer"):
        read_table(path)
    assert read_table(path, ReadOptions(skip_footer=1)).to_pydict() == TABLE


@pytest.mark.parametrize("units", [",date,EUR,", ",-,-,"])
def test_a_row_of_units_is_not_taken_for_a_person(tmp_path, units):
    path = saved(tmp_path, CLEAN.replace("zip\n", f"zip\n{units}\n"))
    with refused(r"line 2 holds units.*--header-rows 2"):
        read_table(path)
    options = ReadOptions(header_rows=2)
    assert read_table(path, options).to_pydict() == TABLE


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("39, Clerk, 2174\n50, Cook, 0\n", ["column1", "column2", "column3"], 2),
        ("x0,x1\n1.5,2\n3,4\n", ["x0", "x1"], 2),
        ("city,job\nOslo,Cook\nRome,Clerk\n", ["city", "job"], 2),
        ("city,job\nOslo,\n,Clerk\nRome,Cook\nOslo,Cook\n", ["city", "job"], 4),
        (",a,a\n0,1,2\n1,3,4\n", ["column1", "a", "a_2"], 2),
        (",b,c,d\np,q,r,s\nt,u,v,w\n", ["column1", "b", "c", "d"], 2),
        ("full name\nAnn Lee\nBo Ng\n", ["full name"], 2),
    ],
)
def test_the_header_is_told_from_the_data(tmp_path, content, names, rows):
    table = read_table(saved(tmp_path, content))
    assert (table.column_names, len(table)) == (names, rows)


def test_a_workbooks_time_of_day_gains_no_date(tmp_path):
    path = workbook(tmp_path, Shifts=[["begins", "hours"], [time(9, 30), 8], [time(14), 6]])
    assert read_table(path)["begins"].to_pylist() == ["09:30:00", "14:00:00"]


def test_a_hierarchy_has_no_header_and_stays_text(tmp_path):
    path = saved(tmp_path, "\ufeffsep=;\r\n01;0-4;*\r\n;unknown;*\r\n\r\n")
    assert read_hierarchy(path) == [["01", "0-4", "*"], ["", "unknown", "*"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_toml_is_read_as_editors_save_it(tmp_path, encoding):
    path = saved(tmp_path, '[columns]\r\n"Größe" = "numeric"\r\n', "p.toml", encoding)
    assert read_toml(path) == {"columns": {"Größe": "numeric"}}
    with refused(r"p\.toml is not valid TOML.*line 1"):
        read_toml(saved(tmp_path, "a = b\n", "p.toml", encoding))


@pytest.mark.parametrize(
    ("name", "options", "shape", "first"),
    [
        ("adult/adult.csv", {}, (30_162, 9), "Male"),
        ("adult/adult.data", {}, (32_561, 15), 39),
        ("heart-transplant/jasa.csv", {}, (103, 14), date(1937, 1, 10)),
        ("shiller/data.csv", {}, (1866, 10), date(1871, 1, 1)),
        ("shiller/shiller.xls", {"sheet": "Data", "skip_footer": 1}, (1833, 21), 1871.01),
    ],
)
def test_public_tables(data_dir, name, options, shape, first):
    table = read_table(data_dir / name, ReadOptions(**options))
    assert (table.shape, table[0][0].as_py()) == (shape, first)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,758.50", "-$3", "($2.25)", "$ 4", "n/a"], [1758.5, -3, -2.25, 4, None]),
        (["1.758,50 €", "-3€", "0"], [1758.5, -3, 0]),
        (["$5", "£5", "$6"], ["$5", "£5", "$6"]),
        (["$", "$$", "$$$"], ["$", "$$", "$$$"]),
        (["1$5", "2$5", "3$5"], ["1$5", "2$5", "3$5"]),
    ],
)
def test_amounts_in_one_currency_are_numbers(tmp_path, cells, expected):
    assert column(tmp_path, cells) == expected


def test_in_one_column_quotes_make_an_empty_cell_and_a_blank_line_is_none(tmp_path):
    path = saved(tmp_path, 'pay\n""\n1\n\n""\n2\n""\n\n')
    assert read_table(path)["pay"].to_pylist() == [None, 1, None, 2, None]
