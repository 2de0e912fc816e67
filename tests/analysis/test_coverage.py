"""Estimates against statsmodels on the true table. The full run is the `analysis` benchmark."""

import numpy as np
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from tests.support.coverage import (
    LEVELS,
    NHANES_COLUMNS,
    NHANES_QUESTIONS,
    Question,
    copy_at,
    coverage,
    trials,
)
from tests.support.synthetic import PATIENT_COLUMNS, nhanes, patients, policy_of

QUESTIONS = [
    Question("mean", ("income", "smoker")),
    Question("mean", ("pressure", "city"), "weight"),
    Question("table", ("smoker", "ill")),
    Question("ols", ("income ~ age + pressure + smoker",)),
    Question("logit", ("ill ~ age + pressure + smoker",), "weight"),
]


def half_width(term):
    return (term.high - term.low) / 2


def test_with_no_noise_it_is_statsmodels_with_robust_errors():
    table = patients(2000)
    _, copy = copy_at(table, dict.fromkeys(table.column_names, "keep"), {})
    for question in QUESTIONS:
        estimates = {term.name: term.estimate for term in question.ask(copy).terms}
        assert estimates == pytest.approx(question.truth(table), rel=1e-5)
    frame = table.to_pandas().dropna(subset="ill").assign(ill=lambda f: (f["ill"] == "yes") * 1)
    oracles = {
        copy.ols("income ~ age + city", weight="weight"): smf.wls(
            "income ~ age + city", table.to_pandas(), weights=table["weight"].to_pandas()
        ),
        copy.logit("ill ~ age + city"): smf.glm(
            "ill ~ age + city", frame, family=sm.families.Binomial()
        ),
    }
    for estimates, model in oracles.items():
        for name, (low, high) in model.fit(cov_type="HC0").conf_int().iterrows():
            assert (estimates[name].low, estimates[name].high) == pytest.approx((low, high), 1e-4)


@pytest.mark.parametrize("scale", ["rank", "linear"])
def test_a_large_copy_gives_the_truth_where_an_ordinary_analysis_is_far_off(scale):
    table = patients(60_000)
    raw, copy = copy_at(table, PATIENT_COLUMNS, LEVELS["partner"], scale=scale)
    for question in QUESTIONS:
        truth = question.truth(table)
        for term in question.ask(copy).terms:
            assert abs(term.estimate - truth[term.name]) < 1.6 * half_width(term), (question, term)
    question = Question("mean", ("pressure", "smoker"))
    term = question.ask(copy)["smoker=yes"]
    assert question.truth(table)[term.name] - question.truth(raw)[term.name] > 5 * half_width(term)


def test_intervals_cover_as_often_as_they_say():
    policy = policy_of(PATIENT_COLUMNS, levels=LEVELS)
    errors, refusals = trials(
        patients(3000), policy, QUESTIONS, 20, np.random.default_rng(0), ["partner"]
    )
    assert not refusals
    assert 0.9 <= coverage(np.concatenate(list(errors.values()))) <= 0.99


def test_synthetic_intervals_include_the_privacy_noise():
    table, policy = patients(3000), policy_of(PATIENT_COLUMNS, levels=LEVELS)
    errors, refusals = trials(table, policy, QUESTIONS[:4], 8, np.random.default_rng(0), ["public"])
    assert not refusals
    assert coverage(np.concatenate(list(errors.values()))) >= 0.9
    loose, tight = (
        half_width(
            copy_at(table, PATIENT_COLUMNS, {"epsilon": e})[1].table("smoker", "ill").terms[0]
        )
        for e in (1, 16)
    )
    assert loose > 1.3 * tight


def test_columns_that_are_replaced_together_are_corrected_together():
    rng = np.random.default_rng(0)
    fine = rng.choice(6, 20_000, p=[0.5, 0.2, 0.1, 0.1, 0.05, 0.05])
    table = pa.table({"code": fine.astype(str), "chapter": np.where(fine < 2, "a", "b")})
    _, copy = copy_at(table, dict.fromkeys(table.column_names, "category"), {"replace": 0.5})
    assert len(copy.manifest.replacements) == 1
    truth = Question("table", ("code", "chapter")).truth(table)
    for term in copy.table("code", "chapter").terms:
        assert term.estimate == pytest.approx(truth.get(term.name, 0), abs=0.015)


@pytest.mark.parametrize("level", ["trusted", "distant"])
def test_the_tail_of_a_skewed_quasi_column_is_not_mistaken_for_its_bulk(level):
    rng = np.random.default_rng(0)
    score = rng.normal(size=8000)
    table = pa.table(
        {
            "income": np.exp(10 + 0.7 * score).round(),
            "age": rng.integers(20, 80, len(score)),
            "region": rng.choice(list("abcde"), len(score)),
            "spending": (score + rng.normal(size=len(score))).round(2),
        }
    )
    roles = dict.fromkeys(["income", "age", "region"], "quasi") | {"spending": "numeric"}
    _, copy = copy_at(table, roles, LEVELS[level])
    for question in (Question("mean", ("income",)), Question("ols", ("spending ~ income",))):
        term = question.ask(copy)["income"]
        assert term.low < question.truth(table)["income"] < term.high


def test_a_column_with_heavy_ties_is_corrected():
    rng = np.random.default_rng(0)
    group = rng.random(40_000) < 0.5
    visits = rng.poisson(np.where(group, 0.8, 0.1)).astype(float)
    table = pa.table({"visits": visits, "group": np.where(group, "b", "a")})
    _, copy = copy_at(table, {"visits": "numeric", "group": "keep"}, {"noise": 0.5})
    assert [term.estimate for term in copy.mean("visits", "group").terms] == pytest.approx(
        [0.1, 0.8], abs=0.025
    )


@pytest.mark.parametrize("role", ["identifier", "pseudonym"])
def test_repeating_each_persons_row_does_not_narrow_the_interval(role):
    once = patients(1000).select(["pressure"]).append_column("id", pa.array(range(1000), "uint64"))
    widths = [
        half_width(
            copy_at(table, {"pressure": "numeric", "id": role}, {"noise": 0.25}, person="id")[1]
            .mean("pressure")
            .terms[0]
        )
        for table in (once, pa.concat_tables([once] * 5))
    ]
    assert widths[1] == pytest.approx(widths[0], rel=0.15)


@pytest.mark.extended
def test_coverage_on_nhanes_adults(data_dir):
    table, policy = nhanes(data_dir, "adults")[0], policy_of(NHANES_COLUMNS, levels=LEVELS)
    levels = ["trusted", "partner", "public"]
    errors, refusals = trials(table, policy, NHANES_QUESTIONS, 20, np.random.default_rng(0), levels)
    assert not refusals
    for level in levels:
        share = coverage(np.concatenate([e for key, e in errors.items() if key[0] == level]))
        assert 0.9 <= share <= (1 if level == "public" else 0.99)
