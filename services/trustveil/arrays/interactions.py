"""A batch of ratings and events, as it travels from a file over the wire into a peer's store."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trustveil.arrays.rows import Bools, Floats, Ints, Scale
from trustveil.common.ids import check_ids
from trustveil.common.interaction import LATEST_TIME, TIME_RULE, Interaction
from trustveil.errors import InvalidInput

NO_TIME = -1
COLUMNS: dict[str, np.generic] = {
    "ratings": np.float32("nan"),
    "kind_index": np.int32(0),
    "counts": np.float32(1),
    "times": np.int64(NO_TIME),
    "private": np.bool_(False),
}
"""The optional columns of a batch, each with the value that its absence stands for."""
_MOST_COUNT = 1e12


@dataclass(frozen=True, eq=False)
class Pairs:
    """Row k is about `users[user_index[k]]` and `items[item_index[k]]`."""

    users: list[str]
    items: list[str]
    user_index: Ints
    item_index: Ints

    def __len__(self) -> int:
        return len(self.user_index)


@dataclass(frozen=True, eq=False, kw_only=True)
class Interactions(Pairs):
    """Each column that is given has one value for each row."""

    ratings: Floats | None = None
    """NaN where the row is an event."""
    kinds: Sequence[str] = ("",)
    kind_index: Ints | None = None
    counts: Floats | None = None
    times: Ints | None = None
    """Seconds since 1970 in UTC, or NO_TIME."""
    private: Bools | None = None

    @staticmethod
    def of(pairs: Pairs, **columns: Any) -> "Interactions":
        return Interactions(pairs.users, pairs.items, pairs.user_index, pairs.item_index, **columns)

    @staticmethod
    def from_records(records: Iterable[Interaction]) -> "Interactions":
        rows = list(records)
        users, user_index = indexed(row.user for row in rows)
        items, item_index = indexed(row.item for row in rows)
        kinds, kind_index = indexed(row.kind for row in rows)
        times = (row.seconds for row in rows)
        return Interactions(
            users,
            items,
            user_index,
            item_index,
            ratings=np.array([row.rating for row in rows], np.float32),
            kinds=kinds,
            kind_index=kind_index,
            counts=np.array([row.count for row in rows], np.float32),
            times=np.array([NO_TIME if time is None else time for time in times], np.int64),
            private=np.array([row.private for row in rows], bool),
        )

    def column(self, name: str) -> NDArray[Any]:
        """One of COLUMNS, whether it was given or not."""
        given: NDArray[Any] | None = getattr(self, name)
        return np.broadcast_to(COLUMNS[name], len(self)) if given is None else given

    def given_columns(self) -> dict[str, NDArray[Any]]:
        return {name: self.column(name) for name in COLUMNS if getattr(self, name) is not None}

    @property
    def is_rating(self) -> Bools:
        rated: Bools = ~np.isnan(self.column("ratings"))
        return rated

    def is_event_before(self, time: int) -> Bools:
        times = self.column("times")
        earlier: Bools = ~self.is_rating & (times != NO_TIME) & (times < time)
        return earlier

    def take(self, rows: Ints | Bools | slice) -> "Interactions":
        """The given rows, with only the users and items that they name."""
        users, user_index = compacted(self.users, self.user_index[rows])
        items, item_index = compacted(self.items, self.item_index[rows])
        columns = {name: column[rows] for name, column in self.given_columns().items()}
        return Interactions.of(
            Pairs(users, items, user_index, item_index), kinds=self.kinds, **columns
        )

    @staticmethod
    def concatenated(batches: Iterable["Interactions"]) -> "Interactions":
        """The rows of each batch in turn. A stream of batches is never held whole, ids and all."""
        users: dict[str, int] = {}
        items: dict[str, int] = {}
        kinds = {"": 0}
        parts = [Interactions([], [], np.zeros(0, np.int32), np.zeros(0, np.int32))]
        for batch in batches:
            columns = batch.given_columns()
            if tuple(batch.kinds) != ("",):
                columns["kind_index"] = _places(batch.kinds, kinds)[batch.column("kind_index")]
            user_index = _places(batch.users, users)[batch.user_index]
            item_index = _places(batch.items, items)[batch.item_index]
            parts.append(Interactions.of(Pairs([], [], user_index, item_index), **columns))
        pairs = Pairs(
            list(users),
            list(items),
            np.concatenate([part.user_index for part in parts]),
            np.concatenate([part.item_index for part in parts]),
        )
        given = {name for part in parts for name in part.given_columns()}
        columns = {name: np.concatenate([part.column(name) for part in parts]) for name in given}
        return Interactions.of(pairs, kinds=list(kinds), **columns)

    def check(self, scale: Scale) -> None:
        """Refuse the whole batch if any row is one that a peer cannot store."""
        check_ids("user", self.users)
        check_ids("item", self.items)
        check_ids("kind", filter(str.strip, self.kinds))
        scale.check(self.column("ratings")[self.is_rating])
        counts, times = self.column("counts"), self.column("times")
        if not np.all((counts > 0) & (counts <= _MOST_COUNT)):
            raise InvalidInput(f"an event's count must be above 0, and at most {_MOST_COUNT:g}")
        if np.any((times < NO_TIME) | (times > LATEST_TIME)):
            raise InvalidInput(TIME_RULE)


def indexed(names: Iterable[str]) -> tuple[list[str], Ints]:
    """The distinct names in order of appearance, and each name's place among them."""
    places: dict[str, int] = {}
    index = _places(names, places)
    return list(places), index


def compacted(names: Sequence[str], index: Ints) -> tuple[list[str], Ints]:
    """Only the names that `index` points to, and the index into those."""
    used = np.zeros(len(names), bool)
    used[index] = True
    if used.all():
        return list(names), index.astype(np.int32, copy=False)
    places = np.cumsum(used, dtype=np.int32) - 1
    return [names[at] for at in np.flatnonzero(used).tolist()], places[index]


def _places(names: Iterable[str], places: dict[str, int]) -> Ints:
    """Each name's place, where a new name gets the next one."""
    return np.array([places.setdefault(name, len(places)) for name in names], np.int32)
