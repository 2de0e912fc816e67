"""Trust levels: how much noise, how large a crowd and how much replacement a copy gets."""

from collections.abc import Mapping, Sequence

from pydantic import Field

from trustveil.common.validation import Validated
from trustveil.errors import InvalidInput, listed

MAX_NOISE = 1e6


class Level(Validated):
    """The defaults protect nothing; `complete` sees that a user's level omits none it needs."""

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
        description="The fewest people who share their quasi cells.",
    )
    replace: float = Field(
        default=0.0,
        ge=0,
        le=1,
        strict=True,
        description="The chance that a category cell is replaced by a random value.",
    )

    def __str__(self) -> str:
        return " ".join(f"{key}={getattr(self, key):.12g}" for key in self._given) or "unchanged"

    @property
    def order(self) -> tuple[float, int, float]:
        """Sorts the most trusted level first."""
        return self.noise, self.k, self.replace

    def covers(self, other: "Level") -> bool:
        """Whether a holder of this level learns nothing more from `other`."""
        return all(mine <= theirs for mine, theirs in zip(self.order, other.order, strict=True))

    def complete(self, name: str, columns: Mapping[str, Sequence[str]]) -> "Level":
        """This level with exactly the settings that are needed (setting -> columns it acts on)."""
        for setting, needing in columns.items():
            if setting not in self._given:
                raise InvalidInput(
                    f"{name} gives no `{setting}`, which is needed for {listed(needing)}"
                )
        return Level(**{setting: getattr(self, setting) for setting in columns})

    @property
    def _given(self) -> list[str]:
        return [key for key in type(self).model_fields if key in self.model_fields_set]


def check_order(
    name: str, level: Level, others: Mapping[str, Level], columns: Mapping[str, Sequence[str]]
) -> None:
    """Refuse a level that is stricter than another in one setting and laxer in a second."""

    def compared(setting: str, word: str, other: Level) -> str:
        return (
            f"its {setting} is {word} ({getattr(level, setting):g} against "
            f"{getattr(other, setting):g}, for {listed(columns[setting])})"
        )

    for other_name, other in others.items():
        lower = [key for key in columns if getattr(level, key) < getattr(other, key)]
        higher = [key for key in columns if getattr(level, key) > getattr(other, key)]
        if lower and higher:
            raise InvalidInput(
                f"{name} is out of order with the level {other_name!r}: "
                f"{compared(lower[0], 'lower', other)} but {compared(higher[0], 'higher', other)}. "
                "Pooled, the two would show more than either; make every setting at least as "
                "high as that level's, or every one at most as high"
            )
