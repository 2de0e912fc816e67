"""A copy's cells, read alike whether they came from CSV, a workbook, Parquet or a DataFrame."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trustveil.errors import InvalidInput
from trustveil.tables.resolution import Doubles
from trustveil.tables.synthetic.columns import CodedColumn

MOST_GROUPS = 200
_DEFUSED = re.compile(r"^'(?=\s*[-=+@]|[\t\r])")
_MIDNIGHT = re.compile(r"(?<=^\d{4}-\d\d-\d\d) 00:00:00(\.0+)?$")
_DAYS_A_YEAR = 365.2425


class NoValidAnswer(InvalidInput):
    """The copy cannot answer this question with an interval that can be trusted."""


@dataclass(frozen=True, eq=False)
class Labels:
    """A column's distinct cells as text, and which of them each row has. None is an empty cell."""

    texts: list[str | None]
    codes: NDArray[np.intp]

    @classmethod
    def of(cls, cells: "pa.ChunkedArray[Any]") -> Self:
        coded = cells.cast(pa.string()).combine_chunks().dictionary_encode("encode")
        return cls(
            list(map(restored, coded.dictionary.to_pylist())), np.asarray(coded.indices, np.intp)
        )


@dataclass(frozen=True)
class Coding:
    """How a column enters an estimate: as one number, or as an indicator for each of its groups."""

    column: str
    groups: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return 1 if self.groups is None else len(self.groups)

    def encode(self, texts: Sequence[str | None]) -> tuple[Doubles, NDArray[np.bool_]]:
        """A row of values for each text, and whether it is a number or one of the groups."""
        if self.groups is None:
            numbers = quantities(texts)
            return np.nan_to_num(numbers)[:, None], ~np.isnan(numbers)
        places = {identity(group): at for at, group in enumerate(self.groups)}
        found = np.array([places.get(identity(text), -1) for text in texts], int)
        return (found[:, None] == np.arange(len(self))).astype(float), found >= 0


def restored(text: str | None) -> str | None:
    """Without what a file format added: CSV's apostrophe before a formula, or a date's midnight."""
    return _MIDNIGHT.sub("", _DEFUSED.sub("", text)) if text else None


def identity(text: str | None) -> str | float | None:
    """Equal for two spellings of one value, such as 1.50 and 1.5, or TRUE and true."""
    if text is None or text.lower() in ("true", "false"):
        return text and text.lower()
    return float(text) if re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", text) else text


def quantities(texts: Sequence[str | None]) -> Doubles:
    """Numbers as they are and dates in years, such as 1987.5. Anything else is NaN."""
    numbers = CodedColumn.of_texts(texts).numbers()
    is_date = np.array([bool(re.match(r"\d{4}-\d\d-", text or "")) for text in texts], bool)
    return np.where(is_date, 1970 + numbers / _DAYS_A_YEAR, numbers)


def are_quantities(texts: Sequence[str]) -> bool:
    return bool(texts) and not np.isnan(quantities(texts)).any()


def groups_of(column: str, texts: Sequence[str]) -> tuple[str, ...]:
    """The distinct values in order: by size if they are numbers, and else alphabetically."""
    distinct = sorted({identity(text): text for text in texts}.values())
    if len(distinct) > MOST_GROUPS:
        raise NoValidAnswer(
            f"{column!r} has {len(distinct):,} values, and at most {MOST_GROUPS} can be groups"
        )
    if are_quantities(distinct):
        return tuple(distinct[at] for at in np.argsort(quantities(distinct)))
    return tuple(distinct)


def numbers_of(column: str, cells: "pa.ChunkedArray[Any]") -> Doubles:
    """NaN is an empty cell."""
    try:
        numbers = np.array(cells.cast(pa.float64(), safe=False).to_numpy(), float)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        numbers = np.array([np.inf])
    if np.isinf(numbers).any():
        raise InvalidInput(
            f"{column!r} should hold finite numbers, so this is not the copy as released"
        )
    return numbers
