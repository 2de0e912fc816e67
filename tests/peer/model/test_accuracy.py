import pytest

from tests.support.model_accuracy import DATA_SETS, TARGETS, measure


@pytest.mark.extended
@pytest.mark.parametrize("name", TARGETS)
def test_movielens_meets_its_targets_through_real_peers(name, data_dir, tmp_path):
    got, (mae, lift) = measure(name, data_dir, tmp_path), TARGETS[name]
    assert got.mae < mae
    assert got.lift > lift


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in DATA_SETS if name not in TARGETS])
def test_other_sets_beat_the_own_mean_and_keep_up_with_popularity(name, data_dir, tmp_path):
    got = measure(name, data_dir, tmp_path)
    assert got.mae < got.own_mae
    assert got.lift > 0.95
