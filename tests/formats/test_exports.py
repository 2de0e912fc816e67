"""Files in the layouts that other programs export: each is read rightly, or refused with a cure."""

import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from uuid import UUID

import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from pyarrow import parquet

from tests.support.files import EXPORTS, refused, saved
from trustveil.arrays.interactions import NO_TIME
from trustveil.errors import LimitExceeded, TrustveilError
from trustveil.formats.catalogue import read_items, read_stock
from trustveil.formats.events import read_events
from trustveil.formats.options import ReadOptions
from trustveil.formats.ratings import read_ratings
from trustveil.formats.tables import read_table
from trustveil.formats.text import read_toml
from trustveil.formats.writing import write_table


@pytest.mark.rule("R22")
@pytest.mark.parametrize(
    ("content", "encoding", "line"),
    [
        ("city,n\nOslo,1\n" + "Москва" + ",2\n", "cp1251", 3),
        ("city,n\r\nOslo,1\r\nJosé,2\r\n", "cp1252", 3),
        ("city,n\nOslo,1\nMünchen,2\n", "utf-16", 1),
        ("city,n\nOslo,1\nRome,2\n", "utf-16-le", 1),
    ],
)
def test_text_is_utf_8_unless_the_user_says_otherwise(tmp_path, content, encoding, line):
    path = saved(tmp_path, content, encoding=encoding)
    with refused(f"line {line}: .* is not text in UTF-8.*--encoding"):
        read_table(path)
    cities = read_table(path, ReadOptions(encoding=encoding))["city"].to_pylist()
    assert cities[1] == content.split()[2].removesuffix(",2")


@pytest.mark.rule("R22")
def test_one_stray_byte_spoils_no_other_cell(tmp_path):
    with refused("line 3: the byte 0xFF"):
        read_table(saved(tmp_path, "name,n\nJosé,1\n".encode() + b"A\xff,2\n"))
    with refused("line 1.*save the file as UTF-8"):
        read_toml(saved(tmp_path, '"é" = 1', "p.toml", "cp1252"))


def test_stray_quotes_swallow_no_rows(tmp_path):
    assert read_ratings(EXPORTS / "ratings_stray_quotes.tsv").summary.rows == 40
    for third, cause in (('"Great', "never closed"), ('a 27"', "reads as 3 whole rows")):
        path = saved(tmp_path, f'user,item,say\n1,a,x\n1,b,"Wet? no\n2,a,y\n2,b,{third}\n')
        with refused(f"line 3.*{cause}.*--quoting none"):
            read_events(path)
        assert len(read_events(path, ReadOptions(quoting="none"))) == 4


def test_only_a_cell_that_looks_like_rows_is_doubted(tmp_path):
    start = "user,item,rating,say\n1,a,3,fine\n2,a,4,"
    with refused("line 3.*whole rows"):
        read_ratings(saved(tmp_path, start + '"Bad\n2,b,4,ok, fine\n3,c,5,27"\n'))
    assert (
        len(read_ratings(saved(tmp_path, start + '"Good, very\nyes, truly, oh, so, good"\n'))) == 2
    )


@pytest.mark.parametrize("name", ["bx_books_backslash.csv", "bx_books_backslash_semicolon.csv"])
def test_quotes_escaped_by_a_backslash(name):
    with refused("line 4.*--quoting backslash"):
        read_items(EXPORTS / name, ReadOptions(encoding="latin-1"))
    items = read_items(EXPORTS / name, ReadOptions(encoding="latin-1", quoting="backslash"))
    assert len(items.ids) == 20
    assert items.titles[2].startswith('The "Quiet" Orchard')


@pytest.mark.parametrize(
    ("name", "ratings", "columns"),
    [
        ("mubi_export.csv", 12, ["Title", "Rating", "WatchedDate"]),
        ("letterboxd_ratings.csv", 12, ["Letterboxd URI", "Rating", "Date"]),
        ("goodreads_export.csv", 7, ["Book Id", "My Rating", "Date Read"]),
    ],
)
def test_one_persons_export_needs_their_name(name, ratings, columns):
    with refused("holds the user.*--user NAME"):
        read_ratings(EXPORTS / name)
    found = read_ratings(EXPORTS / name, ReadOptions(user="ann"))
    assert (found.users, len(found)) == (["ann"], ratings)
    assert list(found.summary.columns.values()) == columns


def test_a_name_does_not_replace_a_files_own_users():
    with refused("names its own users"):
        read_ratings(EXPORTS / "goodbooks_ratings.csv", ReadOptions(user="ann"))


def test_swapped_users_and_items_are_refused():
    path, items = EXPORTS / "amazon_item_first.csv", EXPORTS / "amazon_items.csv"
    with refused("swapped.*--user-column"):
        read_items(items, used_in=read_ratings(path))
    ratings = read_ratings(path, ReadOptions(user_column="2", item_column="1"))
    assert set(read_items(items, used_in=ratings).ids) == set(ratings.items)


def test_the_id_is_the_column_that_the_ratings_use():
    books = EXPORTS / "goodbooks_books.csv"
    with refused("'id', 'book_id'.*--id-column"):
        read_items(books)
    items = read_items(books, used_in=read_ratings(EXPORTS / "goodbooks_ratings.csv"))
    assert (items.ids[0], items.titles[0]) == ("1", "The Birch Kestrel")


def test_titles_are_words(tmp_path):
    assert read_items(EXPORTS / "imdb_basics.tsv").titles[0] == "The Birch Kestrel"
    path = saved(tmp_path, "1,0071,film,Up\n2,0072,film,Mad Max\n3,0073,film,Dune 2\n")
    assert read_items(path).titles == ["Up", "Mad Max", "Dune 2"]


def test_only_named_columns_become_attributes(tmp_path):
    path = saved(tmp_path, "id,title,Genres,cost,popularity\n1,Up,A | B|A,9,\n2,Dune,,8,4\n")
    items = read_items(path, attributes=["genres"])
    assert items.attributes == {"genres": [("A", "B"), ()]}
    assert items.popularity.tolist() == [0, 4]
    with refused("no column 'year'.*--attribute"):
        read_items(path, attributes=["year"])
    items = read_items(saved(tmp_path, "1::Up::A|B\n2::Dune::C\n"), attributes=["genres=3"])
    assert items.attributes == {"genres": [("A", "B"), ("C",)]}


@pytest.mark.rule("R16")
@pytest.mark.parametrize(
    "name",
    [
        *("amazon_item_first.csv", "amazon_reviews.jsonl", "bx_ratings.csv", "pairs_only.csv"),
        *("gorse_feedback.csv", "steam_hours.csv", "b1,ann,5\nb2,bob,3\nb3,cleo,4\n"),
        "sku,customer,product name\n1,ann,Tea\n1,bob,Tea\n",
        "item,name,rating\nb1,Ann Lee,5\nb1,Bo Ng,3\n",
    ],
)
def test_ratings_and_events_are_no_catalogue(tmp_path, name):
    with refused("looks like ratings or events"):
        read_items(saved(tmp_path, name) if "\n" in name else EXPORTS / name)


def test_an_item_in_stock_may_have_several_aliases(tmp_path):
    content = "alias,item\nx,1\ny,1\n,2\n"
    stock = read_stock(saved(tmp_path, content))
    assert (stock.ids, stock.aliases) == (["1", "2"], {"x": "1", "y": "1"})
    with refused("line 5.*'x' is already the alias"):
        read_stock(saved(tmp_path, content + "x,2\n"))


def test_the_latest_rating_wins_and_the_counts_are_true():
    ratings = read_ratings(EXPORTS / "rerated_newest_first.csv")
    assert ratings.values.tolist() == [1, 4, 3, 2]
    assert str(ratings.summary).endswith(
        "(user: user, item: item, rating: rating, time: timestamp). "
        "Left out: 1 replaced by a later rating of the same item."
    )


@pytest.mark.parametrize(
    ("name", "newer", "older"),
    [
        ("updated", "2024-01-01", "2020-01-01"),
        ("rated_on", "13/01/2024", "14/01/2020"),
        ("when", "2024-01-01T00:00:00Z", "2024-01-01T00:30:00+02:00"),
    ],
)
def test_a_column_of_times_is_found_under_any_name(tmp_path, name, newer, older):
    rows = f"ann,up,1,2001-01-01,{newer}\nann,up,5,2001-01-01,{older}\n"
    path = saved(tmp_path, f"user,item,rating,released,{name}\n{rows}")
    assert read_ratings(path).values.tolist() == [1]


def test_many_zeros_are_a_question():
    with refused(r"6\d% of the ratings are 0.*--unrated 0.*--scale 0\.\.10"):
        read_ratings(EXPORTS / "bx_ratings.csv")
    assert read_ratings(EXPORTS / "bx_ratings.csv", ReadOptions(unrated=0)).values.min() > 0


@pytest.mark.parametrize(
    ("name", "events", "kinds"),
    [
        ("pairs_only.csv", 60, set()),
        ("gorse_feedback.csv", 60, {"read", "star", "like"}),
        ("steam_hours.csv", 99, {"purchase", "play"}),
        ("patron,book,renewals\nann,7,2\nbob,7,0\n", 2, set()),
    ],
)
def test_a_file_with_no_rating_is_events(tmp_path, name, events, kinds):
    path = saved(tmp_path, name) if "\n" in name else EXPORTS / name
    with refused("--events"):
        read_ratings(path)
    found = read_events(path)
    assert (len(found), set(found.kinds) - {""}) == (events, kinds)


@pytest.mark.parametrize(
    "moment",
    [
        *("1700006400", "1700006400000", "2023-11-15", "20231115", "45245", "15 Nov 2023"),
        *("2023-11-15T02:00:00+02:00", "11/14/2023 8:30 PM -0330", "2023-11-15 00:00:00 UTC"),
    ],
)
def test_an_events_time_is_one_instant_however_it_is_written(tmp_path, moment):
    events = read_events(saved(tmp_path, f"user,item,time\nann,up,{moment}\nbob,up,\n"))
    assert events.times[0] == datetime(2023, 11, 15, tzinfo=UTC).timestamp()
    assert events.times[1] == NO_TIME


def test_orders_with_guests_and_returns(tmp_path):
    path = saved(tmp_path, "StockCode,Quantity,CustomerID\na,2,1\na,-2,1\nb,1,\nb,,2\n")
    with refused("line 4.*--skip-incomplete"):
        read_events(path)
    events = read_events(path, ReadOptions(skip_incomplete=True))
    assert (events.users, events.counts.tolist()) == (["1", "2"], [2, 1])
    assert "1 with no user, 1 with a count of 0 or less" in str(events.summary)


@pytest.mark.parametrize(
    ("name", "events", "purposes", "catalogue", "items"),
    [
        ("lastfm/user_artists.dat", 92_834, ["count"], "artists.dat", 17_632),
        ("steam/game_purchase.dat", 129_511, [], "item_info.dat", 5155),
        ("citeulike/libraries.csv.gz", 204_986, [], "articles.csv.gz", 16_980),
        ("ml-latest-small/ratings.csv", 100_836, ["time"], "movies.csv", 9742),
    ],
)
def test_public_events_need_no_options(data_dir, name, events, purposes, catalogue, items):
    found = read_events(data_dir / name)
    assert (len(found), list(found.summary.columns)[2:]) == (events, purposes)
    assert len(read_items((data_dir / name).with_name(catalogue), used_in=found).ids) == items


def test_several_header_rows(tmp_path):
    with refused("--header-rows 2"):
        read_table(
            saved(tmp_path, "id,sex,pets,\n,Response,Cat,Dog\n1,F,Cat,\n2,M,,Dog\n3,F,,Dog\n")
        )
    with refused("--header-rows 3"):
        read_table(EXPORTS / "qualtrics_three_headers.csv")
    table = read_table(EXPORTS / "qualtrics_three_headers.csv", ReadOptions(header_rows=3))
    assert (len(table), table["Q1"][0].as_py()) == (60, 64)


def test_json(tmp_path):
    assert len(read_ratings(EXPORTS / "amazon_reviews.jsonl")) == 18
    rows = ['{"id": 12345678901234567890, "tags": ["a", "b"]}', '{"id": "x", "title": "Up"}']
    for content in ("\n\n".join(rows), f"[{', '.join(rows)}]"):
        items = read_items(saved(tmp_path, content, "a.json"), attributes=["tags"])
        assert (items.ids, items.titles) == (["12345678901234567890", "x"], ["", "Up"])
        assert items.attributes == {"tags": [("a", "b"), ()]}
    with refused("line 2 is not valid JSON"):
        read_table(saved(tmp_path, '{"a": 1}\n{"a": \n'))


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_spss_and_stata_give_labels_and_no_missing_codes(tmp_path, suffix):
    path, spss = tmp_path / f"survey.{suffix}", suffix == "sav"
    frame = pd.DataFrame({"sex": [1, 2, 1], "drinks": [3, 777, 2]})
    frame["pay"] = [1.5, -9, 2] if spss else [1.5, "a", 2.0]
    labels = {"sex": {1: "männlich", 2: "weiblich"}, "drinks": {777: "Refused"}}
    missing = {"missing_ranges": {"pay": [-9]}} if spss else {"missing_user_values": {"pay": ["a"]}}
    getattr(pyreadstat, f"write_{suffix}")(frame, path, variable_value_labels=labels, **missing)
    assert read_table(path).to_pydict() == {
        "sex": ["männlich", "weiblich", "männlich"],
        "drinks": [3, None, 2],
        "pay": [1.5, None, 2],
    }
    with refused("cannot be read as"):
        read_table(saved(tmp_path, path.read_bytes()[:150], path.name))


def test_parquet_types(tmp_path):
    columns = {
        "until": pa.array([datetime(9999, 12, 31)], pa.timestamp("us")),
        "id": pa.array([UUID(int=1).bytes], pa.uuid()),
        "extra": pa.array(['{"a": 1}'], pa.json_()),
        "note": pa.array([b"text"], pa.large_binary()),
    }
    path = tmp_path / "a.parquet"
    parquet.write_table(pa.table(columns), path, use_deprecated_int96_timestamps=True)
    (row,) = read_table(path).to_pylist()
    assert list(row.values()) == [datetime(9999, 12, 31), str(UUID(int=1)), '{"a": 1}', "text"]


def test_merged_cells_durations_and_hidden_rows(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.epoch, sheet = CALENDAR_MAC_1904, book.active
    sheet.append(["ward", "worked", "begins", "day"])
    for ward in ("A", None, "B"):
        sheet.append([ward, timedelta(hours=36), time(9, 30), date(2024, 1, 31)])
    sheet.merge_cells("A2:A3")
    sheet.row_dimensions[4].hidden = True
    book.save(path)
    with refused("row 4 is hidden.*--hidden-rows"):
        read_table(path)
    rows = read_table(path, ReadOptions(hidden_rows="skip")).to_pylist()
    assert [list(row.values()) for row in rows] == [
        ["A", "36:00:00", "09:30:00", date(2024, 1, 31)]
    ] * 2
    sheet.merge_cells("B4:C4")
    book.save(path)
    with refused("row 4.*merged across columns 2 to 3"):
        read_table(path)


def test_a_cell_too_long_for_a_workbook_is_not_cut(tmp_path):
    with pytest.raises(LimitExceeded, match="32,767"):
        write_table(pa.table({"a": ["😀" * 20_000]}), tmp_path / "a.xlsx")


def test_mixed_offsets_keep_their_order(tmp_path):
    content = "at,n\n2024-03-31T01:30:00-01:00,1\n2024-03-31T03:00:00+02:00,2\n"
    moments = read_table(saved(tmp_path, content))["at"].to_pylist()
    assert moments == [datetime(2024, 3, 31, 2, 30), datetime(2024, 3, 31, 1)]
    with refused("line 4.*no time zone"):
        read_table(saved(tmp_path, content + "2024-03-31T03:00:00,3\n"))


@pytest.mark.parametrize("above", [0, 500])
def test_a_cell_has_one_limit_wherever_it_is(tmp_path, above):
    start = "n,note\n" + "1,a\n" * above
    assert len(read_table(saved(tmp_path, f"{start}2,{'x' * 200_000}\n3,b\n"))) == above + 2
    with pytest.raises(LimitExceeded, match=f"line {above + 2}.*1,000,000 characters"):
        read_table(saved(tmp_path, f"{start}2,{'x' * 1_000_001}\n3,b\n"))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_memory_follows_the_file():
    command = 'ulimit -d 1500000; exec "$0" -m trustveil table draft "$1"'
    subprocess.run(["sh", "-c", command, sys.executable, EXPORTS / "passengers.csv"], check=True)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from(["", "user,item,rating,time\n", "id\ttitle\n", '{"a": 1}\n']),
    st.lists(st.sampled_from([*',,;\t"\n\n\r 01.-\\|aé\0', "::", "2024-01-02", "{}"]), max_size=30),
)
def test_any_text_is_read_or_refused(tmp_path_factory, header, pieces):
    path = saved(tmp_path_factory.getbasetemp(), header + "".join(pieces), "fuzz.csv")
    for read in (read_table, read_ratings, read_events, read_items):
        try:
            assert read(path) is not None
        except TrustveilError as error:
            assert "fuzz.csv" in str(error)


def test_a_shops_export_of_line_items_is_read_by_its_own_names(tmp_path):
    (path := tmp_path / "orders.csv").write_text(
        "Name,Email,Created at,Lineitem quantity,Lineitem name,Lineitem sku\n"
        "#1,ann@example.com,2024-07-30 18:20:47 +0100,2,Mug,MUG-1\n"
        "#2,bo@example.com,2024-07-31 09:00:00 +0100,1,Cap,CAP-3\n"
    )
    events = read_events(path)
    assert (events.users[0], events.items) == ("ann@example.com", ["MUG-1", "CAP-3"])
    assert events.counts.tolist() == [2, 1]
