"""Ratings divided into those to learn from and those to be tested on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.rows import Bools, Ints, Rows, Scale
from trustveil.errors import InvalidInput
from trustveil.formats.ratings import Ratings


@dataclass(frozen=True)
class Split:
    """Two sets of rows for the same users and items, with no cell in both."""

    train: Rows
    test: Rows
    scale: Scale

    def __post_init__(self) -> None:
        if not self.scale.width:
            raise InvalidInput(
                f"every rating is {self.scale.low:g}, so there is nothing to predict"
            )
        if not len(self.train.items) or not len(self.test.items):
            raise InvalidInput("there are too few ratings to both learn from and test on")

    @classmethod
    def holding_out(cls, rows: Rows, held_out: Bools, scale: Scale) -> Self:
        return cls(rows.where(~held_out), rows.where(held_out), scale)


def random_split(rows: Rows, scale: Scale, test_share: float, rng: np.random.Generator) -> Split:
    count = len(rows.items)
    return Split.holding_out(rows, rng.permutation(count) < round(test_share * count), scale)


def sample_users(rows: Rows, most_users: int, most_ratings: int, rng: np.random.Generator) -> Rows:
    """Whole users drawn at random, as many as stay within both limits."""
    users = rng.permutation(len(rows))[:most_users]
    return rows.take(np.sort(users[np.cumsum(rows.sizes[users]) <= most_ratings]))


def folds(ratings: Ratings, count: int, rng: np.random.Generator | None) -> Iterator[Split]:
    """Test on each rating once. With no generator, a fold is a run of consecutive lines."""
    rows = ratings.rows()
    places = _places_in_file(ratings) if rng is None else rng.permutation(len(rows.items))
    for fold in range(count):
        yield Split.holding_out(rows, places * count // len(places) == fold, ratings.scale)


def given_split(train: Ratings, test: Ratings) -> Split:
    """Join two files by their ids. A pair that is in both is not tested."""
    users, user_index = _joined(train.users, test.users)
    items, item_index = _joined(train.items, test.items)
    keys = user_index[test.user_index] * items + item_index[test.item_index]
    unseen = ~np.isin(keys, train.user_index.astype(np.int64) * items + train.item_index)
    if not unseen.any():
        raise InvalidInput("every rating of the test file is also in the training file")
    if user_index.min() >= len(train.users) or item_index.min() >= len(train.items):
        raise InvalidInput("the two files have no user, or no item, in common; check their ids")
    return Split(
        Rows.from_cells(train.user_index, train.item_index, train.values, users, items),
        Rows.from_cells(*np.divmod(keys[unseen], items), test.values[unseen], users, items),
        Scale(min(train.scale.low, test.scale.low), max(train.scale.high, test.scale.high)),
    )


def _places_in_file(ratings: Ratings) -> Ints:
    """For each cell of the rows, its rank in the file's order."""
    keys = ratings.user_index.astype(np.int64) * len(ratings.items) + ratings.item_index
    _, from_end = np.unique(keys[::-1], return_index=True)
    return np.argsort(np.argsort(-from_end))


def _joined(first: list[str], second: list[str]) -> tuple[int, Ints]:
    """How many ids there are in all, and where those of `second` are once `first` leads."""
    places = {name: place for place, name in enumerate(first)}
    index = np.array([places.setdefault(name, len(places)) for name in second], np.int64)
    return len(places), index
