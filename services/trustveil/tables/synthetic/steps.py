"""What is stored of each private step. It holds noisy figures only, and no true one."""

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from trustveil.tables.synthetic.budget import Charge
from trustveil.tables.synthetic.facts import Axis, Marginal

Steps: TypeAlias = MutableMapping[int, Mapping[str, NDArray[Any]]]
"""One cohort's steps by their place on the grid. An entry is written once."""
SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class Form:
    """How a column's cells are written."""

    kind: Literal["text", "date", "time", "number"]
    decimals: int = 0

    @property
    def ticks(self) -> float:
        """How many values can be written in a range of width 1."""
        return SECONDS_A_DAY if self.kind == "time" else 10.0**self.decimals


@dataclass(frozen=True)
class Domain:
    """The finest groups of a column that a copy can hold, with roughly the rows in each."""

    form: Form
    axis: Axis
    sizes: tuple[float, ...]

    @property
    def has_others(self) -> bool:
        """Whether enough rows hold values that cannot be named for the copy to show them."""
        return self.sizes[-1] > 0


@dataclass(frozen=True)
class Step:
    """A step with no marginals found too few people, and left its budget to the next one."""

    people: int
    charges: tuple[Charge, ...]
    rows_per_person: int = 1
    rows: int = 0
    """Of those that were counted, which are at most `rows_per_person` for each person."""
    rows_variance: float = 0.0
    domains: dict[str, Domain] = field(default_factory=dict)
    """Of every column that this step or an earlier one could learn."""
    marginals: tuple[Marginal, ...] = ()
    version: Literal[1] = 1


_STEP = TypeAdapter(Step)


def store(steps: Steps, at: int, step: Step) -> None:
    steps[at] = {"json": np.frombuffer(_STEP.dump_json(step), np.uint8)}


def load(steps: Steps, count: int) -> list[Step]:
    """The first `count` steps. No later one is read."""
    return [_STEP.validate_json(steps[at]["json"].tobytes()) for at in range(count)]
