import tomllib
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from tests.support.files import EXPORTS
from tests.support.tables import people
from trustveil.client.table_files import draft_policy, load_policy, load_rows
from trustveil.formats.options import AS_FOUND
from trustveil.tables.cells import eligible_rows
from trustveil.tables.drafting.draft import draft
from trustveil.tables.drafting.names import ColumnName
from trustveil.tables.drafting.roles import guess
from trustveil.tables.drafting.values import ColumnValues
from trustveil.tables.findings import upload_notes
from trustveil.tables.policy import Policy
from trustveil.tables.release import prepare

pytestmark = pytest.mark.rule("R10")

RNG = np.random.default_rng(0)
AMOUNTS = RNG.normal(500, 100, 60).round(2)
WORDS = ["red", "green", "blue"] * 20


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("Full Name", WORDS, "identifier"),
        ("customerID", [1, 2, 3] * 20, "identifier"),
        ("patient", [1, 2, 3] * 20, "identifier"),
        ("contact", ["a@example.org", "b@example.org"] * 30, "identifier"),
        ("remarks", [f"remark {row}" for row in range(60)], "identifier"),
        ("column1", range(60), "identifier"),
        ("ref", RNG.integers(10**9, 10**10, 60), "identifier"),
        ("blank", pa.nulls(60), "identifier"),
        ("seen", [date(2020, 1, 1 + row % 28) for row in range(60)], "quasi"),
        ("patient_age", RNG.integers(18, 90, 60), "quasi"),
        ("country_name", WORDS, "quasi"),
        ("colour", WORDS, "category"),
        ("hiv_status", WORDS, "category"),
        ("SexOrientation", WORDS, "category"),
        ("SexAge", RNG.integers(14, 40, 60), "numeric"),
        ("REASONCODE", [44054006, 10509002, 195662009] * 20, "category"),
        ("v7", RNG.choice([38, 250.01, 276, 414, 428, 486, 715, 786], 60), "category"),
        ("dx1", RNG.choice(["V57", "428", "250", "276", "414", "486", "715"], 60), "category"),
        ("num_diagnoses", RNG.integers(0, 16, 60), "numeric"),
        ("SDMVSTRA", RNG.integers(75, 90, 60), "category"),
        ("county_id", RNG.integers(1, 20, 60), "quasi"),
        ("SERIAL", np.arange(60) // 3 * 7, "identifier"),
        ("hhid", np.arange(60) // 3 * 7, "identifier"),
        ("v1", np.arange(60) // 3, "identifier"),
        ("WTMEC2YR", AMOUNTS, "weight"),
        ("PERWT", AMOUNTS.round(), "weight"),
        ("weight", AMOUNTS / 7, "numeric"),
        ("bonus", [0] * 59 + [73_500], "numeric"),
        ("birth_date", [1021990, 3041985, 11121970] * 20, "identifier"),
        ("diagnosis", WORDS, "category"),
        ("smoker", [0, 1] * 30, "category"),
        ("paid", AMOUNTS, "numeric"),
        ("account_balance", AMOUNTS, "numeric"),
        ("dose", [*map(str, AMOUNTS[1:]), "n/a"], "numeric"),
    ],
)
def test_roles(name, cells, role):
    assert guess(ColumnName(name), ColumnValues(pa.array(cells))).role == role


def drafted(name):
    """The unedited draft for an export, and the rows as they would be sent."""
    policy, _ = load_policy(tomllib.loads(draft_policy(EXPORTS / name)))
    return policy, load_rows(EXPORTS / name, policy, AS_FOUND)


def test_digit_dates_are_dates():
    policy, rows = drafted("dates_as_digits.csv")
    assert policy.named("quasi") == ["sex", "admitted", "birth_date"]
    assert list(rows.to_pylist()[0].values())[1:3] == [date(2019, 4, 9), date(1988, 8, 9)]


@pytest.mark.parametrize(
    ("name", "column", "role", "highest", "empty"),
    [
        ("refused_codes.csv", "drinks_per_day", "numeric", 9, 25),
        ("survey.sav", "drinks_per_day", "numeric", 9, None),
        ("age_top_coded.csv", "age", "quasi", 90, 0),
        ("censored_labs.csv", "cea", "numeric", 1500, 0),
        ("stata_missing.csv", "income", "numeric", 89_930, 10),
    ],
)
def test_limits_and_missing_codes_are_understood(name, column, role, highest, empty):
    policy, rows = drafted(name)
    cells = eligible_rows(rows, policy, True)[column]
    assert policy.columns[column].role == role
    assert max(cells.drop_null().to_pylist()) == highest
    assert empty in (None, cells.null_count)


@pytest.mark.parametrize(
    ("cells", "code", "is_missing"),
    [
        ([*range(81), *[98] * 9], 98, True),
        ([*AMOUNTS / 20, 999.9], 999.9, True),
        ([*AMOUNTS, -99], -99, True),
        ([*range(18, 96), 99], 99, False),
        (range(-9, 20), -9, False),
    ],
)
def test_only_a_code_that_stands_apart_is_missing(cells, code, is_missing):
    assert (code in ColumnValues(pa.array(cells)).missing_codes()) == is_missing


def test_a_draft_has_a_key_and_nothing_that_shows_more_than_it_must():
    policy, _ = drafted("synthea_patients.csv")
    assert (policy.key, policy.person, policy.columns["ZIP"].hierarchy) == ("Id", "SSN", "prefix")
    assert {"SSN", "DRIVERS", "FIRST", "MAIDEN", "LAT", "FIPS"} < set(policy.named("identifier"))
    assert policy.levels["public"].epsilon == 1
    assert not policy.named("pseudonym") + policy.named("keep")
    assert not any(column.values or column.bounds for column in policy.columns.values())


@pytest.mark.parametrize("header", ["record_id", "hh", "v1"])
def test_an_id_with_details_on_its_first_row_only_is_the_person(header):
    _, rows = drafted("redcap_repeating.csv")
    rows = rows.set_column(0, header, rows[0].cast(pa.int64()))
    policy = tomllib.loads(draft(rows, {}, {}))
    assert policy["person"] == policy["key"] == header


@pytest.mark.parametrize("rows", [3, 12, 60, 600])
def test_a_draft_works_unedited_and_quotes_no_cell(rows):
    table = people(1, rows).rename_columns({"weight": 'kg "net"\n[x]', "city": "Città.x"})
    text = draft(table, {}, {"sheet": "Data"})
    policy = Policy.parse(tomllib.loads(text), "draft")
    assert list(policy.columns) == table.column_names
    assert not policy.named("keep") and policy.file == {"sheet": "Data"}
    assert "Oslo" not in text and "person-" not in text
    rng = np.random.default_rng(0)
    release = prepare(eligible_rows(table, policy, True), policy, {}, rng)
    real = [level for level in policy.complete_levels().values() if not level.synthetic]
    assert [len(release.copy(level, rng)) for level in real] == [rows] * 2


def test_a_number_that_repeats_a_category_is_left_out():
    table = {"band": ["low", "high", "mid"] * 20, "income": [2500, 87_500, 30_000] * 20}
    assert (
        tomllib.loads(draft(pa.table(table), {}, {}))["columns"]["income"]["role"] == "identifier"
    )


def test_a_category_that_follows_from_a_quasi_column_is_left_out():
    ages = np.arange(600) % 60 + 20
    table = pa.table(
        {"age": ages, "v2": [f"{age // 10}0s" for age in ages], "v3": RNG.choice(WORDS, 600)}
    )
    roles = [column["role"] for column in tomllib.loads(draft(table, {}, {}))["columns"].values()]
    assert roles == ["quasi", "identifier", "category"]


@pytest.mark.parametrize("header", ["name", "account_id", "pid", "姓名"])
def test_a_column_that_repeats_with_a_birth_date_is_the_person(header):
    who = np.random.default_rng(0).integers(60, size=720)
    visits = {
        "id": range(720),
        header: [f"P{number}" for number in who],
        "birth_date": (who * 97).astype("datetime64[D]"),
        "ward": [f"ward {row % 9}" for row in range(720)],
    }
    policy = Policy.parse(tomllib.loads(draft(table := pa.table(visits), {}, {})), "draft")
    assert policy.person == header and policy.named("quasi") == ["birth_date"]
    assert not list(upload_notes(table, policy))
    (note,) = upload_notes(table, policy.model_copy(update={"person": None}))
    assert header in note


def test_namesakes_and_a_shared_ward_make_no_person():
    rng = np.random.default_rng(0)
    table = {
        "name": [f"P{number}" for number in rng.integers(300, size=720)],
        "age": rng.integers(20, 28, size=720),
        "ward": [f"ward {row % 25}" for row in range(720)],
    }
    assert "person" not in tomllib.loads(draft(pa.table(table), {}, {}))


def test_an_upload_names_what_withhold_lets_through_and_codes_that_lost_zeros():
    table = pa.table({"consent": ["yes", "no", "N", None], "zip": ["12991", "1", "2134", "13000"]})
    columns = {"consent": "identifier", "zip": {"role": "quasi", "hierarchy": "prefix"}}
    policy = Policy.parse({"columns": columns, "withhold": {"consent": "no"}}, "policy")
    passed, zeros = upload_notes(eligible_rows(table, policy, True), policy)
    assert "'N', 'yes', ''" in passed and "leading zeros" in zeros


def test_a_repeating_patient_is_the_person():
    visits = {
        "visit_id": range(90),
        "patient_id": [row // 3 for row in range(90)],
        "age": [40] * 90,
    }
    assert tomllib.loads(draft(pa.table(visits), {}, {}))["person"] == "patient_id"
    one_each = pa.table(visits | {"patient_id": range(90)}).drop_columns("visit_id")
    assert "person" not in tomllib.loads(draft(one_each, {}, {}))
