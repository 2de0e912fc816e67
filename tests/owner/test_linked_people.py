"""R20 where people have several rows, which a recipient can link by the values that repeat."""

import numpy as np
import pyarrow as pa
import pytest

from tests.owner.clinic import Clinic, suspects
from tests.owner.extracts import LEVELS, without

pytestmark = pytest.mark.rule("R20")


@pytest.mark.parametrize("how", ["erase", "refresh"])
def test_whoever_leaves_is_one_of_k_people_now_and_in_later_months(owner, how):
    clinic = Clinic(owner, months=4)
    before, person = {level: clinic.copy(level) for level in LEVELS}, clinic.regular()
    if how == "erase":
        report = owner.erase(f"id-{person}")
    else:
        report = owner.refresh(without(clinic.extract(), [person]))
    assert [cost.rows_after for cost in report.levels] == [len(clinic.copy(n)) for n in LEVELS]
    clinic.people, clinic.share = without(clinic.people, [person]), 1
    clinic.append()
    found = {level: suspects(before[level], clinic.copy(level)) for level in LEVELS}
    for level, people in found.items():
        assert person in people and len(people) >= LEVELS[level]["k"]
        assert len(clinic.copy(level)) > len(before[level])
    assert found["trusted"] <= found["partner"]


def test_what_leaves_depends_on_the_anonymity_set_and_not_on_which_of_them_left(owner):
    clinic = Clinic(owner, months=3)
    before, person = clinic.copy("trusted"), clinic.regular()
    owner.erase(f"id-{person}")
    after = clinic.copy("trusted")
    gone = {label for visit, label in before.items() if visit not in after}
    assert gone == {label for (who, _), label in before.items() if who in suspects(before, after)}


def test_a_level_granted_later_hides_them_among_its_own_k(owner):
    clinic = Clinic(owner, months=3)
    before, person = clinic.copy("trusted"), clinic.regular()
    owner.erase(f"id-{person}")
    owner.grant("later", k=10, noise=0.5, replace=0.3)
    hidden = suspects(before, clinic.copy("later"))
    assert person in hidden and len(hidden) >= 10


def test_a_dry_run_gives_the_cost_that_is_then_paid(owner):
    clinic = Clinic(owner, months=3)
    clinic.copy("trusted")
    planned = owner.erase(f"id-{clinic.regular()}", dry_run=True)
    assert "later rows will stay out" in str(planned.notes)
    assert owner.erase(f"id-{clinic.regular()}").levels == planned.levels


def test_a_refresh_counts_the_new_rows_that_stay_out(owner):
    clinic = Clinic(owner, months=2, share=1)
    clinic.copy("trusted")
    owner.erase("id-7")
    clinic.month()
    report = owner.refresh(clinic.extract(), allow_overlap=True)
    assert [cost.rows_after for cost in report.levels] == [len(clinic.copy(n)) for n in LEVELS]
    assert all(cost.bystanders for cost in report.levels)


def test_one_visit_that_is_struck_out_costs_only_its_class(owner):
    clinic = Clinic(owner, months=3)
    before, extract = clinic.copy("trusted"), clinic.extract()
    visit = f"1-{clinic.regular()}"
    owner.refresh(extract.filter(np.array(extract["visit"]) != visit))
    gone = before.keys() - clinic.copy("trusted").keys()
    assert {before[each] for each in gone} == {before[clinic.regular(), 1]}


def test_a_month_that_is_dropped_whole_costs_no_other_row(owner):
    clinic = Clinic(owner, months=3)
    clinic.copy("trusted")
    report = owner.refresh(pa.concat_tables(clinic.months[1:]))
    assert [cost.bystanders for cost in report.levels] == [0, 0]


def test_in_large_classes_the_same_people_leave_each_month(owner):
    clinic = Clinic(owner, months=4, share=1, ages=1, cities=("Oslo",))
    before = clinic.copy("trusted")
    owner.erase("id-7")
    gone = before.keys() - clinic.copy("trusted").keys()
    monthly = sorted(({who for who, when in gone if when == month} for month in range(4)), key=len)
    assert len(monthly[0]) >= 5 and monthly[-1] == set().union(*monthly) and len(gone) < 400
