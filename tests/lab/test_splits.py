import numpy as np
import pytest

from tests.support.files import saved
from trustveil.errors import InvalidInput
from trustveil.formats.ratings import read_ratings
from trustveil.lab import splits

LINES = "b,x,1\na,y,2\nb,y,9\na,x,3\nb,y,4\nc,x,5\nc,z,6\n"


def test_random_folds_test_each_rating_once_and_never_learn_from_it(tmp_path):
    parts = list(splits.folds(read_ratings(saved(tmp_path, LINES)), 3, np.random.default_rng(0)))
    assert sorted(value for part in parts for value in part.test.values) == [1, 2, 3, 4, 5, 6]
    for part in parts:
        assert sorted([*part.train.values, *part.test.values]) == [1, 2, 3, 4, 5, 6]


def test_folds_in_order_are_runs_of_lines(tmp_path):
    parts = splits.folds(read_ratings(saved(tmp_path, LINES)), 3, None)
    assert [sorted(part.test.values) for part in parts] == [[1, 2], [3, 4], [5, 6]]


def test_a_test_file_is_joined_by_id_and_its_known_pairs_are_left_out(tmp_path):
    train = read_ratings(saved(tmp_path, "a,x,1\nb,y,2\n"))
    split = splits.given_split(train, read_ratings(saved(tmp_path, "c,y,3\nb,y,2\na,z,5\n")))
    assert split.train.dense().tolist() == [[1, 0, 0], [0, 2, 0], [0, 0, 0]]
    assert split.test.dense().tolist() == [[0, 0, 5], [0, 0, 0], [0, 3, 0]]
    with pytest.raises(InvalidInput, match="also in the training file"):
        splits.given_split(train, train)
    with pytest.raises(InvalidInput, match="in common"):
        splits.given_split(train, read_ratings(saved(tmp_path, "A,x,3\nB,y,2\n")))


@pytest.mark.parametrize(
    ("lines", "message"), [("a,x,1\nb,x,2\n", "too few"), ("a,x,1\nb,x,1\n", "nothing to predict")]
)
def test_ratings_that_cannot_be_evaluated_are_refused(tmp_path, lines, message):
    with pytest.raises(InvalidInput, match=message):
        list(splits.folds(read_ratings(saved(tmp_path, lines)), 5, None))
