import json
from dataclasses import asdict
from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pydantic import TypeAdapter

from tests.support.files import EXPORTS
from tests.support.risks import assessed, assessed_as_drafted
from trustveil.tables.policy import Policy
from trustveil.tables.risk import assessment
from trustveil.tables.risk.distributions import ColumnHistogram
from trustveil.tables.risk.labels import OrderedValues
from trustveil.tables.risk.results import AttackResult, Share, TableReport

ROWS = 1200
RNG = np.random.default_rng(0)
AGES = RNG.integers(20, 80, ROWS)
PATIENTS = pa.table(
    {
        "age": AGES,
        "city": RNG.choice(["Oslo", "Lyon", "Graz"], ROWS),
        "retired": np.where((AGES > 60) ^ (RNG.random(ROWS) < 0.1), "yes", "no"),
        **{f"lab{n}": RNG.normal(50, 10, ROWS).round(2) for n in range(6)},
    }
)
ROLES = dict.fromkeys(PATIENTS.column_names, "numeric")
ROLES |= {"age": "quasi", "city": "quasi", "retired": "category"}


def policy_of(columns=ROLES, **levels):
    return Policy.parse({"columns": columns, "levels": levels}, "policy")


def risks(level):
    attacks = level.attacks
    return [attack.risk for attack in (attacks.singling_out, attacks.linkage, attacks.inference)]


@pytest.fixture(scope="module")
def levels():
    policy = policy_of(
        exact={"noise": 0.0, "k": 1, "replace": 0.0},
        trusted={"noise": 0.25, "k": 5, "replace": 0.1},
        drowned={"noise": 1000.0, "k": 300, "replace": 1.0},
        public={"epsilon": 4},
    )
    return {report.level.name: report for report in assessed(PATIENTS, policy).levels}


def test_every_attack_beats_its_control_on_an_exact_copy(levels):
    assert min(risk.value for risk in risks(levels["exact"])) > 0.8
    assert levels["exact"].attacks.row_searches[-1].found.value > 0.99
    assert max(column.distance for column in levels["exact"].columns) < 1e-9


@pytest.mark.parametrize("name", ["drowned", "public"])
def test_no_attack_beats_its_control_where_nobody_shows(levels, name):
    assert max(risk.value for risk in risks(levels[name])) < 0.08


def test_a_pattern_in_the_population_is_not_counted_as_a_risk(levels):
    guessed = levels["public"].attacks.inference_by_column["retired"]
    assert guessed.control.value > 0.6
    assert guessed.risk.low == 0


@pytest.mark.rule("R10")
def test_each_known_number_helps_to_find_a_row(levels):
    trusted = levels["trusted"]
    found = [search.found.value for search in trusted.attacks.row_searches]
    assert [search.numbers for search in trusted.attacks.row_searches] == [0, 1, 3, 6, 6]
    assert found[0] < 1 / 5 and found[0] < found[1] < found[2] < found[3] > 0.8
    assert found[0] == pytest.approx(trusted.classes.mean_risk, abs=0.06)
    assert trusted.classes.smallest >= 5
    assert levels["public"].attacks.row_searches == ()


def test_a_synthesiser_that_returned_true_rows_would_be_caught(monkeypatch):
    def leaky(rows, *_):
        return type("Copy", (), {"table": rows})

    monkeypatch.setattr(assessment, "synthetic_copy", leaky)
    (public,) = assessed(PATIENTS, policy_of(public={"epsilon": 4})).levels
    assert min(risk.low for risk in risks(public)) > 0.5


def test_kept_cells_count_in_the_smallest_class():
    table = pa.table({"age": AGES, "row": range(ROWS)})
    (level,) = assessed(table, policy_of({"age": "quasi", "row": "keep"}, a={"k": 5})).levels
    assert (level.classes.smallest, level.classes.mean_risk) == (1, 1)
    assert "unchanged" in level.guarantee and "'row'" in level.guarantee


def test_nobody_is_both_a_member_and_in_the_control():
    table = pa.concat_tables([PATIENTS[:300].append_column("who", [range(300)])] * 4)
    exact = {"noise": 0.0, "k": 1, "replace": 0.0}
    policy = {"person": "who", "columns": ROLES | {"who": "identifier"}, "levels": {"a": exact}}
    report = assessed(table, Policy.parse(policy, "policy"))
    assert (report.rows, report.people, report.members) == (1200, 300, 150)
    assert report.levels[0].attacks.inference_by_column["lab0"].control.value < 0.25


@pytest.mark.parametrize("rows", [12, 700])
@pytest.mark.parametrize("role", ["quasi", "category", "keep"])
def test_columns_of_every_type_give_plain_figures(rows, role):
    few = np.arange(rows) % 3
    columns = {
        "flag": few == 0,
        "clock": [time(9 + at) for at in few],
        "moment": pa.array(few * 10**12, pa.timestamp("ms", "Europe/Oslo")),
        "price": [Decimal(int(at)) / 4 for at in few],
        "odd": [("a to b", "*", "x*")[at] for at in few],
        "nothing": pa.nulls(rows, pa.string()),
    }
    roles = dict.fromkeys(columns, role) | {"a": "numeric", "b": "numeric", "w": "weight"}
    columns |= {"a": pa.nulls(rows, pa.float64()), "b": few * 1e90, "w": few + 1.0}
    columns["c"], roles["c"] = AGES[:rows], {"role": "numeric", "levels": ["real"]}
    levels = {"real": {"noise": 1.0, "k": 5, "replace": 0.5}, "public": {"epsilon": 16}}
    report = assessed(pa.table(columns), policy_of(roles, **levels))
    sent = json.dumps(asdict(report), allow_nan=False)
    assert TypeAdapter(TableReport).validate_json(sent) == report
    assert (report.levels[0].attacks is None) == (rows < 20)
    for level in report.levels:
        assert all(sum(column.shares) == pytest.approx(1) for column in level.columns)


def test_the_interval_covers_no_risk_when_there_is_none():
    successes = np.random.default_rng(0).binomial(500, 0.3, (1000, 2)).tolist()
    alarms = [
        AttackResult.of(Share.of(a, 500), Share.of(b, 500)).risk.low > 0 for a, b in successes
    ]
    assert 0.01 < np.mean(alarms) < 0.04


@pytest.mark.parametrize(
    ("values", "hierarchy", "label", "covered"),
    [
        ([5, 30, 39, 40, None], (), "30 to 39", [30, 39]),
        ([5, 30, 39, 40, None], (), "39 or more", [39, 40]),
        ([-2.5, 1.0, 7.5], (), "1 or less", [-2.5, 1]),
        ([5, None], (), "*", [5, None]),
        (["0213", "0219", "1000"], (), "021*", ["0213", "0219"]),
        (["a", "b", "c"], [["a", "X"], ["b", "Y"], ["c", "X"]], "X", ["a", "c"]),
        ([datetime(2020, 1, 31, 9)], (), "2020-01-01 to 2020-01-31", [datetime(2020, 1, 31, 9)]),
        ([date(2020, 1, 1), date(2021, 1, 1)], (), "2021-01-01", [date(2021, 1, 1)]),
    ],
)
def test_what_a_label_covers(values, hierarchy, label, covered):
    ordered = OrderedValues(pa.array(values), hierarchy)
    (first,), (beyond,) = ordered.runs(pa.array([label]))
    assert ordered.values[first:beyond].to_pylist() == covered


@pytest.mark.rule("R10")
def test_pictures_name_no_rare_value_and_no_extreme():
    people = np.append(np.arange(90), [90] * 10)
    bins = ColumnHistogram(pa.array(["flu"] * 90 + ["kuru"] * 10), people, True).bins
    assert bins == ("flu", "(others)", "(empty)")
    salaries = ColumnHistogram(pa.array([*range(1000, 1099), 5_000_000]), np.arange(100), False)
    assert salaries.bins[-3] == "1,080 and over"


@pytest.mark.parametrize(
    "name",
    [
        *("age_top_coded.csv", "censored_labs.csv", "dates_as_digits.csv", "icd9_codes.csv"),
        *("passengers.csv", "redcap_repeating.csv", "survey.dta", "synthea_patients.csv"),
    ],
)
def test_small_exports_are_reported_as_drafted(name):
    trusted, partner, public = assessed_as_drafted(EXPORTS / name).levels
    assert trusted.classes.smallest >= 5 and partner.classes.smallest >= 10
    assert trusted.attacks.row_searches
    assert not public.columns and "too small" in public.notes[0]


@pytest.mark.extended
@pytest.mark.rule("R10")
@pytest.mark.parametrize(
    ("name", "most_hidden"),
    [
        ("nhanes/nhanes.csv.gz", 0.2),
        ("nhanes/adults.csv.gz", 0.2),
        ("synthea/encounters.csv.gz", 0.35),
        ("synthea/patients.csv", 0.5),
    ],
)
def test_unedited_drafts_of_public_tables_are_safe_and_usable(data_dir, name, most_hidden):
    trusted, _, public = assessed_as_drafted(data_dir / name).levels
    assert trusted.classes.smallest >= 5
    assert max(column.suppressed for column in trusted.columns) < most_hidden
    assert np.mean([column.distance for column in trusted.columns]) < 0.15
    if "nhanes" in name:
        assert max(risk.value for risk in risks(public)) < 0.12
        assert np.mean([column.distance for column in public.columns]) < 0.05
