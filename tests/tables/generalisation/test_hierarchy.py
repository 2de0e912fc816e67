from collections import Counter

import pyarrow as pa
import pytest

from tests.support.ladders import METHODS, ladder_of
from trustveil.errors import InvalidInput
from trustveil.tables.generalisation import build_ladder, hierarchy_from_grid

TOWNS = "Oslo;North;*|Umeå;North;*|Bari;South;*|Faro;South;*"


def grid(text):
    return [line.split(";") for line in text.split("|")]


def labels(values, k=2, hierarchy=None, **options):
    grids = {"x": grid(hierarchy)} if hierarchy else None
    return ladder_of({"x": values}, grids, **options).generalised(k).labels()["x"].to_pylist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("|;;", "is empty"),
        ("Oslo;North;*|Bari;*", "gives 'Bari' 1 labels but 'Oslo' 2"),
        ("Oslo;North;*|Bari;;*", "gives 'Bari' an empty label"),
        ("Oslo;North;*|Oslo;South;*", "puts 'Oslo' under both 'North' and 'South'"),
        ("a;West;EU;*|b;West;US;*", "puts 'West' under both 'EU' and 'US' .*'a' and 'b'"),
        ("a" + ";b" * 40, "has 41 levels"),
    ],
)
def test_a_faulty_file_is_refused_with_its_column_value_and_cause(text, cause):
    with pytest.raises(InvalidInput, match=f"hierarchy of the column 'town' {cause}"):
        hierarchy_from_grid("town", grid(text))


def test_a_value_that_the_file_lacks_is_named_in_the_table_and_in_a_batch():
    message = "column 'x' has values that its hierarchy does not list: 'Rome'"
    with pytest.raises(InvalidInput, match=message):
        labels(["Oslo", "Rome"], hierarchy=TOWNS)
    ladder = ladder_of({"x": ["Oslo", "Bari"]}, {"x": grid(TOWNS)})
    with pytest.raises(InvalidInput, match=message):
        build_ladder(pa.table({"x": ["Faro", "Rome"]}), ladder.hierarchies)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "text",
    [
        TOWNS,
        TOWNS.replace(";*", ""),
        TOWNS.replace("*", "Anywhere"),
        TOWNS.replace(";", " ; ").replace("|", ";;||"),
        f"{TOWNS}|{TOWNS}",
    ],
)
def test_files_as_people_save_them_give_the_same_labels(text, method):
    towns = ["Oslo", "Umeå", "Bari", "Faro"]
    assert labels(towns, 2, text, method=method) == ["North", "North", "South", "South"]
    assert labels(towns, 4, text, method=method) == ["*"] * 4


def test_a_star_below_the_top_costs_as_much_as_any_other():
    ladder = ladder_of({"x": ["a", "b"]}, {"x": grid("a;*;*|b;*;*|c;C;*|d;C;*")})
    assert ladder.generalised(2).labels()["x"].to_pylist() == ["*", "*"]
    assert ladder.generalised(2).loss() == 1


def test_cells_find_their_lines_however_a_number_is_written():
    assert labels(["18.0", "19"], 2, "18;young;*|19;young;*|70;old;*") == ["young"] * 2
    assert labels([2138, 2139], 2, "02138;0213*;*|02139;0213*;*|10001;1000*;*") == ["0213*"] * 2
    assert labels([1.0, 2.5], 2, "1.0;low;*|2.50;low;*|9;high;*") == ["low"] * 2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", [{}, {"hierarchy": TOWNS}, {"prefix": ["x"]}])
def test_empty_is_an_ordinary_value(method, options):
    values = [None, None, "Oslo", "Oslo"]
    assert labels(values, method=method, **options) == values
    assert labels(values[1:], method=method, **options) == ["*"] * 3


def test_a_file_may_say_where_the_empty_value_belongs():
    assert labels([None, "Oslo"], 2, f"{TOWNS}|;North;*") == ["North"] * 2


def test_codes_lose_characters_from_the_right():
    codes = ["02138", "02139", "13053", "13068", "SW1", "SE10"]
    assert labels(codes, prefix=["x"]) == ["0213*"] * 2 + ["130**"] * 2 + ["S****"] * 2


def test_a_batch_may_bring_new_numbers_and_text_but_not_text_for_numbers():
    ladder = ladder_of({"age": [1, 2], "town": ["Oslo", "Oslo"]})
    batch = build_ladder(
        pa.table({"age": [7, 8, 20, 21], "town": ["Bari"] * 4}), ladder.hierarchies
    )
    assert batch.generalised(2).labels().to_pylist()[0] == {"age": "5 to 9", "town": "Bari"}
    with pytest.raises(InvalidInput, match=r"'age' held numbers .* 'old'"):
        build_ladder(pa.table({"age": ["old"], "town": ["Oslo"]}), ladder.hierarchies)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("prefix", [[], ["x"]])
@pytest.mark.parametrize(
    "values",
    [
        pa.nulls(6, pa.string()),
        pa.nulls(6, pa.int64()),
        pa.array([True, False, None] * 2),
        pa.array(["*", "*", "a*", "a", "é" * 500, "é" * 499]),
        pa.array([0.1, 0.2, 0.3] * 2, pa.float32()),
        pa.array([2**64 - n for n in range(1, 7)], pa.uint64()),
        pa.array(range(6), pa.time32("s")),
        pa.array(range(6), pa.duration("s")),
        pa.array(range(6), pa.timestamp("ms", "Europe/Oslo")),
        pa.chunked_array([pa.array(list(part)).dictionary_encode() for part in ("abc", "dca")]),
    ],
)
def test_any_kind_of_column_can_be_quasi(values, prefix, method):
    for k in (2, 6):
        assert min(Counter(labels(values, k, prefix=prefix, method=method)).values()) >= k
    assert len(set(labels(values, 1, prefix=prefix, method=method))) == len(set(values.to_pylist()))
