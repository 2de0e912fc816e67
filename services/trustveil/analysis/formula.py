"""Formulas such as `Diabetes[Yes] ~ Age + C(Race) + BMI`. They are matched as text, never run."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches

from trustveil.errors import InvalidInput, listed

_LONGEST = 10_000
_QUOTED = "`[^`]*`"


@dataclass(frozen=True)
class Mention:
    column: str
    as_groups: bool = False
    """Written `C(column)`: each value is a group, even if the values are numbers."""
    value: str | None = None
    """Written `column[value]`: 1 for that value and 0 for any other."""


@dataclass(frozen=True)
class Formula:
    outcome: Mention
    predictors: tuple[Mention, ...]


def parse_formula(text: str, columns: Collection[str]) -> Formula:
    """Names may hold spaces and hyphens. One that holds + or ~ goes between backticks."""
    if len(text) > _LONGEST:
        raise InvalidInput(f"a formula may have {_LONGEST:,} characters at most")
    if text.count("`") % 2:
        raise InvalidInput("the formula has a backtick that is never closed")
    sides = _split(text, "~")
    if len(sides) != 2:
        raise InvalidInput('a formula has an outcome, one ~ and the predictors: "BMI ~ Age + Sex"')
    predictors = [term for term in _split(sides[1], "+") if term != "1" or term in columns]
    return Formula(
        _mention(sides[0], columns), tuple(_mention(term, columns) for term in predictors)
    )


def column_named(name: str, columns: Collection[str]) -> str:
    if name in columns:
        return name
    by_case = {column.casefold(): column for column in columns}
    near = get_close_matches(name[:200].casefold(), by_case, n=1)
    raise InvalidInput(
        f"the copy has no column {name[:200]!r}; "
        + (f"did you mean {by_case[near[0]]!r}?" if near else f"it has {listed(list(columns), 20)}")
    )


def _split(text: str, separator: str) -> list[str]:
    """At each separator that is outside backticks."""
    masked = re.sub(_QUOTED, lambda quoted: "_" * len(quoted[0]), text)
    pieces, start = [], 0
    for piece in masked.split(separator):
        pieces.append(text[start : start + len(piece)].strip())
        start += len(piece) + 1
    return pieces


def _mention(term: str, columns: Collection[str]) -> Mention:
    if not term:
        raise InvalidInput("the formula lacks a column's name beside a ~ or a +")
    if _unquoted(term) in columns:
        return Mention(_unquoted(term))
    if term.startswith("C(") and term.endswith(")"):
        return Mention(column_named(_unquoted(term[2:-1]), columns), as_groups=True)
    if indicator := re.fullmatch(rf"({_QUOTED}|[^\[`]+)\[(.*)\]", term, re.DOTALL):
        column = column_named(_unquoted(indicator[1]), columns)
        return Mention(column, as_groups=True, value=_unquoted(indicator[2]))
    if term == "0" or re.search(r"[*:^/()|]|- ?1$", re.sub(_QUOTED, "", term)):
        raise InvalidInput(
            f"{term[:200]!r} is not a column. A formula is a sum of columns with an intercept: "
            "the correction for noise does not hold for interactions or transformed columns"
        )
    return Mention(column_named(_unquoted(term), columns))


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text
