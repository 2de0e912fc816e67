import pytest
from dp_accounting import GaussianDpEvent, pld

from trustveil.privacy.accounting import epsilon_of, mu_squared_of

pytestmark = pytest.mark.rule("R5", "R6")


def oracle(rounds, delta):
    accountant = pld.PLDAccountant(value_discretization_interval=2e-3)
    for mu_squared in rounds:
        accountant.compose(GaussianDpEvent(mu_squared**-0.5))
    return accountant.get_epsilon(delta)


@pytest.mark.parametrize(("epsilon", "delta"), [(0.5, 1e-5), (2, 1e-9), (8, 1e-5)])
def test_a_budget_split_among_rounds_has_the_epsilon_that_dp_accounting_finds(epsilon, delta):
    mu_squared = mu_squared_of(epsilon, delta)
    assert oracle([0.1 * mu_squared, 0.3 * mu_squared, 0.6 * mu_squared], delta) == pytest.approx(
        epsilon, abs=2e-3
    )


def test_three_trainings_at_8_stay_under_16():
    mu_squared = mu_squared_of(8, 1e-5)
    assert epsilon_of(3 * mu_squared, 1e-5) == pytest.approx(
        oracle([mu_squared] * 3, 1e-5), abs=2e-3
    )
    assert 15.8 < epsilon_of(3 * mu_squared, 1e-5) < 16


@pytest.mark.parametrize("epsilon", [0.01, 1, 8, 1000])
@pytest.mark.parametrize("delta", [1e-15, 1e-5, 0.01])
def test_the_conversions_agree_over_the_whole_range_of_the_settings(epsilon, delta):
    assert epsilon_of(mu_squared_of(epsilon, delta), delta) == pytest.approx(epsilon, rel=1e-6)
