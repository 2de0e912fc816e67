"""Files that could pass for something else: each is read rightly or refused."""

import zipfile
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet

from tests.support.files import refused, saved
from trustveil.formats.catalogue import read_items
from trustveil.formats.events import read_events
from trustveil.formats.options import ReadOptions
from trustveil.formats.ratings import read_ratings
from trustveil.formats.tables import read_table


@pytest.mark.parametrize("names", ["Werk,Leser", "sku,shopper", "V1,V2"])
def test_an_unknown_header_is_not_taken_for_a_row(tmp_path, names):
    path = saved(tmp_path, f"{names}\nup,ann\nup,bob\ndune,ann\n")
    with refused("may be a header or data"):
        read_events(path)
    item, user = names.split(",")
    assert read_events(path, ReadOptions(user_column=user, item_column=item)).users == [
        "ann",
        "bob",
    ]
    assert len(read_events(path, ReadOptions(header=False))) == 4


def test_column_numbers_are_not_taken_for_a_rating(tmp_path):
    with refused("'0, 1, 2' may be a header or data"):
        read_ratings(saved(tmp_path, "0,1,2\n11,7,4\n12,7,3\n"))


@pytest.mark.parametrize(
    "content",
    [
        "user,item\nann,a\nuser,item\nuser,b\n",
        "\ufeffuser,item\nann,a\n\ufeffuser,item\nuser,b\n",
        "user,item\n----,----\nann,a\nuser,b\n",
        "|user|item|\n|---|---|\n|ann|a|\n|user|b|\n",
    ],
)
def test_a_repeated_header_or_a_rule_is_no_row(tmp_path, content):
    events = read_events(saved(tmp_path, content))
    assert (events.users, events.items) == (["ann", "user"], ["a", "b"])


@pytest.mark.parametrize("names", ["rating,rating", "rating,Rating"])
def test_two_columns_of_one_name_are_a_question(tmp_path, names):
    path = saved(tmp_path, f"user,item,{names}\nann,up,4,1\n")
    with refused("may hold the rating.*--rating-column"):
        read_ratings(path)
    assert read_ratings(path, ReadOptions(rating_column="4")).values.tolist() == [1]


def test_a_total_is_no_user_of_a_wide_file(tmp_path):
    with refused("line 4.*--skip-footer"):
        read_ratings(saved(tmp_path, "user,a,b\n1,1,2\n2,3,4\nTotal,4,6\n"), ReadOptions(wide=True))


def test_guests_are_not_one_customer(tmp_path):
    path = saved(tmp_path, "user,item\n17,a\nNA,b\nNA,c\n")
    with refused("line 3.*'NA' is not an id.*--missing"):
        read_events(path)
    assert read_events(path, ReadOptions(missing=("NA",), skip_incomplete=True)).users == ["17"]


@pytest.mark.parametrize(
    ("cell", "spelling", "moment"),
    [
        ("20240131103005", None, (2024, 1, 31, 10, 30, 5)),
        ("202401311030", None, (2024, 1, 31, 10, 30)),
        ("44928.354224537", None, (2023, 1, 2, 8, 30, 5)),
        ("2024", "%Y", (2024, 1, 1)),
        ("202402", "%Y%m", (2024, 2, 1)),
        ("31012024", "%d%m%Y", (2024, 1, 31)),
    ],
)
def test_a_date_in_digits_is_no_unix_time(tmp_path, cell, spelling, moment):
    path = saved(tmp_path, f"user,item,time\nann,up,{cell}\n")
    if spelling:
        with refused("line 2.*--date-format"):
            read_events(path)
    events = read_events(path, ReadOptions(date_format=spelling))
    assert events.times[0] == datetime(*moment, tzinfo=UTC).timestamp()


def test_times_in_an_unknown_form_do_not_let_the_oldest_rating_win(tmp_path):
    rows = 'ann,up,1,"09 13, 2019"\nann,up,5,"09 13, 2009"\n'
    path = saved(tmp_path, f"user,item,rating,reviewTime\n{rows}")
    with refused("line 2.*--date-format"):
        read_ratings(path)
    assert read_ratings(path, ReadOptions(date_format="%m %d, %Y")).values.tolist() == [1]


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [("10:00Z", "10:00", "no time zone"), ("1:00 PM", "13:00 AM", "no such time")],
)
def test_a_doubtful_time_of_day_is_refused(tmp_path, first, second, cause):
    with refused(f"line 3.*{cause}"):
        read_table(saved(tmp_path, f"at,n\n2024-01-01 {first},1\n2024-01-01 {second},2\n"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"user": 1, "item": [7, 8]}\n{"user": 2, "item": [8]}', "row 1.*a list or an object"),
        ('{"user": {"n": 1}, "item": 7}\n{"user": {"n": 2}, "item": 7}', "a list or an object"),
        ('{"data": [{"user": 1, "item": 7}]}', "one JSON object around 'data'"),
        ('{"user": {"0": 1}, "item": {"0": 7}}', "one JSON object"),
        ("<html>\n<table>\n<tr><td>1 7</td></tr>\n", "HTML or XML"),
    ],
)
def test_nested_data_is_not_read_as_flat(tmp_path, content, cause):
    with refused(cause):
        read_events(saved(tmp_path, content))


def test_ids_in_parquet_neither_split_nor_merge(tmp_path):
    path = tmp_path / "a.parquet"
    parquet.write_table(pa.table({"id": ["Jose\u0301", "José"]}), path)
    assert read_items(path).ids == ["José"]
    parquet.write_table(pa.table({"id": [1e19, 2e19]}), path)
    with refused("row 1.*rounded"):
        read_items(path)


@pytest.mark.rule("R22")
def test_a_file_marked_as_utf_8_is_not_read_as_anything_else(tmp_path):
    path = saved(tmp_path, "name,n\nJosé,1\n", encoding="utf-8-sig")
    with refused("marked as UTF-8.*--encoding"):
        read_table(path, ReadOptions(encoding="cp1252"))
    assert read_table(path, ReadOptions(encoding="utf-8-sig"))["name"].to_pylist() == ["José"]


def test_a_zipped_stata_file_keeps_a_labelled_answer(tmp_path):
    frame, labels = pd.DataFrame({"teeth": [0, 2]}), {"teeth": {0: "None missing"}}
    pyreadstat.write_dta(frame, tmp_path / "a.dta", variable_value_labels=labels)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tmp_path / "a.dta", "a.dta")
    assert read_table(tmp_path / "a.zip")["teeth"].to_pylist() == [0, 2]


def test_one_row_of_json_may_have_a_list(tmp_path):
    assert read_items(saved(tmp_path, '{"id": 1, "tags": ["a", "b"]}')).ids == ["1"]


def test_row_numbers_are_not_users(tmp_path):
    path = saved(tmp_path, "".join(f"{row},{row % 3 + 11},{row},4\n" for row in range(10)))
    with refused("row's number.*--user-column"):
        read_ratings(path)
    ratings = read_ratings(path, ReadOptions(user_column="2", item_column="3"))
    assert (ratings.users, set(ratings.values)) == (["11", "12", "13"], {4})


def test_an_author_is_not_taken_for_the_title(tmp_path):
    path = saved(tmp_path, "1,Jane Austen,Mansfield Park\n2,Leo Tolstoy,War and Peace\n")
    with refused("may be the title.*--title-column"):
        read_items(path)
    assert read_items(path, ReadOptions(title_column="3")).titles[1] == "War and Peace"


def test_a_short_row_does_not_hide_that_quotes_swallow_rows(tmp_path):
    with refused("line 2.*whole rows"):
        read_events(
            saved(tmp_path, 'user,item,say\n1,a,"Wet\n2,b\n2,c,ok\n3,c,27"\n4,d,x\n5,d,y\n')
        )
