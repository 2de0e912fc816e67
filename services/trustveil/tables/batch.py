"""Rows that were added together, in their secret order, with the draws that their copies use.

Whoever stores a batch need not know what is in it: `parts` are written once, when it is made, and
`draws` are added as levels need them and never change.
"""

from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trustveil.arrays.rows import Ints
from trustveil.tables.levels import Level

Part: TypeAlias = "pa.Table | NDArray[Any] | Mapping[str, NDArray[Any]]"
DrawKey: TypeAlias = tuple[str, float]
"""The kind of a draw, and the setting at which it was made, which is never 0."""


class Capacity(NamedTuple):
    """The strictest level that a batch can meet by itself."""

    people: int
    l: int = 2**31  # noqa: E741
    hides_its_rows: bool = True
    """False for appended rows that are too few, or that all have one minority value."""


@dataclass(frozen=True, eq=False)
class Batch:
    parts: Mapping[str, Part]
    """The first batch's also hold what is frozen for the whole table."""
    draws: MutableMapping[DrawKey, NDArray[Any]] = field(default_factory=dict)
    source_rows: Ints | None = None
    """Of a batch that was just made: the row of the input that each of its rows was."""

    def __len__(self) -> int:
        return len(self.truth)

    @cached_property
    def truth(self) -> pa.Table:
        """The true cells of the columns that are released."""
        return self.table("truth")

    @cached_property
    def person_ids(self) -> NDArray[Any] | None:
        return self.table("people")[0].to_numpy() if "people" in self.parts else None

    @cached_property
    def people(self) -> Ints | None:
        """Where the policy names a person column, each row's person, numbered from 0."""
        ids = self.person_ids
        return None if ids is None else np.unique(ids, return_inverse=True)[1]

    @cached_property
    def capacity(self) -> Capacity:
        if "capacity" in self.parts:
            return Capacity(*self.array("capacity").tolist())
        return Capacity(len(self) if self.people is None else int(self.people.max()) + 1)

    @property
    def headcount(self) -> int:
        """Distinct people, or rows where no column names the person."""
        return self.capacity.people

    def is_in(self, level: Level) -> bool:
        """A batch hides its rows by itself, so one that cannot is left out of a level."""
        people, diversity, hides_its_rows = self.capacity
        return bool(hides_its_rows) and level.k <= people and level.l <= diversity

    def table(self, name: str) -> pa.Table:
        part = self.parts[name]
        assert isinstance(part, pa.Table)
        return part

    def array(self, name: str) -> NDArray[Any]:
        part = self.parts[name]
        assert isinstance(part, np.ndarray)
        return part

    def arrays(self, name: str) -> Mapping[str, NDArray[Any]]:
        part = self.parts[name]
        assert isinstance(part, Mapping)
        return part

    def drawn(self, kind: str) -> Mapping[float, NDArray[Any]]:
        """The draws of one kind by their setting, each read only when it is asked for."""
        return _DrawsOfKind(self.draws, kind)


@dataclass(frozen=True, eq=False)
class _DrawsOfKind(Mapping[float, NDArray[Any]]):
    draws: Mapping[DrawKey, NDArray[Any]]
    kind: str

    def __getitem__(self, setting: float) -> NDArray[Any]:
        return self.draws[self.kind, setting]

    def __iter__(self) -> Iterator[float]:
        return (setting for kind, setting in self.draws if kind == self.kind)

    def __len__(self) -> int:
        return sum(1 for _ in self)
