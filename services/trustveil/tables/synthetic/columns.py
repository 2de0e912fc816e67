"""A column as distinct values, each of which is read as text, a number or a date by itself.

A column's type depends on all its cells, since one word turns a column of numbers into text. So
the type is never used, and the group of a row depends on that row's cell alone.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trustveil.tables.policy import Cell
from trustveil.tables.resolution import Doubles
from trustveil.tables.synthetic.budget import Counts
from trustveil.tables.synthetic.facts import Axis
from trustveil.tables.synthetic.steps import SECONDS_A_DAY, Form

Groups: TypeAlias = NDArray[np.integer[Any]]
_MOST_DECIMALS = 12
FORMS = (
    Form("text"),
    Form("date"),
    Form("time"),
    *(Form("number", decimals) for decimals in range(_MOST_DECIMALS + 1)),
)
_NUMBER = r"^[-+]?(0|[1-9]\d{0,99})(\.\d+)?([eE][-+]?\d\d?)?$"
"""With a leading zero it is a code."""
_MOMENT = r"^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d:\d\d)(?:\.\d+)?(?:Z|[-+][\d:]+)?)?$"


class CodedColumn:
    def __init__(self, cells: "pa.Array[Any] | pa.ChunkedArray[Any]") -> None:
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        coded = cells if isinstance(cells, pa.DictionaryArray) else cells.dictionary_encode()
        self._values: pa.Array[Any] = pa.concat_arrays(
            [coded.dictionary, pa.nulls(1, coded.dictionary.type)]
        )
        codes = coded.indices.cast(pa.int32()).fill_null(len(coded.dictionary))
        self._codes: NDArray[np.int32] = np.asarray(codes)

    @classmethod
    def of_texts(cls, texts: Iterable[str | None]) -> Self:
        return cls(pa.array(list(texts), pa.string()))

    def groups(self, axis: Axis) -> Groups:
        """Each row's group."""
        return self._value_groups(axis)[self._codes]

    def counts(self, axis: Axis) -> Counts:
        return self._tally(self._value_groups(axis), len(axis))

    def numbers(self) -> Doubles:
        """Each row's number, or its days since 1970; NaN if it is neither."""
        return self._numbers[self._codes]

    def form_counts(self) -> Counts:
        """How many filled cells are written in each of `FORMS`."""
        numbers = self._numbers
        forms = np.full(len(numbers), len(FORMS) - 1)
        undecided = np.arange(len(numbers))
        for decimals in range(_MOST_DECIMALS):
            scaled = numbers[undecided] * 10.0**decimals
            is_whole = np.abs(scaled - np.rint(scaled)) <= 1e-15 * np.abs(scaled)
            forms[undecided[is_whole]] = FORMS.index(Form("number", decimals))
            undecided = undecided[~is_whole]
        is_moment = ~np.isnan(self._days)
        forms[is_moment] = np.where(
            numbers[is_moment] % 1, FORMS.index(Form("time")), FORMS.index(Form("date"))
        )
        forms[np.isnan(numbers)] = FORMS.index(Form("text"))
        forms[self._is_empty] = len(FORMS)
        return self._tally(forms, len(FORMS) + 1)[:-1]

    def unlisted(self, listed: Iterable[str]) -> tuple["pa.Array[Any]", Counts]:
        """The values that occur and are not `listed`, with their counts. This is not private."""
        coded = self._texts.dictionary_encode("encode")
        counts = self._tally(np.asarray(coded.indices), len(coded.dictionary))
        is_listed = pc.is_in(coded.dictionary, pa.array([None, "", *listed], pa.string()))
        wanted = np.flatnonzero((counts > 0) & ~np.asarray(is_listed))
        return coded.dictionary.take(wanted), counts[wanted]

    def _value_groups(self, axis: Axis) -> Groups:
        rest = len(axis) - 1
        if axis.edges:
            groups = np.searchsorted(axis.edges, self._numbers, "right")
            if axis.clamped:
                groups = groups.clip(1, rest - 1)
            groups[np.isnan(self._numbers) | (groups == 0)] = rest
        else:
            places = pc.index_in(self._texts, pa.array(axis.values, pa.string()))
            groups = np.asarray(places.fill_null(rest - 1), np.intp) + 1
        groups[self._is_empty] = 0
        return groups

    def _tally(self, groups: Groups, size: int) -> Counts:
        return np.bincount(groups, self._frequencies, size).astype(np.int64)

    @cached_property
    def _frequencies(self) -> Counts:
        return np.bincount(self._codes, minlength=len(self._values))

    @cached_property
    def _is_number_typed(self) -> bool:
        return pa.types.is_integer(self._values.type) or pa.types.is_floating(self._values.type)

    @cached_property
    def _texts(self) -> "pa.Array[Any]":
        return self._values.cast(pa.string())

    @cached_property
    def _is_empty(self) -> NDArray[np.bool_]:
        if self._is_number_typed:
            return np.asarray(self._values.is_null(nan_is_null=True))
        return np.asarray(pc.equal(self._texts, pa.scalar("")).fill_null(True))

    @cached_property
    def _numbers(self) -> Doubles:
        if self._is_number_typed:
            return _doubles(self._values)
        numbers = _doubles(_matching(self._texts, _NUMBER))
        return np.where(np.isnan(numbers), self._days, numbers)

    @cached_property
    def _days(self) -> Doubles:
        if self._is_number_typed:
            return np.full(len(self._values), np.nan)
        # A bare date gains a midnight, and the time that is then too much is cut off.
        written = pc.replace_substring_regex(
            _matching(self._texts, _MOMENT), _MOMENT, r"\1 \200:00:00"
        )
        moments = pc.strptime(
            pc.utf8_slice_codeunits(written, 0, 19), "%Y-%m-%d %H:%M:%S", "s", error_is_null=True
        )
        return _doubles(moments.cast(pa.int64())) / SECONDS_A_DAY


def texts_of(values: Iterable[Cell]) -> list[str]:
    """A policy's values as a column's are spelt."""
    return [pa.scalar(value).cast(pa.string()).as_py() for value in values if value != ""]


def _matching(texts: "pa.Array[Any]", pattern: str) -> "pa.Array[Any]":
    matches: pa.Array[Any] = pc.if_else(
        pc.match_substring_regex(texts, pattern), texts, pa.scalar(None, pa.string())
    )
    return matches


def _doubles(cells: "pa.Array[Any]") -> Doubles:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
