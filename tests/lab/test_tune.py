import json
import tomllib

import numpy as np
import pytest

from trustveil.cluster.generated import generate_ratings
from trustveil.errors import InvalidInput
from trustveil.formats.ratings import read_ratings
from trustveil.lab.tune import report, search
from trustveil.lab.tune.epsilon import EpsilonOutcome, choose_epsilon
from trustveil.lab.wording import PAPER_MAE
from trustveil.recommend.settings import Settings
from trustveil.reports import write_report

SMALL = search.Space(
    betas=(1, 4),
    deltas=(1, 4),
    fills=(0, 1),
    trustees=(3, 20),
    ts=(0,),
    standard_betas=(0.25, 1, 3),
    standard_fills=(1,),
    standard_trustees=(50,),
    epsilons=(1, 8),
)


@pytest.fixture(scope="module")
def tuning():
    ratings, _ = generate_ratings(300, 100)
    return search.tune(ratings.rows(), ratings.scale, np.random.default_rng(0), space=SMALL)


def test_the_front_is_exactly_the_points_that_nothing_beats(tuning):
    def beaten(point):
        return any(p.mae < point.mae and p.privacy >= point.privacy for p in tuning.points)

    unbeaten = sorted((p for p in tuning.points if not beaten(p)), key=lambda p: p.mae)
    assert len(tuning.points) == 19
    assert search.pareto_front(tuning.points) == unbeaten


def test_the_default_choice_never_weakens_the_disguise(tuning):
    assert tuning.finalists["most_accurate"].point.disguise.beta == 0.25
    assert tuning.finalists["chosen"].point.disguise == Settings().disguise


def test_a_given_privacy_score_is_met_or_refused(tuning):
    assert search.choose(tuning.points, 0) == tuning.finalists["most_accurate"].point
    highest = max(point.privacy for point in tuning.points)
    assert search.choose(tuning.points, highest).privacy == highest
    with pytest.raises(InvalidInput, match="no settings reach"):
        search.choose(tuning.points, highest + 0.001)


def test_the_heuristic_keeps_the_least_noise_and_the_longer_list(tuning):
    end = tuning.steps[-1].kept
    assert (end.disguise.beta, end.disguise.delta, end.trust.trustees) == (1, 1, 20)


def test_epsilon_is_lowered_only_when_that_costs_next_to_nothing():
    def budgets(mae_at_four, ndcg_at_four):
        figures = [(2, 0.9, 0.3), (4, mae_at_four, ndcg_at_four), (8, 0.7, 0.3), (16, 0.1, 0.9)]
        return [EpsilonOutcome(*each, 0.5, 1, 0.1, 16, trained=True) for each in figures]

    assert choose_epsilon(budgets(0.701, 0.299), 8) == 4
    assert choose_epsilon(budgets(0.72, 0.3), 8) == choose_epsilon(budgets(0.7, 0.2), 8) == 8


def test_epsilon_is_not_lowered_when_there_are_too_few_users_to_train():
    ratings, _ = generate_ratings(25, 30)
    small = search.tune(ratings.rows(), ratings.scale, np.random.default_rng(0), space=SMALL)
    assert small.epsilon == 8
    assert "too few users" in report.describe(small, "generated", "r.toml").summary[-1]


def test_the_written_settings_are_the_chosen_ones(tuning, tmp_path):
    settings = Settings.parse(tomllib.loads(report.config_text(tuning)), "tuned")
    chosen = tuning.finalists["chosen"]
    assert (settings.disguise, settings.trust) == (chosen.point.disguise, chosen.point.trust)
    twin = write_report(report.describe(tuning, "generated", "r.toml"), tmp_path / "r.html")
    figures = json.loads(twin.read_text())["figures"]
    assert figures["finalists"]["chosen"]["test_mae"] == chosen.test_mae
    assert figures["config"]["model"]["epsilon"] == settings.model.epsilon <= 8
    assert figures["epsilons"][-1]["trained"]
    assert figures["epsilons"][-1]["lifetime_epsilon"] == pytest.approx(
        figures["epsilons"][-1]["epsilon"]
    )


@pytest.mark.slow
def test_the_choice_on_movielens_beats_the_paper(data_dir):
    ratings = read_ratings(data_dir / "ml-100k/u.data")
    tuning = search.tune(ratings.rows(), ratings.scale, np.random.default_rng(1))
    assert tuning.finalists["chosen"].test_mae < PAPER_MAE
