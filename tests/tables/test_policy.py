import re
import time
import tomllib
from contextlib import suppress
from functools import reduce

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.environments import ROOT
from tests.support.tables import LEVELS, ROLES, numeric_model, people, release_of
from trustveil.errors import InvalidInput
from trustveil.tables.cells import eligible_rows
from trustveil.tables.levels import Level
from trustveil.tables.manifest import manifest
from trustveil.tables.policy import Column, ColumnRole, Policy
from trustveil.tables.release import prepare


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
        ({"key": "age"}, "key column 'age' must be in .* as an identifier or a pseudonym"),
        ({"together": [["diagnosis", "age"]]}, "'age', which is not a category"),
        ({"columns": ROLES | {"income": {"role": "numeric", "bands": 5}}}, "only a quasi column"),
        ({"columns": ROLES | {"age": {"role": "quasi", "bounds": [9, 1]}}}, "must be lower"),
        ({"columns": ROLES | {"row": {"role": "keep", "levels": "vip"}}}, "'vip', which is not in"),
        ({"levels": {"a": {"epsilon": 1, "k": 5}}}, "'k' would have no effect"),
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
    roles["x"]["missing"].append(10**30)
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


def test_omitted_settings_are_those_of_the_next_more_trusted_level():
    levels = LEVELS | {"partner": LEVELS["partner"] | {"l": 2, "t": 0.3}, "all": {"epsilon": 1}}
    policy = parse(levels=dict(reversed(levels.items())))
    complete = policy.complete_levels()
    assert [(complete[name].l, complete[name].t) for name in LEVELS] == [(1, 1), (2, 0.3), (2, 0.3)]
    assert sorted(complete, key=lambda name: complete[name].rank) == [*LEVELS, "all"]
    assert policy.admit("it", Level(noise=0.7, k=20, replace=0.4), complete).l == 2
    with pytest.raises(InvalidInput, match=r"its t is higher \(0.5 against 0.3"):
        policy.admit("it", Level(noise=0.7, k=20, replace=0.4, l=2, t=0.5), complete)


def test_a_synthetic_level_covers_only_smaller_budgets_and_shows_no_kept_or_limited_column():
    one, two, real = Level(epsilon=1), Level(epsilon=2), Level(noise=9, k=500, replace=1)
    assert two.covers(one) and real.covers(two)
    assert not one.covers(two) and not two.covers(real)
    policy = parse(columns=ROLES | {"age": {"role": "quasi", "levels": "public"}})
    assert policy.shown(one) == ["city", "income", "weight", "diagnosis"]


_WORDS = st.sampled_from(
    [*ROLES, *LEVELS, *ColumnRole, "prefix", "year", "2020-01-01", "linear", ""]
)
_VALUES = st.recursive(
    _WORDS | st.booleans() | st.integers(-1, 60) | st.integers() | st.floats() | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=2),
    max_leaves=4,
)
_PLACES = st.one_of(
    st.tuples(st.sampled_from(list(Policy.model_fields))),
    st.tuples(
        st.just("columns"), st.sampled_from(list(ROLES)), st.sampled_from(list(Column.model_fields))
    ),
    st.tuples(
        st.just("levels"), st.sampled_from(list(LEVELS)), st.sampled_from(list(Level.model_fields))
    ),
)


def check_edited_policy(edits):
    """Whatever TOML can say is refused in words, or gives copies and is stored as it was read."""
    written = {"columns": {name: {"role": role} for name, role in ROLES.items()}}
    written["levels"] = {name: dict(level) for name, level in LEVELS.items()}
    for (*path, key), value in sorted(edits, key=lambda edit: -len(edit[0])):
        reduce(dict.get, path, written)[key] = value
    with suppress(InvalidInput):
        policy = Policy.parse(written, "policy.toml")
        stored = Policy.model_validate_json(policy.model_dump_json(exclude_unset=True))
        assert stored.model_dump(exclude={"file"}) == policy.model_dump(exclude={"file"})
        release = prepare(
            eligible_rows(people(0, 60), policy, True), policy, {}, np.random.default_rng(0)
        )
        for level in policy.complete_levels().values():
            if not level.synthetic:
                copy = release.copy(level, np.random.default_rng(0))
                assert len(copy) == manifest("t", release, "x", level).rows


_EDITS = st.lists(st.tuples(_PLACES, _VALUES | st.tuples(_VALUES, _VALUES)), min_size=1, max_size=2)


@settings(
    max_examples=150,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(_EDITS)
def test_an_edited_policy_works_or_is_refused_in_words(edits):
    check_edited_policy(edits)


@pytest.mark.slow
def test_policies_are_fuzzed_for_a_minute():
    fuzz = settings(
        max_examples=500, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    end = time.monotonic() + 60
    while time.monotonic() < end:
        fuzz(given(_EDITS)(lambda edits: check_edited_policy(edits)))()


def test_the_reference_page_has_a_valid_example_and_names_every_key():
    page = (ROOT / "docs/reference/policy.md").read_text()
    policy = Policy.parse(tomllib.loads(page.split("```")[1].removeprefix("toml")), "the page")
    assert policy.complete_levels()["partner"].l == 2
    keys = {*Policy.model_fields, *Column.model_fields, *Level.model_fields, *ColumnRole}
    assert [
        key for key in keys - {"role", "columns"} if not re.search(rf"`\[?{key}]?`", page)
    ] == []


def test_with_no_quasi_column_a_k_that_is_too_low_for_its_place_is_raised():
    levels = {"a": {"replace": 0.1, "k": 20}, "b": {"replace": 0.2, "k": 5}, "c": {"replace": 0.3}}
    policy = parse(columns={"diagnosis": "category"}, levels=levels)
    assert [level.k for level in policy.complete_levels().values()] == [20, 20, 20]
