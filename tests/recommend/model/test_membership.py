"""The strongest membership attack on whole trainings, against users planted to stand out.

The attacker knows every other row and one node's noise, and applies the likelihood ratio test.
"""

import numpy as np
from scipy.stats import binomtest, norm

from trustveil.arrays.rows import Rows
from trustveil.cluster.generated import generate_ratings
from trustveil.privacy.accounting import cost_of
from trustveil.privacy.clipping import UNIT
from trustveil.privacy.masking import noised, total_deviation
from trustveil.recommend.model.queries import answer, on_unit_scale
from trustveil.recommend.model.totals import Totals
from trustveil.recommend.model.training import train

COST, NODES, ITEMS, TRIALS = cost_of(8, 1e-5), 3, 40, 300
BEST_ACCURACY = norm.cdf(np.sqrt(COST) / 2)
"""No test of a mechanism with this cost is right more often."""


def attack(others, planted, member, rng, noise_cost):
    evidence = []

    def ask(query, cost):
        known = answer(query, others, np.ones(len(others)))
        term = answer(query, planted, np.ones(1))
        total = known + member * term
        for _ in range(NODES - 1):
            total = noised(total, cost * noise_cost, NODES, rng)
        evidence.append(cost * ((total - known - term / 2) / UNIT) @ (term / UNIT))
        return noised(total, cost, NODES, rng) / UNIT, total_deviation(cost, NODES)

    train(Totals.nothing(ITEMS), COST, ask)
    return sum(evidence) > 0


def accuracy(trials, noise_cost=1):
    ratings, _ = generate_ratings(150, ITEMS)
    others, rng = on_unit_scale(ratings.rows(), ratings.scale), np.random.default_rng(0)
    right = 0
    for trial in range(trials):
        planted = Rows.from_sizes([ITEMS], np.arange(ITEMS), rng.choice([-0.5, 0.5], ITEMS), ITEMS)
        right += attack(others, planted, trial % 2, rng, noise_cost) == trial % 2
    return binomtest(int(right), trials).proportion_ci(0.99)


def test_the_attack_comes_near_the_bound_and_no_further():
    found = accuracy(TRIALS)
    assert BEST_ACCURACY - 0.12 < found.low < BEST_ACCURACY


def test_the_attack_notices_half_the_noise():
    assert accuracy(TRIALS // 3, noise_cost=4).low > BEST_ACCURACY
