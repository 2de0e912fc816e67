"""Trust levels: how a copy of real rows is protected, or what a synthetic copy may cost."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

from pydantic import Field, model_validator

from trustveil.common.validation import Validated
from trustveil.errors import InvalidInput, listed
from trustveil.tables.manifest_fields import TrustLevel
from trustveil.tables.synthetic.grid import EPSILONS

MAX_NOISE = 1e6
MAX_EPSILON = 1000
_LOWER_IS_STRICTER = ("t", "epsilon")


class Level(Validated):
    """The defaults protect nothing; `Policy.admit` sees that a level omits none that it needs."""

    noise: float = Field(
        default=0.0,
        ge=0,
        le=MAX_NOISE,
        strict=True,
        description="The noise's variance as a multiple of each numeric column's.",
    )
    k: int = Field(
        default=1,
        ge=1,
        lt=2**31,
        strict=True,
        description="The fewest people who share their quasi cells, or a value that is shown.",
    )
    replace: float = Field(
        default=0.0,
        ge=0,
        le=1,
        strict=True,
        description="The chance that a category cell is replaced by a random value.",
    )
    l: int = Field(  # noqa: E741
        default=1,
        ge=1,
        lt=2**31,
        strict=True,
        description="The fewest values of each sensitive column in a class (l-diversity).",
    )
    t: float = Field(
        default=1.0,
        gt=0,
        le=1,
        strict=True,
        description="How far a class's sensitive values may be from the table's (t-closeness).",
    )
    epsilon: float | None = Field(
        default=None,
        ge=EPSILONS[0],
        le=MAX_EPSILON,
        strict=True,
        description="Makes the level synthetic, with this budget of differential privacy.",
    )

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.synthetic and (others := [key for key in self.given if key != "epsilon"]):
            raise ValueError(
                f"a level with `epsilon` is synthetic and holds no real row, so {listed(others)} "
                "would have no effect; give one or the other"
            )
        return self

    def __str__(self) -> str:
        return " ".join(f"{key}={value:.12g}" for key, value in self.given.items()) or "unchanged"

    @property
    def synthetic(self) -> bool:
        return self.epsilon is not None

    @property
    def given(self) -> dict[str, float]:
        """The settings that were stated."""
        return self.model_dump(exclude_unset=True, exclude_none=True)

    @property
    def rank(self) -> tuple[float, ...]:
        """Sorts the most trusted level first, and synthetic levels last."""
        return tuple(map(self.strictness, ["epsilon", *_OF_REAL_ROWS]))

    def strictness(self, setting: str) -> float:
        """A number that is higher where the setting protects more."""
        value: float | None = getattr(self, setting)
        if value is None:
            return -math.inf
        return -value if setting in _LOWER_IS_STRICTER else value

    def covers(self, other: "Level") -> bool:
        """Whether `other` is no more trusted than this level."""
        settings = ["epsilon"] if self.synthetic or other.synthetic else _OF_REAL_ROWS
        return all(self.strictness(key) <= other.strictness(key) for key in settings)

    def named(self, name: str) -> TrustLevel:
        return TrustLevel(name=name, **self.model_dump())


_OF_REAL_ROWS = [key for key in Level.model_fields if key != "epsilon"]


def inherited(level: Level, settings: Sequence[str], others: Mapping[str, Level]) -> Level:
    """`level`, with those of `settings` that it omits taken from the next more trusted level."""
    stated = level.given
    above = [
        other
        for other in others.values()
        if not other.synthetic
        and all(other.strictness(key) <= level.strictness(key) for key in stated)
    ]
    nearest = max(above, key=lambda other: other.rank, default=Level()).given
    return Level.model_validate({key: nearest[key] for key in settings if key in nearest} | stated)


def check_order(
    name: str, level: Level, others: Mapping[str, Level], columns: Mapping[str, Sequence[str]]
) -> None:
    """Refuse a level that is stricter than another in one setting and laxer in a second."""

    def compared(setting: str, other: Level) -> str:
        mine, theirs = getattr(level, setting), getattr(other, setting)
        return (
            f"its {setting} is {'lower' if mine < theirs else 'higher'} ({mine:g} against "
            f"{theirs:g}, for {listed(columns[setting])})"
        )

    for other_name, other in others.items():
        laxer = [key for key in columns if level.strictness(key) < other.strictness(key)]
        stricter = [key for key in columns if level.strictness(key) > other.strictness(key)]
        if laxer and stricter and not other.synthetic:
            raise InvalidInput(
                f"{name} is out of order with the level {other_name!r}: "
                f"{compared(laxer[0], other)} but {compared(stricter[0], other)}. Pooled, the two "
                "would show more than either; make every setting at least as strict as that "
                "level's, or every one at most as strict"
            )
