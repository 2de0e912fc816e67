"""Seeded properties of whole releases: random tables, and random levels made in random order."""

import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from tests.support.ladders import fewest_people
from tests.support.tables import (
    LEVELS,
    QUASI,
    ROLES,
    appended,
    matrix,
    people,
    release_of,
    smallest_class,
)
from trustveil.tables.findings import batch_notes
from trustveil.tables.levels import Level
from trustveil.tables.mechanisms import MECHANISMS, Mechanism
from trustveil.tables.policy import ColumnRole
from trustveil.wire import table_streams

SEEDS = range(8)


def scenario(seed):
    """A release, and five ordered levels that have been drawn in a random order."""
    rng = np.random.default_rng(seed)
    table = people(seed, int(rng.integers(150, 900)))
    scale, method = ("rank", "linear")[seed % 2], ("partition", "datafly")[seed // 2 % 2]
    release = release_of(table, seed=seed, scale=scale, method=method)
    settings = rng.uniform(0.05, 4, 5), rng.integers(2, 140, 5), rng.uniform(0.05, 0.95, 5)
    ordered = zip(*(np.sort(values).tolist() for values in settings), strict=True)
    levels = [Level(noise=noise, k=k, replace=rate) for noise, k, rate in ordered]
    copies = {at: release.copy(levels[at], rng) for at in rng.permutation(5)}
    return table, release, levels, [copies[at] for at in range(5)], rng


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.rule("R7")
def test_copies_joined_row_by_row_are_k_anonymous_at_their_best_level(seed):
    _, _, levels, copies, _ = scenario(seed)
    for at, level in enumerate(levels):
        assert smallest_class(copies[at:]) >= level.k


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.rule("R8")
@pytest.mark.rule("R9")
def test_a_copy_never_changes_whatever_is_drawn_or_appended_later(seed):
    _, release, levels, copies, rng = scenario(seed)
    release.copy(Level(noise=0.01, k=2, replace=0.01), rng)
    grown = appended(release, people(seed + 100, 60), rng)
    for level, copy in zip(levels, copies, strict=True):
        assert release.copy(level, rng).equals(copy)
        longer = grown.copy(level, rng)
        assert longer[: len(copy)].equals(copy)
        assert len(longer) == len(copy) + (60 if level.k <= 60 else 0)
        assert level.k > 60 or smallest_class([longer[len(copy) :]]) >= level.k


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.rule("R10")
def test_only_what_the_policy_names_leaves(seed):
    table, _, _, copies, _ = scenario(seed)
    for copy in copies:
        assert copy.column_names == [name for name in ROLES if name != "name"]
        sent = b"".join(table_streams.encode(copy.to_batches()))
        assert b"person-" not in sent
        order = copy["row"].to_numpy()
        assert sorted(order) == list(range(len(table)))
        assert abs(stats.spearmanr(order, np.arange(len(order))).statistic) < 0.25
        assert (matrix(copy, ["income"]) == matrix(table, ["income"])[order]).mean() < 0.01
        for name in QUASI:
            labels = copy[name].chunk(0).dictionary.to_pylist()
            assert labels == sorted(set(copy[name].drop_null().to_pylist()))


def test_metadata_and_unused_dictionary_entries_stay_home():
    kept = pa.DictionaryArray.from_arrays([0, 0, 0], ["shown", "secret"])
    table = pa.table({"kept": kept, "coded": kept}, metadata={"pandas": "secret"})
    release = release_of(table, {"kept": "keep", "coded": "category"})
    copy = release.copy(Level(replace=1), np.random.default_rng(0))
    assert b"secret" not in b"".join(table_streams.encode(copy.to_batches()))


def test_k_counts_people():
    table = people(0).set_column(0, "name", pa.array([f"p{row // 8}" for row in range(400)]))
    copy = release_of(table, person="name").copy(Level(k=5), np.random.default_rng(0))
    assert 5 <= fewest_people([copy.select(QUASI)], copy["row"].to_numpy() // 8) < 50


def test_a_small_batch_is_reported_as_left_out():
    release = appended(release_of(people(0)), people(1, 7), np.random.default_rng(0))
    notes = batch_notes(release, {"near": Level(k=5), "far": Level(k=10)})
    assert "hide each other at 'far', and" in notes[0]


def test_a_long_copy_comes_in_pieces_that_agree_on_their_schema():
    release = release_of(people(0, 200_000).drop_columns("name"), dict(list(ROLES.items())[1:]))
    level = Level(noise=1, k=100, replace=0.5)
    copy = release.copy(level, np.random.default_rng(0))
    assert len(copy.to_batches()) > 1
    assert table_streams.stream(table_streams.encode(release.pieces(level))).read_all().equals(copy)


@pytest.mark.parametrize("flags", [[True, False], ["true", "false"]])
def test_appended_flags_may_be_spelled_in_another_case(flags):
    release = release_of({"smoker": flags * 5}, "category")
    grown = appended(release, pa.table({"smoker": ["FALSE"] * 3}), np.random.default_rng(0))
    assert grown.truth()["smoker"][10:].to_pylist() == [flags[1]] * 3


@pytest.mark.rule("R10")
def test_a_column_is_kept_to_the_levels_named_and_those_more_trusted(rng):
    roles = ROLES | {"name": {"role": "pseudonym", "levels": ["trusted"]}}
    roles |= {"city": {"role": "quasi", "levels": ["partner"]}}
    release = release_of(people(0), roles, levels=LEVELS)
    for noise, k, lacking in ((0.1, 2, []), (0.4, 7, ["name"]), (0.6, 10, ["name", "city"])):
        copy = release.copy(Level(noise=noise, k=k, replace=noise / 2), rng)
        assert copy.column_names == [name for name in ROLES if name not in lacking]


@pytest.mark.rule("R20")
@pytest.mark.parametrize("seed", range(4))
def test_blanking_leaves_nothing_of_a_row_and_changes_no_other_class(seed):
    _, release, levels, copies, rng = scenario(seed)
    batch = release.batches[0]
    erased = rng.random(len(batch)) < 0.01
    later = replace(release, batches=(release.blanked(batch, erased),))
    for level, copy in zip(levels, copies, strict=True):
        classes = release.classes(batch, level)
        others = pa.array(~np.isin(classes, classes[erased]))
        assert later.copy(level, rng).filter(others).to_pydict() == copy.filter(others).to_pydict()
    incomes = release.truth()["income"].to_numpy()[erased]
    assert not np.isin(incomes, later.truth()["income"]).any()
    noises = (each.batches[0].draws["noise", levels[0].noise] for each in (release, later))
    assert not (next(noises)[erased] == next(noises)[erased]).any()


@pytest.mark.rule("R20")
@pytest.mark.parametrize("everyone", [False, True])
def test_a_value_that_only_erased_rows_had_is_in_no_stored_byte(everyone, rng):
    table = people(0).to_pydict()
    table["city"][0], table["diagnosis"][0] = "Hell", "bitten by a swan"
    release = release_of(table)
    batch = release.batches[0]
    blanked = release.blanked(batch, (np.array(batch.truth["row"]) == 0) | everyone)
    for each, is_there in ((batch, True), (blanked, False)):
        stored = pickle.dumps(each.parts)
        assert (b"Hell" in stored) == (b"swan" in stored) == is_there
    later = appended(replace(release, batches=(blanked,)), people(1), rng)
    incomes = later.copy(Level(noise=1, k=5, replace=0.1, l=2), rng)["income"][400:].to_numpy()
    assert np.median(incomes) == pytest.approx(np.exp(10), rel=0.2)


def test_a_role_s_mechanism_is_all_that_a_release_needs_to_know_of_it(monkeypatch, rng):
    class Shifted(Mechanism):
        ROW_AXES = {"shift": 0}  # noqa: RUF012

        def draws(self, batch, level):
            return {("shift", 1): lambda rng: rng.integers(1, 9, len(batch))}

        def reader(self, batch, level):
            shifted = pa.array(batch.truth["row"].to_numpy() + batch.draws["shift", 1])
            return lambda rows: {"row": shifted[rows]}

    monkeypatch.setitem(MECHANISMS, ColumnRole.KEEP, Shifted)
    release = appended(release_of(people(0)), people(1), rng)
    copy = release.copy(Level(), rng)
    assert (matrix(copy, ["row"]) > matrix(release.truth(), ["row"])).all()
    assert release.copy(Level(), rng).equals(copy)
