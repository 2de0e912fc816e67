"""The hierarchy paper's formulas, against worked examples and plain loops."""

import numpy as np
import pytest

from tests.support.row_engines import (
    dicts,
    naive_best,
    naive_referral,
    naive_similarity,
    random_rows,
    rows_of,
)
from trustveil.arrays.rows import Scale
from trustveil.lab.runs import neighbours as lab
from trustveil.lab.runs.network import SimulatedNetwork
from trustveil.recommend.rows import neighbours
from trustveil.recommend.rows.evidence import DisguisedMatrix
from trustveil.recommend.rows.groups import Tie, most_trusted_first, seed_at_random, seed_by_trust
from trustveil.recommend.rows.neighbours import Neighbourhood, NeighboursSettings
from trustveil.recommend.rows.recommender import Opinions


def source_of(rows, grouping, **settings):
    network = SimulatedNetwork(rows, Scale(1, 5), rows, np.zeros(len(rows), int))
    rng = np.random.default_rng(0)
    return lab.SimulatedGroups(network, grouping, NeighboursSettings(**settings), rng)


def test_similarity_worked_example():
    matrix = DisguisedMatrix(rows_of([{0: 2.0, 1: 1.0, 3: 7.0}, {3: 1.0}, {1: -1.0}], 4))
    squared = matrix.squared_differences(rows_of([{0: 1.0, 1: -1.0, 2: 5.0}], 4))
    # The first: mean squared difference (1 + 4) / 2. Then no common item, and identical.
    assert neighbours.similarity(squared)[0] == pytest.approx([1 / 3.5, 0, 1])


@pytest.mark.parametrize("seed", range(3))
def test_similarity_agrees_with_a_loop_on_crowded_and_rare_items(seed):
    rng = np.random.default_rng(seed)
    askers, rows = random_rows(rng, 12, item_count=33), random_rows(rng, 50)
    expected = [[naive_similarity(a, b) for b in dicts(rows)] for a in dicts(askers)]
    found = neighbours.similarity(DisguisedMatrix(rows).squared_differences(askers))
    assert found == pytest.approx(np.array(expected), abs=1e-5)


def test_global_recommendation_worked_example():
    def group(similarity, score, support):
        found = Neighbourhood(np.array([10]), np.array([similarity]))
        return found, Opinions(np.array([score]), np.array([support]))

    groups = [group(0.5, 1.0, 4), group(0.25, -1.0, 2), group(0.9, 0.0, 0)]
    overall = neighbours.global_opinions(groups, np.array([0]))
    assert overall.scores == pytest.approx([(2 - 0.5) / 2.5])
    assert overall.support.tolist() == [6]


@pytest.mark.parametrize(("groups", "nearest"), [(1, 5), (3, 4), (2, 100)])
def test_local_then_global_agrees_with_plain_loops(groups, nearest):
    rows = random_rows(np.random.default_rng(groups), 45)
    cells, group_of = dicts(rows), np.arange(45) % groups
    neighbour_source = source_of(rows, lab.Grouping(group_of), nearest=nearest, refined=False)
    for user in np.flatnonzero(rows.sizes):
        found = neighbour_source.opinions(
            np.array([user]), np.zeros(30, int), np.arange(30)
        ).content
        totals, weights, support = np.zeros((3, 30))
        for group in range(groups):
            members = [b for b in np.flatnonzero(group_of == group) if b != user]
            near = naive_best(
                {b: naive_similarity(cells[user], cells[b]) for b in members}, nearest
            )
            for item in range(30):
                local, count = naive_referral(near, cells, item)
                weight = count * np.mean(list(near.values()))
                totals[item] += weight * local
                weights[item] += weight
                support[item] += count
        assert found.scores == pytest.approx(totals / np.maximum(weights, 1e-9), abs=1e-4)
        assert found.support.tolist() == support.tolist()


def test_choices_agree_with_a_plain_loop():
    rows = random_rows(np.random.default_rng(5), 60)
    cells, user = dicts(rows), int(np.argmax(rows.sizes))
    own = cells[user]
    weights = {
        b: naive_similarity(own, row) ** 0.5
        * len(own.keys() & row.keys())
        / (len(own) ** 0.35 * len(row) ** 0.65)
        for b, row in enumerate(cells)
        if row and b != user
    }
    best = naive_best(weights, 12)
    leads = {b: weight - min(best.values()) for b, weight in best.items()}
    expected = [
        sum(lead * max(0, 1 + cells[b][i] / 3) for b, lead in leads.items() if i in cells[b])
        / sum(leads.values())
        for i in range(30)
    ]
    neighbour_source = source_of(rows, lab.Grouping(np.zeros(60, int)), like_minded=12)
    assert neighbour_source.choices(np.array([user])).content[0] == pytest.approx(
        expected, abs=1e-4
    )


def test_the_keep_rate_asks_a_fresh_share_of_the_users_each_time():
    matrix, rng = (
        DisguisedMatrix(random_rows(np.random.default_rng(0), 2000)),
        np.random.default_rng(1),
    )
    (first, rows), (second, _) = (neighbours.sample(matrix, 0.3, rng) for _ in range(2))
    assert 520 < len(first) < 680
    assert 120 < len(np.intersect1d(first, second)) < 240
    assert dicts(rows.rows) == dicts(matrix.rows.take(first))


def test_only_the_most_trusted_groups_are_asked():
    rows = rows_of([{0: 1.0}, {0: 1.0, 1: 2.0}, {0: 1.0, 1: -2.0}], 2)
    grouping = lab.Grouping(np.array([0, 0, 1]), np.array([[0.1, 0.9]] * 3))
    asked = np.array([0]), np.array([0]), np.array([1])
    assert source_of(rows, grouping, groups_asked=1).opinions(*asked).content.scores == [-2]
    assert source_of(rows, grouping).opinions(*asked).content.scores == pytest.approx([0])


def test_a_group_is_trusted_for_its_average_user_and_not_for_its_size():
    ties = {"a": Tie(30, 1000), "b": Tie(30, 1000), "c": Tie(5, 100)}
    groups = {"a": "large", "b": "large", "c": "small", "d": "unmet"}
    assert most_trusted_first(ties, groups) == ["small", "large", "unmet"]


@pytest.mark.parametrize("seed", range(5))
def test_seeding_by_trust_finds_planted_circles(seed):
    rng = np.random.default_rng(seed)
    circles = seed_at_random(30, 3, rng)
    assert np.bincount(circles).tolist() == [10, 10, 10]
    ties = rng.random((30, 30)) * np.where(circles[:, None] == circles, 1, 0.3)
    found = seed_by_trust(rows_of([dict(enumerate(row)) for row in ties], 30), 3)
    assert np.array_equal(found[:, None] == found, circles[:, None] == circles)
