import io

import numpy as np
import pyarrow as pa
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
from trustveil.errors import InvalidInput
from trustveil.tables.generalisation import Ladder, partition, rung_for, split
from trustveil.tables.generalisation import split_candidates as offers

both_methods = pytest.mark.parametrize("method", METHODS)


def check_promises(seed, method):
    table, people, ladder = random_case(seed, method)
    assert ladder.people == len(set(people))
    rng = np.random.default_rng(seed)
    ks = [k for k in (1, 2, 4, 10, 11, 50, 100, 150, 500, ladder.people) if k <= ladder.people]
    copies = {int(k): ladder.labels(int(k)) for k in rng.permutation(ks)}
    for k, copy in copies.items():
        smallest = fewest_people([copy], people)
        assert ladder.smallest_class(k) == smallest >= min(rung_for(k), ladder.people)
        pooled = [copy, *(other for higher, other in copies.items() if higher > k)]
        assert fewest_people(pooled, people) >= k
        for name in table.column_names:
            pairs = set(zip(copy[name].to_pylist(), table[name].to_pylist(), strict=True))
            assert all(covers(name, label, value) for label, value in pairs)
    losses = [ladder.loss(k) for k in sorted(ks)]
    assert losses[0] == 0
    assert all(np.diff([*losses, 1]) >= -1e-6)


@both_methods
@pytest.mark.parametrize("seed", range(40))
def test_every_copy_is_true_and_any_pool_is_as_anonymous_as_its_most_trusted(seed, method):
    check_promises(seed, method)


@pytest.mark.parametrize("seed", range(40, 60))
def test_the_path_of_large_tables_keeps_the_same_promises(seed, monkeypatch):
    monkeypatch.setattr(partition, "SEARCH_CELLS", 0)
    monkeypatch.setattr(split, "BLOCK", 64)
    check_promises(seed, "partition")


def test_copies_made_apart_fail_the_pooling_check():
    ages = np.random.default_rng(0).integers(0, 500, (2, 400))
    apart = [ladder_of({"age": column}).labels(5) for column in ages]
    assert fewest_people(apart, range(400)) < 5


@both_methods
@pytest.mark.parametrize("seed", range(8))
def test_a_ladder_is_the_same_when_built_again_or_read_back(seed, method):
    table, people, ladder = random_case(seed, method)
    np.savez(file := io.BytesIO(), **ladder.to_arrays())
    restored = Ladder.from_arrays(dict(np.load(io.BytesIO(file.getvalue()), allow_pickle=False)))
    rebuilt = restored.for_batch(table, pa.chunked_array([people]) if seed % 2 else None)
    for k in {1, min(5, ladder.people), ladder.people}:
        assert restored.labels(k) == ladder.labels(k) == rebuilt.labels(k)
        assert restored.smallest_class(k) == ladder.smallest_class(k)
        assert restored.loss(k) == ladder.loss(k)


@both_methods
def test_one_person_with_many_rows_is_no_crowd(method):
    columns = {"age": [30] * 20 + [60, 60, 61, 61]}
    people = pa.chunked_array([["ann"] * 20 + ["bob", "cy", "di", "ed"]])
    assert ladder_of(columns, method=method).labels(2)["age"][0].as_py() == "30"
    by_people = ladder_of(columns, method=method, people=people)
    assert by_people.people == 5
    assert by_people.labels(2)["age"][0].as_py() != "30"


@both_methods
@pytest.mark.parametrize("k", [0, 8])
def test_an_impossible_k_is_refused(method, k):
    ladder = ladder_of({"age": range(7)}, method=method)
    with pytest.raises(InvalidInput, match=f"k = {k} is impossible: 7 people .* 'age'"):
        ladder.labels(k)


@both_methods
def test_the_loss_is_that_of_the_labels_as_written(method):
    rng = np.random.default_rng(0)
    grids = {"now": JOBS, "before": JOBS}
    jobs = {name: rng.choice([line[0] for line in JOBS], 300) for name in grids}
    ladder = ladder_of(jobs, grids, method=method)
    for k in (2, 10, 50):
        assert (
            0 < ladder.loss(k) == pytest.approx(loss_by_grids(ladder.labels(k).to_pydict(), grids))
        )


def test_a_copy_does_not_carry_hidden_values_in_its_dictionary():
    copy = ladder_of({"city": ["Oslo"] * 9 + ["Hell", "Å"]}).labels(2)
    assert sorted(copy["city"].chunk(0).dictionary.to_pylist()) == ["*", "Oslo"]


def test_a_rare_value_costs_only_the_rows_that_must_hide_it():
    copy = ladder_of({"city": ["Oslo"] * 500 + ["Hell"]}).labels(5)
    assert copy["city"].to_pylist().count("*") == 5


def test_fine_cuts_of_a_range_do_not_use_up_the_people_that_a_category_needs(monkeypatch):
    monkeypatch.setattr(partition, "SEARCH_CELLS", 0)
    rng = np.random.default_rng(0)
    columns = {"pay": rng.permutation(4000), "town": rng.integers(0, 100, 4000).astype(str)}
    patient = ladder_of(columns).loss(5)
    monkeypatch.setattr(offers, "PATIENCE", 0)
    assert patient < ladder_of(columns).loss(5) / 2


def test_rungs():
    ks = [1, 2, 3, 5, 6, 11, 21, 51, 100, 101, 201, 501, 1001]
    assert list(map(rung_for, ks)) == [1, 2, 5, 5, 10, 20, 50, 100, 100, 200, 500, 1000, 2000]
