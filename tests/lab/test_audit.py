import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from trustveil.arrays.rows import Rows, Scale
from trustveil.cluster.generated import generate_ratings
from trustveil.errors import InvalidInput
from trustveil.formats.ratings import read_ratings
from trustveil.lab import attacks
from trustveil.lab.audit import audit, leakage
from trustveil.privacy.disguise import DisguiseSettings, disguise

SCALE = Scale(1, 5)
STANDARD = DisguiseSettings()
PAPER = DisguiseSettings(**DisguiseSettings.PAPER)


def findings(ratings, settings, scale=SCALE):
    report = audit(ratings, scale, settings, np.random.default_rng(0))
    json.dumps(report.to_json(), allow_nan=False)
    return {finding.attack: finding for finding in report.findings}


@pytest.fixture(scope="module")
def ratings():
    return generate_ratings(600, 1000)[0].rows()


@pytest.fixture(scope="module")
def standard(ratings):
    return findings(ratings, STANDARD)


@pytest.mark.parametrize(
    ("attack", "at_least"),
    [
        ("nearest_value", 1),
        ("low_rank_denoising", 1),
        ("decoys_by_popularity", 0.75),
        ("decoys_by_low_rank", 0.75),
        ("reidentification", 0.95),
        ("repeated_queries", 0.8),
    ],
)
def test_each_attack_succeeds_on_its_control(standard, attack, at_least):
    assert standard[attack].control >= at_least


def test_the_stronger_attacks_do_better_than_the_simple_ones(standard):
    assert standard["low_rank_denoising"].result > standard["nearest_value"].result
    assert standard["decoys_by_low_rank"].result > standard["decoys_by_popularity"].result


@pytest.mark.rule("R1")
def test_asking_again_restarting_and_adding_ratings_gain_nothing(standard):
    assert standard["repeated_queries"].result == standard["repeated_queries"].baseline


def test_the_simple_attacks_agree_with_loops(ratings):
    truth = ratings.take(np.arange(40))
    seen = disguise(truth, SCALE, PAPER, np.random.default_rng(0))
    popularity, hits, scores, real = truth.item_sizes(), [], [], []
    for user in range(len(truth)):
        rated = dict(zip(*truth.row(user), strict=True))
        mean, deviation = np.mean([*rated.values()]), np.std([*rated.values()])
        for item, value in zip(*seen.row(user), strict=True):
            scores.append(popularity[item])
            real.append(item in rated)
            if item in rated:
                hits.append(min(max(round(mean + deviation * value), 1), 5) == rated[item])
    assert attacks.nearest_value(truth, seen, SCALE).exact == pytest.approx(np.mean(hits))
    assert attacks.decoys_by_popularity(truth, seen) == pytest.approx(roc_auc_score(real, scores))


def test_the_privacy_score_follows_the_disguise(ratings):
    ladder = [DisguiseSettings(beta=0, fill=0), PAPER, STANDARD, DisguiseSettings(beta=3)]
    scores = [leakage(ratings, SCALE, step, np.random.default_rng(0)).privacy for step in ladder]
    assert scores[0] == 0
    assert scores[0] < scores[1] < scores[2] <= scores[3] <= 1


@pytest.mark.parametrize("spread", [0, 10], ids=["all equal", "continuous"])
def test_a_small_dense_set_can_be_audited(spread):
    values = np.random.default_rng(0).uniform(-spread, spread, 200)
    dense = Rows.from_sizes([10] * 20, np.tile(np.arange(10), 20), values, 10)
    found = findings(dense, STANDARD, Scale(-10, 10))
    assert found["nearest_value"].control == 1
    assert found["decoys_by_popularity"].result == 1  # There is no room for a decoy.


def test_too_few_users_are_refused(ratings):
    with pytest.raises(InvalidInput, match="needs 20 users"):
        findings(ratings.take(np.arange(19)), STANDARD)


@pytest.mark.extended
def test_the_standard_disguise_mends_the_papers_on_movielens(data_dir):
    movielens = read_ratings(data_dir / "ml-100k" / "u.data").rows()
    paper, standard = findings(movielens, PAPER), findings(movielens, STANDARD)
    assert paper["nearest_value"].result == pytest.approx(0.67, abs=0.03)
    assert paper["decoys_by_popularity"].result == pytest.approx(0.84, abs=0.03)
    assert standard["nearest_value"].result <= 0.50
    assert standard["decoys_by_popularity"].result <= 0.65
