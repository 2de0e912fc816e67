"""Formulas and manifests are other people's text: they give an answer or a clear refusal."""

import json
import math
from contextlib import suppress
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trustveil.analysis import ReleasedCopy
from trustveil.analysis.formula import Formula, Mention, parse_formula
from trustveil.analysis.manifests import load_manifest
from trustveil.errors import InvalidInput, TrustveilError

pytestmark = [pytest.mark.rule("R14"), pytest.mark.timeout(120)]
COLUMNS = ["y", "x", "a b", "p+q", "C(x)", "1"]
PIECES = st.sampled_from([*COLUMNS, *"~+`[]()*:- \n0", "C(", "__import__('os')"]) | st.text(
    max_size=3
)
ODD_VALUES = [
    None,
    True,
    "",
    "*",
    "rank",
    "dates",
    "prefix",
    "quasi",
    "numeric",
    [],
    [[]],
    {},
    -1,
    0,
    1,
]
ODD_VALUES += [0.5, 0.94, 1e-300, 1e99, 10**400, math.nan, math.inf, "\ud800", {"*": ["x"]}]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(PIECES, max_size=12).map("".join))
def test_any_text_is_a_formula_of_known_columns_or_is_refused(text):
    with suppress(InvalidInput):
        formula = parse_formula(text, COLUMNS)
        assert {mention.column for mention in (formula.outcome, *formula.predictors)} <= {*COLUMNS}


def test_a_formula_is_read_as_written():
    assert parse_formula(" y[a b] ~ `p+q`+C(a b) + C(x)", COLUMNS) == Formula(
        Mention("y", True, "a b"), (Mention("p+q"), Mention("a b", True), Mention("C(x)"))
    )


@pytest.mark.parametrize(
    "text", ["y ~ " + "[" * 9000, "y ~ " + "``" * 4000, "y ~ x" + " + x" * 10**6]
)
def test_a_long_formula_is_refused_briefly(text):
    with pytest.raises(InvalidInput) as refusal:
        parse_formula(text, COLUMNS)
    assert len(str(refusal.value)) < 500


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b"{", b"\xff", b"[" * 100_000, b'{"rows": ' + b"9" * 5000 + b"}"],
    ids=range(6),
)
def test_a_file_that_is_no_manifest_is_refused_by_name(tmp_path, content):
    (path := tmp_path / "copy.manifest.json").write_bytes(content)
    with pytest.raises(InvalidInput, match=r"copy\.manifest\.json"):
        load_manifest(path)


def damaged(value, rng):
    """With one part, at a random depth, replaced or removed."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.08:
        return ODD_VALUES[rng.integers(len(ODD_VALUES))]
    copy, keys = value.copy(), list(value) if isinstance(value, dict) else range(len(value))
    sizes = np.log([len(str(value[key])) + 2 for key in keys]) ** 3
    key = keys[rng.choice(len(keys), p=sizes / sizes.sum())]
    if rng.random() < 0.05:
        del copy[key]
    else:
        copy[key] = damaged(value[key], rng)
    return copy


@pytest.mark.parametrize("level", ["partner", "public"])
@pytest.mark.parametrize("count", [100, pytest.param(1500, marks=pytest.mark.extended)])
def test_a_damaged_manifest_gives_finite_figures_or_a_refusal(releases, level, count):
    copy, manifest = releases[level]
    whole, rng, answered = json.loads(json.dumps(asdict(manifest))), np.random.default_rng(count), 0
    for trial in range(count):
        with suppress(TrustveilError):
            opened = ReleasedCopy(copy, damaged(whole, rng))
            estimates = (
                opened.table("city", "ill", weight="weight")
                if trial % 2
                else opened.ols("income ~ age + pressure + smoker")
            )
            assert all(
                -math.inf < t.low <= t.estimate <= t.high < math.inf for t in estimates.terms
            )
            answered += 1
    assert count / 20 < answered < count * 0.9


def test_half_of_a_character_in_a_manifest_is_refused(tmp_path):
    (tmp_path / "m.json").write_text('{"table": "\\ud800"}')
    with pytest.raises(InvalidInput, match="not JSON"):
        load_manifest(tmp_path / "m.json")
