from fractions import Fraction

import numpy as np
import opendp.prelude as dp
import pytest
from scipy import stats

from trustveil.privacy import discrete_gaussian as sampler
from trustveil.privacy.discrete_gaussian import discrete_gaussian
from trustveil.privacy.masking import LEAST_MU_SQUARED, share_variance
from trustveil.privacy.randomness import keyed_generator
from trustveil.recommend.model import ModelSettings

pytestmark = pytest.mark.rule("R5")

SMALLEST = share_variance(ModelSettings(epsilon=1000, delta=0.01).training_mu_squared, 1000)
LARGEST = share_variance(LEAST_MU_SQUARED, 3)
CHANCE = 1e-7


def draws(variance, size):
    return discrete_gaussian(variance, size, keyed_generator(b"a seed for tests"))


def opendp_draws(deviation, size):
    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T="i64")
    return np.array(dp.m.make_gaussian(*space, scale=deviation)([0] * size))


def are_alike(*samples):
    """Whether samples of a few distinct values come from one distribution."""
    counts = [np.bincount(sample, minlength=max(map(max, samples)) + 1) for sample in samples]
    return stats.chi2_contingency(counts).pvalue > CHANCE


@pytest.mark.parametrize("variance", [9, SMALLEST, LARGEST], ids=["tiny", "smallest", "largest"])
def test_it_matches_opendp_at_the_true_scale_and_not_30_percent_off(variance):
    deviation = variance**0.5
    reference, edges = opendp_draws(deviation, 4000), deviation * np.linspace(-2, 2, 9)

    def matches(off):
        ours = draws(variance * off**2, 50_000)
        return are_alike(np.digitize(ours, edges), np.digitize(reference, edges))

    assert [matches(off) for off in (0.7, 1, 1.3)] == [False, True, False]
    assert are_alike(draws(variance, 50_000) % 8, reference % 8)


def low_bits_are_uniform(values, bits):
    nibbles = [(values >> shift) & 15 for shift in range(bits - 3)]
    return all(stats.chisquare(np.bincount(each)).pvalue > CHANCE for each in nibbles)


@pytest.mark.parametrize("variance", [SMALLEST, LARGEST, 2**94], ids=str)
def test_every_bit_below_the_deviation_is_uniform(variance):
    assert low_bits_are_uniform(draws(variance, 400_000), int(np.log2(variance**0.5)))


def test_the_check_of_low_bits_notices_rounded_floats():
    rounded = np.rint(np.random.default_rng(0).normal(0, 2.0**47, 400_000)).astype(np.int64)
    assert not low_bits_are_uniform(rounded, 4)


@pytest.mark.parametrize("variance", [Fraction(1, 4), 1, 30.5, 70**2])
def test_each_value_has_its_exact_probability(variance):
    edge = int(4 * variance**0.5)
    values = np.arange(-10 * edge, 10 * edge + 1)
    mass = np.bincount(values.clip(-edge, edge) + edge, np.exp(-(values**2) / float(2 * variance)))
    seen = np.bincount(draws(variance, 1_000_000).clip(-edge, edge) + edge)
    assert stats.chisquare(seen, mass / mass.sum() * seen.sum()).pvalue > CHANCE


@pytest.mark.parametrize("variance", [0.01, 1, 32**2, 64**2 - 1, 2**60 - 1, 2**100])
def test_the_staircase_lies_above_the_curve_all_the_way_out(variance):
    stairs = sampler._Staircase.above(Fraction(variance))
    heights = np.r_[np.log(stairs.heights[:-1]), -np.log(2) * np.arange(1, 5000)]
    starts = np.arange(len(heights)) * 2.0**stairs.width_bits
    assert np.all(np.log(stairs.peak) - starts**2 / (2.0 * variance) <= heights)
    assert len(stairs.step_of_ticket) == 2**16


def test_exact_arithmetic_decides_as_the_floats_do(monkeypatch):
    quick = draws(LARGEST, 1500)
    monkeypatch.setattr(sampler, "_CLOSE_CALL", np.inf)
    assert np.array_equal(draws(LARGEST, 1500), quick)


def test_a_close_call_is_settled_by_further_bits():
    whole, fraction = divmod(2**32 * np.exp(-1), 1)
    rng = np.random.default_rng(0)
    below = sum(sampler._is_below(int(whole), Fraction(1), Fraction(1), rng) for _ in range(1000))
    assert stats.binomtest(below, 1000, fraction).pvalue > 1e-3
