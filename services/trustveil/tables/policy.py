"""What an owner decides about a table: each column's role, and the levels of trust."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches
from enum import StrEnum
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from trustveil.common.validation import Validated
from trustveil.errors import InvalidInput, listed
from trustveil.tables.levels import Level, check_order, inherited

PREFIX = "prefix"
"""In place of a hierarchy file: hide a code's characters from the right."""
FEWEST_PEOPLE = 5
"""Who share a value that is shown, and who are in an appended batch, where no k says otherwise."""

Cell: TypeAlias = bool | Annotated[int, Field(ge=-(2**63), lt=2**63)] | float | str
Cells = Annotated[tuple[Cell, ...], BeforeValidator(lambda c: c if _is_list(c) else [c])]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda c: c if _is_list(c) else [c])]
Bound = Annotated[float | str, BeforeValidator(lambda b: str(b) if isinstance(b, date) else b)]
Period: TypeAlias = Literal["day", "month", "quarter", "year"]
LevelName = Annotated[str, StringConstraints(min_length=1, max_length=100)]


class ColumnRole(StrEnum):
    IDENTIFIER = "identifier"
    QUASI = "quasi"
    NUMERIC = "numeric"
    CATEGORY = "category"
    WEIGHT = "weight"
    PSEUDONYM = "pseudonym"
    KEEP = "keep"

    @property
    def reads(self) -> str:
        """How a file's cells are taken: as "number", as "text", or as they are "found"."""
        return _RULES[self].reads


@dataclass(frozen=True)
class _Rules:
    """What a policy may say about a role. Its mechanism is in `tables.mechanisms`."""

    reads: Literal["number", "text", "found"] = "text"
    options: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    """Settings that every level of real rows must give."""
    heeds: tuple[str, ...] = ()
    """Settings that a level may give, and otherwise takes from the next more trusted one."""
    synthesised: bool = False


_RULES = {
    ColumnRole.IDENTIFIER: _Rules(),
    ColumnRole.QUASI: _Rules(
        reads="found",
        options=("hierarchy", "bands", "bounds", "values", "censored"),
        needs=("k",),
        synthesised=True,
    ),
    ColumnRole.NUMERIC: _Rules(
        reads="number", options=("bounds", "censored"), needs=("noise",), synthesised=True
    ),
    ColumnRole.CATEGORY: _Rules(
        options=("values", "sensitive"), needs=("replace",), heeds=("k", "l", "t"), synthesised=True
    ),
    ColumnRole.WEIGHT: _Rules(
        reads="number", options=("bounds",), needs=("noise",), synthesised=True
    ),
    ColumnRole.PSEUDONYM: _Rules(),
    ColumnRole.KEEP: _Rules(),
}


class Column(Validated):
    role: ColumnRole
    hierarchy: str | None = Field(
        default=None, min_length=1, description='An ARX hierarchy file, or "prefix".'
    )
    bands: Annotated[float, Field(ge=1e-9, le=1e15, strict=True)] | Period | None = Field(
        default=None, description="The width of the narrowest range; for dates, in years."
    )
    bounds: tuple[Bound, Bound] | None = Field(
        default=None, description="The lowest and the highest value, from public knowledge."
    )
    values: Cells = Field(default=(), description="Values that are publicly known to be possible.")
    sensitive: bool = Field(default=True, description="Whether classes must be diverse in it.")
    censored: bool = Field(default=False, description="Cells such as >89 stand for their limit.")
    date_format: str | None = Field(default=None, description="How dates are written: %Y%m%d.")
    missing: Cells = Field(default=(), description="Values that stand for an empty cell.")
    levels: Names | None = Field(
        default=None, description="Only these levels, and those more trusted, get the column."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_role_alone(cls, given: Any) -> Any:
        return {"role": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _suits_role(self) -> Self:
        for option in sorted(self.model_fields_set - set(_RULES[self.role].options)):
            roles = [role for role, rules in _RULES.items() if option in rules.options]
            if roles and getattr(self, option) != type(self).model_fields[option].default:
                raise ValueError(f"only a {' or '.join(roles)} column has `{option}`; remove it")
        if self.hierarchy is not None and (self.bands or self.bounds or self.censored):
            raise ValueError("a `hierarchy` gives the labels, so remove bands, bounds and censored")
        if self.levels == ():
            raise ValueError('`levels` is empty; use role = "identifier" to leave the column out')
        if self.bounds:
            _check_bounds(*self.bounds, may_be_dates=self.role.reads == "found")
        return self

    @property
    def hierarchy_file(self) -> str | None:
        return None if self.hierarchy == PREFIX else self.hierarchy


class Policy(Validated):
    scale: Literal["rank", "linear"] = "rank"
    method: Literal["partition", "datafly"] = "partition"
    rotate: bool = False
    key: str | None = Field(default=None, description="Recognises rows from extract to extract.")
    person: str | None = Field(default=None, description="Tells whose each row is.")
    together: tuple[Names, ...] = Field(default=(), description="Categories replaced together.")
    file: dict[str, Any] = Field(default_factory=dict, description="How a client reads the file.")
    columns: dict[str, Column]
    withhold: dict[str, Cells] = Field(default_factory=dict)
    levels: dict[LevelName, Level] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_its_own_columns(self) -> Self:
        if not self.released:
            raise ValueError("every column is an identifier, so there is nothing to release")
        for word, name in (("person", self.person), ("key", self.key)):
            if name not in (
                None,
                *self.named(ColumnRole.IDENTIFIER),
                *self.named(ColumnRole.PSEUDONYM),
            ):
                raise ValueError(
                    f"the {word} column {name!r} must be in [columns] as an identifier or a "
                    "pseudonym: released as it is, it would tell whose each row is"
                )
        if unknown := [name for name in self.withhold if name not in self.columns]:
            raise ValueError(f"[withhold] names {listed(unknown)}, which is not in [columns]")
        grouped = {name for group in self.together for name in group}
        if unknown := sorted(grouped.difference(self.named(ColumnRole.CATEGORY))):
            raise ValueError(f"`together` names {listed(unknown)}, which is not a category column")
        return self

    @model_validator(mode="after")
    def _can_rotate(self) -> Self:
        numeric = self.named(ColumnRole.NUMERIC)
        if self.rotate and (self.scale != "linear" or len(numeric) < 2):
            raise ValueError('`rotate` needs `scale = "linear"` and two numeric columns')
        if self.rotate and (limited := [name for name in numeric if self.columns[name].levels]):
            raise ValueError(f"`rotate` mixes {listed(limited)} into the rest; remove its `levels`")
        return self

    @model_validator(mode="after")
    def _has_ordered_levels(self) -> Self:
        for name, column in self.columns.items():
            if unknown := [level for level in column.levels or () if level not in self.levels]:
                raise ValueError(
                    f"the column {name!r} is kept to {listed(unknown)}, which is not in [levels]"
                )
        try:
            self.complete_levels()
        except InvalidInput as error:
            raise ValueError(str(error)) from None
        return self

    def named(self, role: ColumnRole) -> list[str]:
        return [name for name, column in self.columns.items() if column.role == role]

    @property
    def released(self) -> list[str]:
        return [
            name for name, column in self.columns.items() if column.role != ColumnRole.IDENTIFIER
        ]

    @property
    def sensitive(self) -> list[str]:
        """The columns in which every class must be diverse."""
        return [
            name
            for name, column in self.columns.items()
            if "sensitive" in _RULES[column.role].options and column.sensitive
        ]

    @property
    def fewest_holders(self) -> int:
        """A value that fewer people hold is shown at no level, even one that is made later."""
        return min([FEWEST_PEOPLE, *(lv.k for lv in self.levels.values() if "k" in lv.given)])

    def shown(self, level: Level) -> list[str]:
        """The columns of a level's copy."""
        columns = {name: self.columns[name] for name in self.released}
        if level.synthetic:
            return [n for n, c in columns.items() if _RULES[c.role].synthesised and not c.levels]
        covered = {name for name, other in self.complete_levels().items() if level.covers(other)}
        return [n for n, c in columns.items() if not c.levels or covered.intersection(c.levels)]

    @property
    def settings(self) -> dict[str, list[str]]:
        """The settings that matter at a level of real rows, with the columns that each acts on."""
        acting: dict[str, list[str]] = {key: [] for key in Level.model_fields}
        for name, column in self.columns.items():
            for key in _RULES[column.role].needs + _RULES[column.role].heeds:
                acting[key].append(name)
        return {key: names for key, names in acting.items() if names}

    def complete_levels(self) -> dict[str, Level]:
        levels: dict[str, Level] = {}
        for name, level in sorted(self.levels.items(), key=lambda pair: self._strictness(pair[1])):
            levels[name] = self.admit(f"the level {name!r}", level, levels)
        return {name: levels[name] for name in self.levels}

    def admit(self, name: str, level: Level, others: Mapping[str, Level]) -> Level:
        """`level` with just the settings that matter, provided it is in order with `others`."""
        if level.synthetic:
            return level
        given, settings = level.given, self.settings
        for key in settings:
            needing = [n for n, column in self.columns.items() if key in _RULES[column.role].needs]
            if needing and key not in given:
                raise InvalidInput(
                    f"{name} gives no `{key}`, which is needed for {listed(needing)}"
                )
        level = Level.model_validate({key: given[key] for key in settings if key in given})
        if "k" in level.given and not self.named(ColumnRole.QUASI):
            # Here k only hides rare values, so one that is too low for its place is raised.
            rest = Level.model_validate({key: v for key, v in level.given.items() if key != "k"})
            level = level.model_copy(update={"k": max(level.k, inherited(rest, ["k"], others).k)})
        level = inherited(level, list(settings), others)
        check_order(name, level, others, settings)
        return level

    def _strictness(self, level: Level) -> list[float]:
        """Puts a level after those from which it may take what it omits."""
        needed = {key for column in self.columns.values() for key in _RULES[column.role].needs}
        return [level.strictness(key) for key in sorted(needed)]

    def check_columns(self, present: Sequence[str]) -> None:
        """Every column must have a role, and every role a column."""
        if len(set(present)) < len(present):
            twice = sorted({name for name in present if present.count(name) > 1})
            raise InvalidInput(f"more than one column is named {listed(twice)}; rename them")
        unruled = [name for name in present if name not in self.columns]
        absent = [name for name in self.columns if name not in present]
        if unruled:
            near = get_close_matches(unruled[0], absent, n=1)
            raise InvalidInput(
                f"the policy gives no role to the column {listed(unruled)}"
                + (f" (it has {near[0]!r}, which the table lacks)" if near else "")
                + '; add it under [columns], with role = "identifier" to leave it out'
            )
        if absent:
            raise InvalidInput(
                f"the policy names the column {listed(absent)}, which the table lacks; "
                f"the table has {listed(present, 20)}"
            )


def _check_bounds(low: float | str, high: float | str, may_be_dates: bool) -> None:
    ends: list[Any] = [low, high]
    if isinstance(low, str) or isinstance(high, str):
        try:
            ends = [date.fromisoformat(str(end)) for end in ends if may_be_dates]
        except ValueError:
            ends = []
    if not ends:
        dates = ", or two dates such as 1990-12-31" if may_be_dates else ""
        raise ValueError(f"`bounds` must be two numbers{dates}")
    if not ends[0] < ends[1]:
        raise ValueError("the first of `bounds` must be lower than the second")


def _is_list(cells: object) -> bool:
    return isinstance(cells, list | tuple)
