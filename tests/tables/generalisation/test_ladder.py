import io

import numpy as np
import pytest

from tests.support.ladders import (
    JOBS,
    METHODS,
    covers,
    fewest_people,
    ladder_of,
    loss_by_grids,
    random_case,
)
from trustveil.tables.generalisation import (
    Ladder,
    build_ladder,
    partition,
    rung_for,
    split,
    split_candidates,
)

both_methods = pytest.mark.parametrize("method", METHODS)


def check_promises(seed, method):
    table, people, ladder = random_case(seed, method)
    everyone = len(set(people))
    rng = np.random.default_rng(seed)
    ks = [k for k in (1, 2, 4, 10, 11, 50, 100, 150, 500, everyone) if k <= everyone]
    copies = {int(k): ladder.generalised(int(k)).labels() for k in rng.permutation(ks)}
    for k, copy in copies.items():
        smallest = fewest_people([copy], people)
        assert ladder.generalised(k).smallest_class() == smallest >= min(rung_for(k), everyone)
        pooled = [copy, *(other for higher, other in copies.items() if higher > k)]
        assert fewest_people(pooled, people) >= k
        for name in table.column_names:
            pairs = set(zip(copy[name].to_pylist(), table[name].to_pylist(), strict=True))
            assert all(covers(name, label, value) for label, value in pairs)
    losses = [ladder.generalised(k).loss() for k in sorted(ks)]
    assert losses[0] == 0
    assert all(np.diff([*losses, 1]) >= -1e-6)


@pytest.mark.rule("R7")
@both_methods
@pytest.mark.parametrize("seed", range(24))
def test_every_copy_is_true_and_any_pool_is_as_anonymous_as_its_most_trusted(seed, method):
    check_promises(seed, method)


@pytest.mark.parametrize("seed", range(40, 52))
def test_the_path_of_large_tables_keeps_the_same_promises(seed, monkeypatch):
    monkeypatch.setattr(partition, "SEARCH_CELLS", 0)
    monkeypatch.setattr(split, "BLOCK", 64)
    check_promises(seed, "partition")


def test_copies_made_apart_fail_the_pooling_check():
    ages = np.random.default_rng(0).integers(0, 500, (2, 400))
    apart = [ladder_of({"age": column}).generalised(5).labels() for column in ages]
    assert fewest_people(apart, range(400)) < 5


@both_methods
@pytest.mark.parametrize("seed", range(8))
def test_a_ladder_is_the_same_when_built_again_or_read_back(seed, method):
    table, people, ladder = random_case(seed, method)
    np.savez(file := io.BytesIO(), **ladder.to_arrays())
    restored = Ladder.from_arrays(dict(np.load(io.BytesIO(file.getvalue()), allow_pickle=False)))
    numbered = np.unique(people, return_inverse=True)[1]
    rebuilt = build_ladder(table, restored.hierarchies, method, numbered if seed % 2 else None)
    for k in {1, 5, len(table)}:
        assert (
            restored.generalised(k).labels()
            == ladder.generalised(k).labels()
            == rebuilt.generalised(k).labels()
        )
        assert restored.generalised(k).smallest_class() == ladder.generalised(k).smallest_class()
        assert restored.generalised(k).loss() == ladder.generalised(k).loss()


@both_methods
def test_one_person_with_many_rows_is_no_crowd(method):
    columns = {"age": [30] * 20 + [60, 60, 61, 61]}
    people = ["ann"] * 20 + ["bob", "cy", "di", "ed"]
    assert ladder_of(columns, method=method).generalised(2).labels()["age"][0].as_py() == "30"
    by_people = ladder_of(columns, method=method, people=people)
    assert by_people.generalised(2).labels()["age"][0].as_py() != "30"


@both_methods
def test_the_loss_is_that_of_the_labels_as_written(method):
    rng = np.random.default_rng(0)
    grids = {"now": JOBS, "before": JOBS}
    jobs = {name: rng.choice([line[0] for line in JOBS], 300) for name in grids}
    ladder = ladder_of(jobs, grids, method=method)
    for k in (2, 10, 50):
        assert (
            0
            < ladder.generalised(k).loss()
            == pytest.approx(loss_by_grids(ladder.generalised(k).labels().to_pydict(), grids))
        )


def test_a_copy_does_not_carry_hidden_values_in_its_dictionary():
    copy = ladder_of({"city": ["Oslo"] * 9 + ["Hell", "Å"]}).generalised(2).labels()
    assert sorted(copy["city"].chunk(0).dictionary.to_pylist()) == ["*", "Oslo"]


def test_a_rare_value_costs_only_the_rows_that_must_hide_it():
    copy = ladder_of({"city": ["Oslo"] * 500 + ["Hell"]}).generalised(5).labels()
    assert copy["city"].to_pylist().count("*") == 5


def test_fine_cuts_of_a_range_do_not_use_up_the_people_that_a_category_needs(monkeypatch):
    monkeypatch.setattr(partition, "SEARCH_CELLS", 0)
    rng = np.random.default_rng(0)
    columns = {"pay": rng.permutation(4000), "town": rng.integers(0, 100, 4000).astype(str)}
    patient = ladder_of(columns).generalised(5).loss()
    monkeypatch.setattr(split_candidates, "DEFERRAL", 0)
    assert patient < ladder_of(columns).generalised(5).loss() * 0.6


def test_rungs():
    ks = [1, 2, 3, 5, 6, 11, 21, 51, 100, 101, 201, 501, 1001]
    assert list(map(rung_for, ks)) == [1, 2, 5, 5, 10, 20, 50, 100, 100, 200, 500, 1000, 2000]
