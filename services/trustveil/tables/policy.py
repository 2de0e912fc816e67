"""What an owner decides about a table: each column's role, and the levels of trust."""

from collections.abc import Sequence
from difflib import get_close_matches
from enum import StrEnum
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from trustveil.common.validation import Validated
from trustveil.errors import InvalidInput, listed
from trustveil.tables.levels import Level, check_order

PREFIX = "prefix"
"""In place of a hierarchy file: hide a code's characters from the right."""

Cell: TypeAlias = bool | int | float | str
Cells = Annotated[tuple[Cell, ...], BeforeValidator(lambda c: c if _is_list(c) else [c])]
LevelName = Annotated[str, StringConstraints(min_length=1, max_length=100)]


class Role(StrEnum):
    IDENTIFIER = "identifier"
    QUASI = "quasi"
    NUMERIC = "numeric"
    CATEGORY = "category"
    KEEP = "keep"


_SETTINGS = {"noise": Role.NUMERIC, "k": Role.QUASI, "replace": Role.CATEGORY}


class Column(Validated):
    role: Role
    hierarchy: str | None = Field(
        default=None, description='For a quasi column: an ARX hierarchy file, or "prefix".'
    )
    values: Cells = Field(
        default=(), description="For a category column: values that appended rows may bring."
    )
    missing: Cells = Field(default=(), description="Values that stand for an empty cell.")

    @model_validator(mode="before")
    @classmethod
    def _from_role_alone(cls, given: Any) -> Any:
        return {"role": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _suits_role(self) -> Self:
        if self.hierarchy is not None and self.role != Role.QUASI:
            raise ValueError("only a quasi column has a hierarchy; remove it")
        if self.values and self.role != Role.CATEGORY:
            raise ValueError("only a category column has `values`; remove them")
        return self

    @property
    def hierarchy_file(self) -> str | None:
        return None if self.hierarchy == PREFIX else self.hierarchy


class Policy(Validated):
    scale: Literal["rank", "linear"] = "rank"
    method: Literal["partition", "datafly"] = "partition"
    rotate: bool = False
    person: str | None = None
    file: dict[str, Any] = Field(default_factory=dict, description="How a client reads the file.")
    columns: dict[str, Column]
    withhold: dict[str, Cells] = Field(default_factory=dict)
    levels: dict[LevelName, Level] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if not self.released:
            raise ValueError("every column is an identifier, so there is nothing to release")
        if self.rotate and (self.scale != "linear" or len(self.named(Role.NUMERIC)) < 2):
            raise ValueError('`rotate` needs `scale = "linear"` and two numeric columns')
        if self.person is not None and self.person not in self.named(Role.IDENTIFIER):
            raise ValueError(
                f"the person column {self.person!r} must be in [columns] as an identifier: "
                "released, it would tie a person's rows together"
            )
        if unknown := [name for name in self.withhold if name not in self.columns]:
            raise ValueError(f"[withhold] names {listed(unknown)}, which is not in [columns]")
        try:
            self.complete_levels()
        except InvalidInput as error:
            raise ValueError(str(error)) from None
        return self

    def named(self, role: Role) -> list[str]:
        return [name for name, column in self.columns.items() if column.role == role]

    @property
    def released(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.role != Role.IDENTIFIER]

    @property
    def settings(self) -> dict[str, list[str]]:
        """The settings that a level needs, with the columns that each acts on."""
        return {key: names for key, role in _SETTINGS.items() if (names := self.named(role))}

    def complete_levels(self) -> dict[str, Level]:
        levels: dict[str, Level] = {}
        for name, level in self.levels.items():
            levels[name] = self.admit(f"the level {name!r}", level, levels)
        return levels

    def admit(self, name: str, level: Level, others: dict[str, Level]) -> Level:
        """`level` with just the settings that matter, provided it is in order with `others`."""
        level = level.complete(name, self.settings)
        check_order(name, level, others, self.settings)
        return level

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


def _is_list(cells: object) -> bool:
    return isinstance(cells, list | tuple)
