import gzip
import zipfile

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.support.files import refused, saved, workbook
from trustveil.arrays.rows import Scale
from trustveil.errors import LimitExceeded, NotFound
from trustveil.formats import grid, text
from trustveil.formats.options import ReadOptions
from trustveil.formats.pairs import read_pairs
from trustveil.formats.ratings import read_ratings

CELLS = [("1", "007", 4.5), ("1", "7", 3.0), ("2", "007", 1.0), ("3", "12", 5.0)]
PLAIN = "1,007,4.5\n1,7,3\n2,007,1\n3,12,5\n"
HEADED = "user,item,rating\n" + PLAIN


def cells(ratings):
    rows = zip(ratings.user_index, ratings.item_index, ratings.values, strict=True)
    return [(ratings.users[user], ratings.items[item], value) for user, item, value in rows]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        HEADED,
        PLAIN.replace(",", "\t").replace("\n", "\t881250949\n"),
        PLAIN.replace(",", "::").replace("\n", "::0\n"),
        PLAIN.replace(",", " "),
        PLAIN.replace(",", "    ").replace("\n", " \n "),
        HEADED.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", ";").replace(".", ","),
        HEADED.replace(",", "|"),
        HEADED.replace(",", ", "),
        HEADED.replace("\n", "\r\n"),
        HEADED.replace("\n", "\r"),
        HEADED.replace("\n", ",\n") + ",,,\n\n",
        HEADED.replace("\n2", "\n\n  \n2").strip(),
        "\ufeff" + HEADED,
        "\ufeff" + PLAIN,
        "sep=,\n" + HEADED,
        "Our ratings\nExported,2024-01-05\n\n" + HEADED,
        " USER ID , Movie_Id , Stars \n" + PLAIN,
        "kunde,film,bewertung,zeit\n" + PLAIN.replace("\n", ",1365029107\n"),
        '"user", "item", "rating"\n"1", "007", "4.5"\n1, "7", 3\n2, 007, 1\n3, 12, 5\n',
        ",rating,item,user\n0,4.5,007,1\n1,3,7,1\n2,1,007,2\n3,5,12,3\n",
        "user,item,rating\n1.0,007,4.5\n1.0,7,3\n2.0,007,1\n3.0,12,5\n",
    ],
)
def test_every_way_of_saving_gives_the_same_ratings(tmp_path, content):
    assert cells(read_ratings(saved(tmp_path, content))) == CELLS


def test_archives_parquet_and_workbooks_give_the_same_ratings(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("ratings.csv", PLAIN)
        archive.writestr("__MACOSX/._ratings.csv", "x")
    users, items, values = zip(*CELLS, strict=True)
    table = pa.table({"item": items, "user": list(map(int, users)), "rating": values})
    parquet.write_table(table, tmp_path / "a.parquet")
    rows = [["Ratings"], [], ["user", "item", "rating"], *([int(u), i, v] for u, i, v in CELLS)]
    for path in (
        saved(tmp_path, gzip.compress(PLAIN.encode()), "a.dat.GZ"),
        tmp_path / "a.zip",
        tmp_path / "a.parquet",
        workbook(tmp_path, Empty=[], Notes=[["Read me"], ["first"]], Ratings=rows),
    ):
        assert cells(read_ratings(path)) == CELLS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADED + "4,7,NaN\n", "line 6, column rating: 'NaN' is not a rating"),
        (HEADED + "4,7,\n", "line 6, column rating: an empty cell"),
        (HEADED + "4,7,inf\n", "line 6.*not a finite number"),
        (HEADED + "\n\n4,7,good\n", "line 8.*'good' is not a number"),
        (HEADED + "4,7,0x2\n", "line 6.*'0x2' is not a number"),
        (HEADED + ",7,3\n", "line 6, column user: an empty cell is where an id"),
        (HEADED + "4,7,99\n", "line 6.*'99' does not look like a rating.*--unrated"),
        (HEADED + "4,7,99\n5,7,99\n6,7,99\n7,7,99\n8,7,99\n", "line 6.*'99'"),
        (HEADED + "4,7,-1\n", "line 6.*'-1' does not look like a rating"),
        (PLAIN * 50 + "4,7,44\n4,8,55\n", "line 201.*'44'"),
        (HEADED + "4,7\n5,7,1\n", "line 6: '4,7' has 2 cells"),
        (HEADED + "4,7,3,5\n", "line 6: '4,7,3,5' has 4 cells"),
        (HEADED + "4,9.78E+12,3\n", "line 6.*a spreadsheet has rounded"),
        (HEADED + f"4,{'x' * 300},3\n", "line 6.*more than 256 characters"),
        ("1,7,bad\n" + PLAIN, "line 1.*'bad' is not a number"),
        ("ann,dune,bad\nann,up,3\nbob,dune,2\n", "line 1.*'bad' is not a number"),
        ("1,7\n" + PLAIN, "line 2: '1,007,4.5' has 3 cells"),
        ("1,7,881250949\n2,7,881250950\n", "holds the rating.*--events.*--rating-column"),
        ("user,item,timestamp\n1,7,881250949\n", "which column holds the rating"),
        ("item,rating,timestamp\n7,4,881250949\n", "which column holds the user"),
        ("user,item,copies,note\n1,7,1,4\n", "which column holds the rating"),
        ('user,item,rating,say\n1,7,3,"a\nb"\n1,8,x,c\n', "line 4.*'x'"),
        ('user,item,rating,say\n1,7,3,"a\n1,8,2,c\n', "line 2: a quotation mark is never closed"),
        ("user,item,rating\n", "has no ratings"),
        ("", "is empty"),
        (bytes(range(256)) * 4, "is not text"),
        (b"PK\x03\x04 cut short", "cannot be read as a workbook"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(tmp_path, content, message):
    with refused(message):
        read_ratings(saved(tmp_path, content))


def test_a_given_scale_decides_what_is_a_rating(tmp_path):
    path = saved(tmp_path, HEADED + "4,7,99\n")
    assert read_ratings(path, scale=Scale(0, 100)).values[-1] == 99
    with refused(r"line 4.*'1' is outside the rating scale, 2 to 100"):
        read_ratings(path, scale=Scale(2, 100))


@pytest.mark.parametrize(
    ("values", "scale"),
    [("0 1 1", (0, 1)), ("0.5 4 2", (0.5, 4)), ("-9.95 9.8 -1", (-10, 10)), ("5 40 95", (5, 95))],
)
def test_the_scale_is_what_the_ratings_span(tmp_path, values, scale):
    lines = "".join(f"{user},7,{value}\n" for user, value in enumerate(values.split()))
    assert read_ratings(saved(tmp_path, lines)).scale == Scale(*scale)


def test_options_name_the_columns_and_the_unrated_value(tmp_path):
    path = saved(tmp_path, "a,b,c,d\n9,4,x,u\n9,0,y,v\n")
    options = ReadOptions(user_column="D", item_column="3", rating_column="b", unrated=0)
    assert cells(read_ratings(path, options)) == [("u", "x", 4)]
    with refused(r"no column 'e'.*a, b, c, d"):
        read_ratings(path, ReadOptions(user_column="e"))


def test_the_last_of_two_ratings_wins(tmp_path):
    rows = read_ratings(saved(tmp_path, "1,7,2\n1,8,3\n1,7,5\n")).rows()
    assert rows.values.tolist() == [5, 3]


def test_rows_led_by_their_count_are_read_as_a_wide_file(tmp_path):
    path = saved(tmp_path, "2,-7.5,99,0" + ",99" * 7 + "\n1" + ",99" * 9 + ",10\n")
    assert cells(read_ratings(path)) == [("1", "1", -7.5), ("1", "3", 0), ("2", "10", 10)]


def test_a_wide_file_may_have_numbers_for_a_header(tmp_path):
    path = saved(tmp_path, "user,1,2,3\n10,4,,0\n11,,5,1\n")
    found = cells(read_ratings(path, ReadOptions(wide=True, unrated=0)))
    assert found == [("10", "1", 4), ("11", "2", 5), ("11", "3", 1)]


def test_a_wide_file_is_not_mistaken_for_three_columns(tmp_path):
    path = saved(tmp_path, "1,2,3,4,5,1,2,3,4,5\n2,2,3,4,5,1,2,3,4,5\n")
    with refused("--wide"):
        read_ratings(path)


@pytest.mark.parametrize(
    "content",
    [
        "bob,up\nann,dune\nbob,up\n",
        "user,item\nbob,up\nann,dune\nbob,up\n",
        "bob up 99\nann dune ?\nbob up 3\n",
        "item,seen,user\nup,,bob\ndune,,ann\nup,,bob\n",
    ],
)
def test_pairs_keep_their_order_and_ignore_other_columns(tmp_path, content):
    pairs = read_pairs(saved(tmp_path, content))
    assert (pairs.users, pairs.items) == (["bob", "ann"], ["up", "dune"])
    assert pairs.user_index.tolist() == pairs.item_index.tolist() == [0, 1, 0]


def test_one_pair_is_not_a_header(tmp_path):
    assert read_pairs(saved(tmp_path, "ann,dune")).users == ["ann"]


def test_files_beyond_the_limits_are_refused(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(text.MAX_BYTES + 1)
    with pytest.raises(LimitExceeded, match="2,000 MB"):
        read_ratings(tmp_path / "huge.csv")
    with pytest.raises(LimitExceeded):
        text.read_bytes(saved(tmp_path, gzip.compress(b"0" * 10**6), "a.gz"), limit=10**5)
    monkeypatch.setattr(grid, "MAX_ROWS", 3)
    with pytest.raises(LimitExceeded, match="the limit is 3"):
        read_ratings(saved(tmp_path, PLAIN))


def test_a_missing_or_broken_file_is_named(tmp_path):
    with pytest.raises(NotFound, match=r"none\.csv"):
        read_ratings(tmp_path / "none.csv")
    with refused("cannot be read"):
        read_ratings(saved(tmp_path, gzip.compress(PLAIN.encode())[:-9], "a.gz"))


@pytest.mark.parametrize(
    ("name", "ratings", "users", "scale"),
    [
        ("ml-100k/u.data", 100_000, 943, (1, 5)),
        ("ml-1m/ratings.dat.gz", 1_000_203, 6040, (1, 5)),
        ("ml-latest-small/ratings.csv", 100_836, 610, (0.5, 5)),
        ("filmtrust/ratings.txt", 35_494, 1508, (0.5, 4)),
        ("movietweetings/ratings.dat", 100_000, 16_554, (0, 10)),
        ("jester/jester-data-1.zip", 1_810_455, 24_983, (-10, 10)),
    ],
)
def test_public_sets_need_no_options(data_dir, name, ratings, users, scale):
    found = read_ratings(data_dir / name)
    assert (len(found), len(found.users), found.scale) == (ratings, users, Scale(*scale))
