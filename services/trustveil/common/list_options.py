"""What a caller asks of a list of recommendations, from the client to the peer."""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias, TypedDict

from trustveil.common.ids import require_text
from trustveil.errors import InvalidInput, LimitExceeded

Conditions: TypeAlias = Mapping[str, str] | Iterable[tuple[str, str]]
DEFAULT_COUNT = 10
MAX_COUNT = 1000
MAX_REASONS = 10
MAX_USERS_IN_A_CALL = 256
MAX_ENTRIES_IN_A_CALL = 10_000
MAX_CONDITIONS = 32
MAX_NAMED_ITEMS = 10_000
"""In a basket, or among the exclusions."""
_CONDITION_RULE = "each condition is an attribute and a value, both as text"


class ListChoices(TypedDict, total=False):
    """The keyword arguments of the client's methods that give lists; see `ListOptions`."""

    reasons: int
    where: Conditions
    exclude: Iterable[str]
    offset: int


@dataclass(frozen=True)
class ListOptions:
    count: int = DEFAULT_COUNT
    engine: str = ""
    reasons: int = 0
    """How many of the asker's own items to name for each entry."""
    where: tuple[tuple[str, str], ...] = ()
    """Attributes, each with a value that an item must have, or several with `|` between them."""
    exclude: tuple[str, ...] = ()
    offset: int = 0
    """How many of the best items to pass over, for a later page."""

    def __post_init__(self) -> None:
        require_whole("the number of recommendations", self.count, least=1)
        require_whole("the offset", self.offset)
        require_whole("the number of reasons", self.reasons)
        require_text(self.engine, rule="an engine is named by text")
        require_text(
            *(text for condition in self.where for text in condition), rule=_CONDITION_RULE
        )
        if self.offset + self.count > MAX_COUNT:
            raise LimitExceeded(f"a list goes on for at most {MAX_COUNT:,} recommendations")
        if self.reasons > MAX_REASONS:
            raise LimitExceeded(f"a recommendation names at most {MAX_REASONS} reasons")
        if len(self.where) > MAX_CONDITIONS:
            raise LimitExceeded(f"a list has at most {MAX_CONDITIONS} conditions")

    @property
    def is_narrowed(self) -> bool:
        return bool(self.where or self.exclude or self.offset)

    @classmethod
    def of(
        cls,
        count: int,
        engine: str = "",
        *,
        reasons: int = 0,
        where: Conditions = (),
        exclude: Iterable[str] = (),
        offset: int = 0,
    ) -> Self:
        """From the looser forms that a program may pass."""
        try:
            pairs = where.items() if isinstance(where, Mapping) else where
            conditions = tuple((attribute, value) for attribute, value in pairs)
        except (TypeError, ValueError):
            raise InvalidInput(_CONDITION_RULE) from None
        return cls(count, engine, reasons, conditions, item_list(exclude), offset)


def item_list(items: Iterable[str]) -> tuple[str, ...]:
    """A lone id is one item, and not a row of letters."""
    ids = tuple(items) if isinstance(items, Iterable) and not isinstance(items, str) else (items,)
    require_text(*ids)
    if len(ids) > MAX_NAMED_ITEMS:
        raise LimitExceeded(f"a request names at most {MAX_NAMED_ITEMS:,} items")
    return ids


def require_whole(name: str, number: int, least: int = 0) -> None:
    try:
        if operator.index(number) >= least:
            return
    except TypeError:
        pass
    raise InvalidInput(f"{name} is a whole number from {least} up, not {number!r:.40}")
