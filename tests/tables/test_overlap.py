import numpy as np
import pyarrow as pa
import pytest

from tests.support.tables import ROLES, people
from trustveil.tables.cells import eligible_rows
from trustveil.tables.hashing import HashedRows
from trustveil.tables.overlap import TableFingerprints, Upload, merge_runs, without_rows
from trustveil.tables.policy import Policy

pytestmark = pytest.mark.rule("R9")
OLD = people(0)


def hashed(table, secret=b"k" * 16, **policy):
    roles = {name: ROLES.get(name, "keep") for name in table.column_names}
    roles |= dict.fromkeys({"patient", "site"} & roles.keys(), "identifier")
    parsed = Policy.parse({"columns": roles, **policy}, "policy")
    return HashedRows(eligible_rows(table, parsed, True), parsed, secret)


def prints(table, **policy):
    return Upload(hashed(table, **policy)).fingerprints


def compare(new, old=OLD, same_table=False, **policy):
    earlier = TableFingerprints([prints(old, **policy)])
    if same_table:
        return Upload(hashed(new, **policy), earlier).overlap_with_own_table()
    return Upload(hashed(new, **policy)).overlap_with(earlier)


def numbered(table):
    return table.set_column(0, "name", pa.array(range(1, len(table) + 1))).drop_columns("row")


def renamed(table):
    return table.set_column(0, "name", pa.array([f"other-{row}" for row in range(len(table))]))


def test_other_people_pass():
    assert compare(people(1)) is None
    assert compare(people(1), same_table=True) is None


def test_one_shared_identifier_is_enough_under_any_column_name():
    new = pa.concat_tables([people(1), OLD[:1]]).rename_columns({"name": "patient"})
    assert "1 of the identifiers in 'patient'" in compare(new.select(["patient", "income"]))


def test_other_facts_about_the_same_people_pass():
    rng = np.random.default_rng(0)
    rows = rng.integers(400, size=1000)
    visits = pa.table({"name": OLD["name"].take(rows), "pulse": rng.integers(50, 90, 1000)})
    assert compare(visits, person="name") is None
    assert compare(visits[:5], person="name") is None
    with_ages = visits.append_column("years", OLD["age"].take(rows))
    assert "with cells of 'years'" in compare(with_ages, person="name")


@pytest.mark.parametrize("same_table", [False, True])
def test_tables_that_are_both_numbered_from_one_pass_unless_their_cells_agree(same_table):
    for seed in range(1, 6):
        assert compare(numbered(people(seed)), numbered(OLD), same_table) is None
        assert compare(numbered(people(seed, 8)), numbered(OLD), same_table) is None
    next_month = numbered(OLD).set_column(3, "income", people(1)["income"])
    assert "with cells of 'age'" in compare(next_month, numbered(OLD), same_table)


def test_a_number_that_two_tables_happen_to_share_passes_but_not_a_shared_row():
    old, new = (
        people(seed, 2000).set_column(0, "name", [np.arange(2000) * step + 50_000])
        for seed, step in ((0, 1), (1, 401))
    )
    assert compare(new, old) is None
    assert "1 of the identifiers" in compare(pa.concat_tables([old[7:8], new]), old)


def test_merged_runs_notice_what_each_did():
    old = [people(seed).drop_columns("name") for seed in range(4)]
    earlier = TableFingerprints([merge_runs([prints(table) for table in old])])
    new = people(9, 2000).drop_columns("name")
    assert Upload(hashed(new), earlier).overlap_with_own_table() is None
    mixed = pa.concat_tables([new, old[2]])
    assert "17% of" in Upload(hashed(mixed), earlier).overlap_with_own_table()


def test_erased_rows_leave_their_identifier_and_nothing_of_their_cells():
    gone, before = hashed(OLD[:1]), prints(OLD)
    after = without_rows(before, gone.identifiers["name"], gone.content, gone.complete)
    for kind, hashes in prints(OLD[:1]).items():
        if kind in ("rows", "released", "cells"):
            assert np.isin(hashes, before[kind]).all() and not np.isin(hashes, after[kind]).any()
    assert "1 of the identifiers" in Upload(gone).overlap_with(TableFingerprints([after]))


def test_identifiers_are_text():
    old, new = (pa.table({"name": ids, "age": [1, 2]}) for ids in ([7, 8], ["007", "8"]))
    assert compare(new, old).startswith("1 of")


def test_a_column_that_is_only_dropped_identifies_nobody():
    old, new = (people(seed).append_column("site", pa.array(["A", "B"] * 200)) for seed in (0, 1))
    assert compare(new, old) is None
    assert compare(new.drop_columns("name"), old.drop_columns("name")) is None
    monday = Upload(hashed(new[:2]), TableFingerprints([prints(old)]))
    earlier = TableFingerprints([prints(old), monday.fingerprints])
    assert Upload(hashed(new[2:4]), earlier).overlap_with_own_table() is None
    assert "identifiers" in Upload(monday.rows, earlier).overlap_with_own_table()


@pytest.mark.parametrize(
    "new",
    [
        OLD.take(np.arange(400)[::-1]).select(OLD.column_names[::-1]),
        OLD[:50],
        pa.concat_tables([OLD[:380], people(1, 20)]),
        pa.concat_tables([OLD, people(1, 2000)]),
        OLD.cast(pa.schema([(name, pa.string()) for name in OLD.column_names])),
    ],
    ids=["reordered", "part", "mostly", "grown", "as text"],
)
def test_the_same_rows_are_noticed_without_identifiers(new):
    assert "nearly all" in compare(new.drop_columns("name"), OLD.drop_columns("name"))


def test_new_identifiers_do_not_disguise_old_rows():
    assert "nearly all" in compare(renamed(OLD))


def test_more_rows_about_the_same_people_may_be_appended_but_not_the_same_rows():
    visits = people(1).set_column(0, "name", OLD["name"])
    assert compare(visits, same_table=True, person="name") is None
    assert "cells of 'row'" in compare(visits, same_table=False, person="name")
    assert "nearly all" in compare(OLD[:30], same_table=True, person="name")


def test_an_export_of_an_overlapping_period_is_not_appended():
    visits = people(1).set_column(0, "name", OLD["name"])
    export = pa.concat_tables([OLD[:100], visits[:300]])
    assert compare(export, same_table=True, person="name").startswith("25% of these rows")


@pytest.mark.parametrize("visits", [1, 3, 10])
def test_people_who_often_give_the_same_answer_may_be_appended(visits):
    names = [f"person-{row % (2000 // visits)}" for row in range(2000)]
    old, new = (
        people(s, 2000).select(["diagnosis"]).append_column("name", [names]) for s in (0, 1)
    )
    assert compare(new, old, same_table=True, person="name") is None


def test_strangers_who_look_alike_may_be_appended():
    old, new = (people(seed).select(["city", "diagnosis"]) for seed in (0, 1))
    assert compare(new, old, same_table=True) is None
    assert "these very rows" in compare(old, old, same_table=True)


def test_fingerprints_depend_on_the_key():
    one, other = prints(OLD), prints(OLD, secret=b"x" * 16)
    assert not any(np.isin(one[kind], other[kind]).any() for kind in one)
