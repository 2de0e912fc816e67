import pyarrow as pa
import pytest

from tests.support.tables import LEVELS, ROLES, numeric_model, people, release_of
from trustveil.errors import InvalidInput
from trustveil.tables.levels import Level
from trustveil.tables.policy import Policy


def parse(**changes):
    return Policy.parse({"columns": ROLES, "levels": LEVELS} | changes, "policy.toml")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"columns": ROLES | {"age": {}}}, "columns.age.role: Field required"),
        ({"columns": ROLES | {"age": "secret"}}, "columns.age.role: .*'quasi'"),
        ({"columns": ROLES | {"row": {"role": "keep", "hierarchy": "x"}}}, "row: only a quasi"),
        ({"columns": {"name": "identifier"}}, "nothing to release"),
        ({"person": "row"}, "'row' must be in .* as an identifier"),
        ({"withhold": {"consent": "no"}}, "'consent', which is not in"),
        ({"rotate": True}, 'needs `scale = "linear"`'),
        ({"sclae": "rank"}, "sclae: Extra"),
        ({"levels": {"a": {"noise": 1, "k": 5}}}, "no `replace`, .* 'diagnosis'"),
        ({"levels": {"a": LEVELS["public"] | {"noise": -1}}}, "levels.a.noise"),
        ({"levels": {"a": LEVELS["public"] | {"noise": float("nan")}}}, "levels.a.noise"),
        ({"levels": {"a": LEVELS["public"] | {"k": 0}}}, "levels.a.k"),
        ({"levels": {"a": LEVELS["public"] | {"k": True}}}, "levels.a.k"),
        ({"levels": {"a": LEVELS["public"] | {"replace": 10}}}, "levels.a.replace"),
        (
            {"levels": LEVELS | {"odd": {"noise": 2, "k": 20, "replace": 0.5}}},
            "'public' is out of order with the level 'odd': its noise is lower .*'income'.* k is "
            "higher .*'age'",
        ),
    ],
)
def test_a_faulty_policy_is_refused_with_its_cause(changes, message):
    with pytest.raises(InvalidInput, match=f"policy.toml: .*{message}"):
        parse(**changes)


def test_settings_that_no_column_needs_are_optional_and_do_not_count():
    levels = {"a": {"noise": 1}, "b": {"noise": 2, "k": 50}, "c": {"noise": 3, "k": 2}}
    policy = parse(columns={"income": "numeric"}, levels=levels)
    assert list(policy.complete_levels().values()) == [Level(noise=s) for s in (1, 2, 3)]


def test_a_column_with_no_role_is_named():
    with pytest.raises(InvalidInput, match="no role to the column 'ssn'"):
        release_of(people(0).append_column("ssn", pa.array(range(400))))


def test_a_misspelt_column_is_pointed_out():
    with pytest.raises(InvalidInput, match=r"column 'Income' \(it has 'income'"):
        release_of(people(0).rename_columns({"income": "Income"}))


def test_a_role_with_no_column_is_named():
    with pytest.raises(InvalidInput, match="'weight', which the table lacks"):
        release_of(people(0).drop_columns("weight"))


def test_an_impossible_k_names_the_columns_and_the_limit():
    with pytest.raises(InvalidInput, match=r"'public' has k = 50, .* 30 rows .*'age', 'city'"):
        release_of(people(0, 30), levels=LEVELS)


def test_k_is_limited_by_people_where_a_person_has_several_rows():
    table = people(0).set_column(0, "name", pa.array([f"p{row % 40}" for row in range(400)]))
    with pytest.raises(InvalidInput, match="40 people"):
        release_of(table, levels=LEVELS, person="name")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "n/a", "4"], "'x' holds something other than numbers .*n/a"),
        ([1.0, 2.0, float("inf"), 4.0], "'x' holds a number that is infinite"),
        ([1.0, None, None, None], "'x' has a number in only 1"),
        ([[1], [2], [3], [4]], "'x' holds list"),
    ],
)
def test_a_numeric_column_must_hold_numbers(cells, message):
    with pytest.raises(InvalidInput, match=message):
        release_of({"x": cells}, "numeric")


def test_marked_values_are_empty():
    roles = {"x": {"role": "numeric", "missing": ["n/a", 0]}}
    truth = release_of({"x": ["1", "2", "N/A", "0.0", "4", "5"]}, roles).truth()
    assert truth["x"].sort().to_pylist() == [1, 2, 4, 5, None, None]


def test_marked_rows_are_withheld_before_anything_is_estimated():
    table = {"x": [1.0, 2.0, 2.0, 3.0, 1e6, 1e6], "code": [1, 1, 1, 1, 2, None]}
    release = release_of(
        table, {"x": "numeric", "code": "identifier"}, withhold={"code": ["2", ""]}
    )
    assert numeric_model(release).means.tolist() == [2]


def test_a_mark_that_matches_nothing_is_taken_for_a_slip():
    table, roles = {"x": [1, 2, 3], "ok": [*"YYN"]}, {"x": "numeric", "ok": "identifier"}
    with pytest.raises(InvalidInput, match="'ok' has no 'no', only 'N', 'Y'"):
        release_of(table, roles, withhold={"ok": "no"})
