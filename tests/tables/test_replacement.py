from itertools import pairwise, permutations

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from tests.support.tables import appended, release_of
from trustveil.errors import InvalidInput
from trustveil.tables import replacement
from trustveil.tables.levels import Level

ROWS, SIZE = 60_000, 3
RATES = (0.2, 0.5, 0.7)


def copies_in_order(order, seed, nested=True):
    """Copies of a column that holds only the value 0, the most trusted first."""
    rng, drawn = np.random.default_rng(seed), {}
    for rate in order:
        drawn[rate] = replacement.on_demand(rate, drawn if nested else {}, [SIZE], ROWS, rng)
    return [replacement.apply(np.zeros(ROWS, np.int32), drawn[rate][0]) for rate in sorted(order)]


def is_the_markov_chain(copies, rates):
    """A chi-squared test of the joint distribution of a cell's values at all rates."""
    joint = np.eye(SIZE)[0]
    for before, after in pairwise((0, *rates)):
        again = (after - before) / (1 - before)
        joint = joint[..., None] * ((1 - again) * np.eye(SIZE) + again / SIZE)
    seen = np.bincount(np.ravel_multi_index(copies, joint.shape[1:]), minlength=joint[0].size)
    return stats.chisquare(seen, ROWS * joint[0].ravel()).pvalue > 1e-4


@pytest.mark.parametrize(("seed", "order"), list(enumerate(permutations(RATES))))
@pytest.mark.rule("R7")
def test_rates_made_in_any_order_form_one_markov_chain(seed, order):
    assert is_the_markov_chain(copies_in_order(order, seed), RATES)


def test_the_check_rejects_independent_replacement_and_a_wrong_rate():
    assert not is_the_markov_chain(copies_in_order(RATES, 0, nested=False), RATES)
    assert not is_the_markov_chain(copies_in_order((0.2, 0.48, 0.7), 0), RATES)


def test_a_rate_can_be_inserted_below_total_replacement():
    assert is_the_markov_chain(copies_in_order((1.0, 0.3, 0.9), 0), (0.3, 0.9, 1.0))


def test_a_column_that_names_its_rows_cannot_be_a_category():
    with pytest.raises(InvalidInput, match="'note' has a value of its own in 60 of 60"):
        release_of({"note": [f"note {row}" for row in range(60)]}, "category")


@pytest.mark.parametrize("value", ["gout", None])
def test_an_appended_value_must_be_one_that_replacement_can_give(value):
    first, new = {"c": ["flu", "none"] * 50}, pa.table({"c": ["flu", value]})
    rng = np.random.default_rng(0)
    with pytest.raises(InvalidInput, match=f"'c' has '{value or ''}', which it did not have"):
        appended(release_of(first, "category"), new, rng)
    release = release_of(first, {"c": {"role": "category", "values": [value or ""]}})
    copy = appended(release, new, rng).copy(Level(replace=0.5), rng)
    assert value in copy["c"].to_pylist()[:100]


def test_a_code_and_its_label_are_replaced_together():
    rng, labels = np.random.default_rng(0), np.array(["gout", "asthma", "flu"])
    codes = rng.integers(3, size=600)
    release = release_of({"code": codes, "label": labels[codes]}, "category")
    for rate in (0.6, 0.3):
        copy = release.copy(Level(replace=rate), rng)
        assert copy["label"].to_pylist() == labels[copy["code"].to_numpy()].tolist()
        assert not copy.equals(release.truth())
    with pytest.raises(InvalidInput, match="'code', 'label' has '0 with flu'"):
        appended(release, pa.table({"code": [0], "label": ["flu"]}), rng)
