import numpy as np
import pytest

from tests.support.coverage import LEVELS, released
from tests.support.synthetic import PATIENT_COLUMNS, patients, policy_of


@pytest.fixture(scope="session")
def releases():
    """For a level of real rows and a synthetic one, the copy and its manifest."""
    policy = policy_of(PATIENT_COLUMNS, levels=LEVELS)
    made = released(patients(4000), policy, np.random.default_rng(0), ["partner", "public"])
    return {name: (copy, manifest) for name, copy, manifest in made}
