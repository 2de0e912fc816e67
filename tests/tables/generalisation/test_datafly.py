import numpy as np
import pytest

from tests.support.ladders import JOBS, ladder_of, random_case

GRIDS = {"job": JOBS}


def datafly(k, **columns):
    return ladder_of(columns, GRIDS, method="datafly").generalised(k).labels().to_pydict()


def jobs(*numbers):
    return [f"job {number}" for number in numbers]


def test_the_column_with_most_values_is_generalised_and_as_a_whole():
    copy = datafly(2, sex=list("ffmmffmm"), job=jobs(0, 0, 1, 2, 3, 4, 4, 5))
    assert copy == {"sex": list("ffmmffmm"), "job": ["trade 0"] * 4 + ["trade 1"] * 4}


def test_up_to_k_rare_rows_are_suppressed_rather_than_generalising_all():
    assert datafly(2, job=jobs(0, 0, 1, 1, 7, 13))["job"] == [*jobs(0, 0, 1, 1), "*", "*"]


def test_a_lone_suppressed_row_is_given_company_from_a_class_that_can_spare_it():
    copy = datafly(2, job=jobs(0, 0, 1, 1, 2, 2, 2, 13), sex=list("ffffffff"))
    assert copy["job"].count("*") == copy["sex"].count("*") >= 2
    assert copy["job"][-1] == "*"
    assert copy["job"].count("job 2") == 3


def test_company_at_a_higher_rung_is_a_whole_class_of_the_rung_below():
    column = jobs(*[0] * 4, *[1] * 4, *[2] * 3, 12, 12)
    assert datafly(2, job=column)["job"] == column
    assert datafly(5, job=column)["job"] == ["trade 0"] * 8 + ["*"] * 5


@pytest.mark.parametrize("seed", range(20))
def test_a_hidden_cell_stays_hidden_at_every_higher_k(seed):
    _, _, ladder = random_case(seed, "datafly")
    copies = [
        ladder.generalised(k).labels()
        for k in (1, 2, 5, 10, 20, 50, 200)
        if k <= ladder.profiles.headcount()
    ]
    hidden = np.array([[c.to_pylist() for c in copy.columns] for copy in copies], object) == "*"
    assert (hidden[:-1] <= hidden[1:]).all()
