"""The strongest membership attack on whole trainings, against users planted to stand out.

The attacker knows every other row and one node's noise, and applies the likelihood ratio test.
"""

import numpy as np
import pytest
from scipy.stats import binomtest, norm

from trustveil.arrays.rows import Rows
from trustveil.cluster.generated import generate_ratings
from trustveil.privacy.accounting import mu_squared_of
from trustveil.privacy.clipping import UNIT
from trustveil.privacy.masking import noised, total_deviation
from trustveil.recommend.answers import Profiles
from trustveil.recommend.model.queries import clipped_sum, on_unit_scale
from trustveil.recommend.model.totals import Totals
from trustveil.recommend.model.training import train

pytestmark = pytest.mark.rule("R5")

MU_SQUARED, NODES, ITEMS, TRIALS = mu_squared_of(8, 1e-5), 3, 40, 300
BEST_ACCURACY = norm.cdf(np.sqrt(MU_SQUARED) / 2)
"""No test of a mechanism with this budget is right more often."""


def attack(others, planted, member, rng, variance_cut):
    evidence = []

    def ask(query, mu_squared):
        known = clipped_sum(query, others, np.ones(len(others.slots)))
        term = clipped_sum(query, Profiles(np.zeros(1, int), planted), np.ones(1))
        total = known + member * term
        for _ in range(NODES - 1):
            total = noised(total, mu_squared * variance_cut, NODES, rng)
        evidence.append(mu_squared * ((total - known - term / 2) / UNIT) @ (term / UNIT))
        return noised(total, mu_squared, NODES, rng) / UNIT, total_deviation(mu_squared, NODES)

    train(Totals.nothing(ITEMS), MU_SQUARED, ask)
    return sum(evidence) > 0


def accuracy(trials, variance_cut=1):
    ratings, _ = generate_ratings(150, ITEMS)
    others, rng = (
        on_unit_scale(Profiles(np.arange(150), ratings.rows()), ratings.scale),
        np.random.default_rng(0),
    )
    right = 0
    for trial in range(trials):
        planted = Rows.from_sizes([ITEMS], np.arange(ITEMS), rng.choice([-0.5, 0.5], ITEMS), ITEMS)
        right += attack(others, planted, trial % 2, rng, variance_cut) == trial % 2
    return binomtest(int(right), trials).proportion_ci(0.99)


@pytest.mark.extended
def test_the_attack_comes_near_the_bound_and_no_further():
    found = accuracy(TRIALS)
    assert BEST_ACCURACY - 0.12 < found.low < BEST_ACCURACY


@pytest.mark.extended
def test_the_attack_notices_half_the_noise():
    assert accuracy(TRIALS // 3, variance_cut=4).low > BEST_ACCURACY
