"""The trust paper's formulas, against worked examples and plain loops."""

import numpy as np
import pytest

from tests.support.row_engines import (
    dicts,
    listed,
    naive_best,
    naive_referral,
    naive_trust,
    random_rows,
    rows_of,
)
from trustveil.arrays.rows import Scale
from trustveil.errors import LimitExceeded
from trustveil.lab.runs import trust as lab
from trustveil.lab.runs.network import SimulatedNetwork
from trustveil.recommend.answers import Profiles
from trustveil.recommend.rows import handshake, propagation
from trustveil.recommend.rows.evidence import DisguisedMatrix
from trustveil.recommend.rows.finishing import RatingPrior, denormalised
from trustveil.recommend.rows.handshake import RowSummary, compare_at_home
from trustveil.recommend.rows.shortlist import Shortlist
from trustveil.recommend.rows.similarity import RowIndex
from trustveil.recommend.rows.trust import TrustSettings, maxima, referrals, trust
from trustveil.recommend.rows.trust_lists import HandshakeResult

PLAIN = TrustSettings(trustees=4, like_minded=5, refined=False)


def trusts(first, second):
    return trust(RowIndex(second).absolute_differences(first), maxima(first), maxima(second))


def shortlist(lists):
    found = Shortlist.empty(len(lists), max(map(len, lists)))
    for row, entries in enumerate(lists):
        found.users[row, : len(entries)] = list(entries)
        found.weights[row, : len(entries)] = list(entries.values())
    return found


def test_eq_3_worked_example():
    a = rows_of([{0: 1.0, 1: -0.5, 2: 0.0, 3: 2.0}], 6)
    others = [{0: 0.5, 1: 1.0, 2: 0.0, 4: -4.0}, {5: 1.0}, {3: -2.0}, {0: 1.0, 3: 2.0}]
    # The first: (0.5 + 1.5 + 0) / (4 * 3) = 1/6. Then no common item, clipped, and identical.
    assert trusts(a, rows_of(others, 6))[0] == pytest.approx([5 / 6, 0, 0, 1])


def test_eq_3_takes_a_stored_zero_as_a_common_item():
    zeros = rows_of([{0: 0.0, 1: 0.0}], 2)
    assert trusts(zeros, zeros)[0, 0] == 1


@pytest.mark.parametrize("seed", range(3))
def test_halves_add_up_to_the_loop_over_whole_rows(seed, monkeypatch):
    monkeypatch.setattr(handshake, "_TILE_ROWS", 7)
    monkeypatch.setattr(handshake, "_TILE_COLUMNS", 6)
    rng = np.random.default_rng(seed)
    a, b = random_rows(rng, 20), random_rows(rng, 15)
    redo = rng.random(20) < 0.5, rng.random(15) < 0.5
    sides = [
        handshake.tiles(*(handshake.half(r, first) for r in (a, b)), *redo) for first in (1, 0)
    ]
    found, times = np.zeros((2, 20, 15))
    for one, other in zip(*sides, strict=True):
        whole, cells = one.sub_result + other.sub_result, np.ix_(one.first, one.second)
        found[cells] = trust(whole, maxima(a)[one.first], maxima(b)[one.second])
        times[cells] += 1
        mirrored = trust(whole.transposed(), maxima(b)[one.second], maxima(a)[one.first])
        assert np.array_equal(mirrored.T, found[cells])
    assert np.array_equal(times, redo[0][:, None] | redo[1])
    expected = np.array([[naive_trust(x, y) for y in dicts(b)] for x in dicts(a)])
    assert found == pytest.approx(expected * times, abs=1e-5)


def test_eq_4_and_5_worked_example():
    trustees = DisguisedMatrix(rows_of([{0: 1.0, 1: 2.0}, {0: -0.5}, {0: 9.0}], 3))
    opinions = referrals(trustees.opinions(rows_of([{0: 0.8, 1: 0.4}], 3))[:, 0])
    assert opinions.scores == pytest.approx([(0.8 - 0.2) / 1.2, 2, 0])
    assert opinions.support.tolist() == [2, 1, 0]
    ratings = rows_of([{0: 1, 1: 5}], 3)  # Mean 3, deviation 2.
    predicted = denormalised(opinions.scores, np.zeros(3, int), ratings, RatingPrior(0, 0))
    assert predicted == pytest.approx([4, 7, 3])


def test_t_index_worked_example():
    # User 0's trusters give 9, 5, 3 and 1 at t = 10: three of them give at least three.
    lists = shortlist([{1: 0.25}, {0: 0.9}, {0: 0.5, 1: 0.15}, {0: 0.35}, {0: 0.1, 3: 0.05}])
    assert propagation.t_index(lists, 10).tolist() == [3, 1, 0, 0, 0]
    assert propagation.t_index(lists, 100).tolist() == [4, 2, 0, 1, 0]
    assert not propagation.t_index(lists, 0).any()


def test_propagation_worked_example():
    lists = shortlist([{1: 0.9, 2: 0.5}, {2: 0.8}, {3: 0.5}, {4: 0.5, 0: 1.0}, {}])
    asker, row = np.array([0]), rows_of([{}], 1)
    reached = [dicts(propagation.widened(lists, asker, row, hops, None))[0] for hops in (1, 2, 3)]
    assert reached[0] == pytest.approx({1: 0.9, 2: 0.5})
    assert reached[1] == pytest.approx({1: 0.9, 2: 0.72, 3: 0.25})
    assert reached[2] == pytest.approx({1: 0.9, 2: 0.72, 3: 0.36, 4: 0.125})


def naive_consulted(lists, cells, user, settings):
    reached = {user: 1.0}
    for _ in range(settings.hops):
        for middle, so_far in list(reached.items()):
            for end, weight in lists[middle].items():
                reached[end] = max(reached.get(end, 0), so_far * weight)
    given = [[each[b] for each in lists if b in each] for b in range(len(lists))]
    indices = [
        max(n for n in range(len(got) + 1) if sum(w * settings.t >= n for w in got) >= n)
        for got in given
    ]
    for item in cells[user]:
        raters = [b for b, row in enumerate(cells) if item in row and indices[b]]
        raters.sort(key=lambda b: (-indices[b], -sum(given[b])))
        for b in raters[: settings.top_trustees]:
            reached.setdefault(b, indices[b] / settings.t)
    del reached[user]
    return reached


@pytest.mark.parametrize(("hops", "t"), [(1, 0), (2, 0), (1, 5), (3, 100)])
def test_the_whole_engine_agrees_with_plain_loops(hops, t):
    rng = np.random.default_rng(hops + t)
    rows = random_rows(rng, 40)
    ratings = rows.with_values(rng.integers(1, 6, len(rows.items)))
    settings = TrustSettings(trustees=3, hops=hops, t=t, top_trustees=2, refined=False)
    network = SimulatedNetwork(ratings, Scale(1, 5), rows, np.zeros(40, int))
    engine = lab.recommender(network, lab.shake_hands(network, settings), settings)
    cells = dicts(rows)
    lists = [
        naive_best({b: naive_trust(own, row) for b, row in enumerate(cells) if b != a}, 3)
        for a, own in enumerate(cells)
    ]
    for user in np.flatnonzero(rows.sizes):
        own, asker = ratings.row(user)[1], np.array([user])
        found = engine.predict(
            Profiles(asker, ratings.take(asker)), np.zeros(30, int), np.arange(30)
        )
        consulted = naive_consulted(lists, cells, user, settings)
        scores, support = zip(
            *(naive_referral(consulted, cells, i) for i in range(30)), strict=True
        )
        expected = np.clip(own.mean() + own.std() * np.array(scores), 1, 5)
        assert found.values == pytest.approx(expected, abs=1e-4)
        assert found.support.tolist() == list(support)


def shaken(people, earlier):
    names = np.array(sorted(people), np.uint64)
    rows = rows_of([people[name] for name in names.tolist()], 30)
    return compare_at_home(rows, RowSummary.of(names, rows), earlier)


@pytest.mark.parametrize("seed", range(4))
def test_redoing_what_changed_gives_the_lists_of_a_fresh_start(seed):
    rng = np.random.default_rng(seed)
    people = dict(enumerate(dicts(random_rows(rng, 80)), 1))
    kept = shaken(people, HandshakeResult.none(PLAIN)).result
    for _ in range(12):
        gone = rng.choice(list(people), rng.integers(25), replace=False)
        kept = kept.without(gone[::2].astype(np.uint64))
        people = {name: row for name, row in people.items() if name not in gone}
        people |= {int(rng.integers(1, 300)): row for row in dicts(random_rows(rng, 14))}
        kept = shaken(people, kept).result
        fresh = shaken(people, HandshakeResult.none(PLAIN)).result
        for one, other in zip(kept.lists, fresh.lists, strict=True):
            redone, afresh = (listed(each.entries.best(one.needed)) for each in (one, other))
            assert redone == [pytest.approx(row, rel=1e-5) for row in afresh]


def test_only_pairs_with_a_changed_row_are_compared_again():
    people = dict(enumerate(dicts(random_rows(np.random.default_rng(0), 60)), 1))
    first = shaken(people, HandshakeResult.none(PLAIN))
    assert first.pairs == 60 * 60
    assert shaken(people, first.result).pairs == 0
    people[7] = people[7] | {29: 0.25}
    assert shaken(people, first.result).pairs == 60 * 60 - 59 * 59


def test_too_many_users_are_refused_with_the_cure():
    rows = random_rows(np.random.default_rng(0), 40)
    network = SimulatedNetwork(rows, Scale(1, 5), rows, np.zeros(40, int))
    with pytest.raises(LimitExceeded, match=r"up to 10 rows.*neighbours"):
        lab.shake_hands(network, TrustSettings(most_users=10))
