"""What a column's values say about it."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.rows import Floats, Ints
from trustveil.tables.cells import Cells

_NUMBER = r"[-+]?[$€£]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?"
_CENSORED = rf"[<>≤≥]=? ?{_NUMBER}|{_NUMBER} ?\+"
_PLACEHOLDER = r"(?i)na|n/a|#n/a|nan|null|none|\\n|\?|-|\.[a-z]?"
_NO_ANSWER = ("refused", "unknown", "missing", "don't know", "not applicable", "not done")
_DIGIT_DATES = ("%Y%m%d", "%d%m%Y", "%m%d%Y", "%Y%m%d%H%M%S")
_CODE_WIDTHS = range(2, 9)
_MOST_DATES_TRIED = 2000


@dataclass(frozen=True, eq=False)
class ColumnValues:
    cells: Cells

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.null_count

    @cached_property
    def _counted(self) -> pa.StructArray:
        return pc.value_counts(self.cells.drop_null())

    @property
    def distinct(self) -> int:
        return len(self._counted)

    @property
    def counts(self) -> Ints:
        return np.asarray(self._counted.field("counts"))

    @property
    def repeats(self) -> bool:
        return self.distinct < self.filled

    @cached_property
    def _text(self) -> Cells:
        return self._counted.field("values").cast(pa.string())

    def share(self, pattern: str) -> float:
        """Of the filled cells that match whole."""
        matching = np.asarray(pc.match_substring_regex(self._text, f"^(?:{pattern})$"))
        return float(self.counts[matching].sum() / self.filled)

    @property
    def is_typed_number(self) -> bool:
        kind = self.cells.type
        return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)

    @cached_property
    def is_number(self) -> bool:
        """Numbers, or text that is numbers but for limits and a few words. V57 or 007 is a code."""
        if self.is_typed_number:
            return True
        figures = self.share(f"{_NUMBER}|{_CENSORED}")
        codes = self.share(r"\pL+\d[\d.]*|\+.*|0\d.*|\d{19,}|.*\d\.\d+\.\d+\.\d.*")
        worded = 1 - figures - self.share(_PLACEHOLDER) - self.share(f"(?i){'|'.join(_NO_ANSWER)}")
        return self.share(_NUMBER) > 0.2 and worded <= 0.2 and not codes and self.distinct > 6

    @property
    def is_censored(self) -> bool:
        return not self.is_typed_number and self.share(_CENSORED) > 0

    @property
    def has_other_words(self) -> bool:
        known = f"{_NUMBER}|{_CENSORED}|(?i:{'|'.join(_NO_ANSWER)})|(?:{_PLACEHOLDER})"
        return not self.is_typed_number and self.share(known) < 1

    @cached_property
    def numbers(self) -> Floats:
        """The distinct plain numbers, in order."""
        values = self._counted.field("values")
        if not self.is_typed_number:
            values = self._text.filter(pc.match_substring_regex(self._text, r"^-?\d+(\.\d+)?$"))
        return np.sort(np.asarray(values.cast(pa.float64(), safe=False)))

    @property
    def is_whole(self) -> bool:
        return self.is_typed_number and bool((self.numbers % 1 == 0).all())

    @property
    def runs_in_order(self) -> bool:
        """Whole numbers that count up through the file, as serial numbers do."""
        if not self.is_whole or np.ptp(self.numbers) > 1.2 * self.distinct:
            return False
        return not self.repeats or bool((np.diff(np.asarray(self.cells.drop_null())) >= 0).all())

    def missing_codes(self) -> list[float | str]:
        """Customary codes for no answer, such as 999 or -9, that stand apart from the numbers.

        A code's whole family is given, so the list does not show which of them occur.
        """
        families: list[list[float]] = [
            [int(digit * (width - 1) + last) for digit, last in ("77", "88", "97", "98", "99")]
            for width in _CODE_WIDTHS
        ]
        families += [[99.9], [999.9], [9999.9]]
        negative = [*range(-1, -10, -1), -77, -88, -99, -999, -9999]
        customary = np.isin(self.numbers, [*chain(*families), *negative])
        rest, found = self.numbers[~customary], self.numbers[customary]
        codes: list[float | str] = []
        if len(rest) > 2:
            for family in families:
                if any(self._stands_apart(code, rest.max()) for code in found if code in family):
                    codes += [code for code in family if code > rest.max()]
            below = found[found < 0]
            # Numbers that run on through zero, such as -3 to 20, are a scale.
            if rest.min() >= 0 and len(below) and not np.isin([-2, -3, -4], below).all():
                codes += negative
        if not self.is_typed_number and self.share(f"(?i){'|'.join(_NO_ANSWER)}"):
            codes += _NO_ANSWER
        return codes

    def _stands_apart(self, code: float, highest: float) -> bool:
        """Far above the other numbers, or a little above them and far commoner."""
        holders = self.share(re.escape(f"{code:.9g}")) * self.filled
        heaped = holders >= max(5, 3 * np.median(self.counts))
        return bool(code >= 1.5 * highest or (heaped and code > highest + 5))

    def date_formats(self) -> list[str]:
        """The ways in which every cell, but for a row of noughts or nines, is a date."""
        if self.share(r"\d{7,8}|\d{14}|0+") < 1:
            return []
        cells = self._text.filter(pc.invert(pc.match_substring_regex(self._text, "^(0+|9+)$")))
        tried = [str(cell).zfill(8) for cell in cells[:_MOST_DATES_TRIED].to_pylist()]
        return [form for form in _DIGIT_DATES if tried and all(_is_date(c, form) for c in tried)]


def _is_date(cell: str, form: str) -> bool:
    try:
        moment = datetime.strptime(cell, form)
    except ValueError:
        return False
    return 1880 <= moment.year <= 2100 and moment.strftime(form) == cell
