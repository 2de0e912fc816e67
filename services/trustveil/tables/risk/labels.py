"""Which true values a released cell stands for.

The values are put in an order in which every label covers a run of them: numbers and dates
ascending, codes alphabetically, and the values of a hierarchy by their place in it.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.rows import Floats, Ints
from trustveil.tables.cells import Cells, decode_dictionary, distinct

HIDDEN = "*"
_RANGE = re.compile(r"(?P<low>\S+) (?:to (?P<high>\S+)|or more)|(?P<top>\S+) or less")


class OrderedValues:
    def __init__(self, truth: Cells, hierarchy: Sequence[Sequence[str | None]] = ()) -> None:
        self.values = distinct(truth)
        paths = {row[0] or None: [label for label in row if label] for row in hierarchy}
        if paths:
            lines = [paths.get(text, [])[::-1] for text in as_text(self.values).to_pylist()]
            self.values = self.values.take(sorted(range(len(lines)), key=lines.__getitem__))
        self.ranks: Ints = np.asarray(pc.index_in(decode_dictionary(truth), self.values))
        """Each true cell's place among `values`."""
        texts = as_text(self.values).to_pylist()
        self._runs: dict[str | None, tuple[int, int]] = {}
        for rank, text in enumerate(texts):
            for label in (text, *paths.get(text, ())):
                self._runs[label] = self._runs.get(label, (rank,))[0], rank + 1
        self._is_number = is_number(self.values.type)
        self._filled: list[Any] = [text for text in texts if text is not None]
        if self._is_number:
            self._filled = list(map(float, self._filled))

    def runs(self, released: Cells) -> tuple[Ints, Ints]:
        """For each cell, the rank of the first value that it covers, and one beyond the last."""
        labels = distinct(released)
        runs = np.array([self._run(label) for label in as_text(labels).to_pylist()])
        first, beyond = runs[np.asarray(pc.index_in(decode_dictionary(released), labels))].T
        return first, beyond

    def _run(self, label: str | None) -> tuple[int, int]:
        values = self._filled
        if label == HIDDEN:
            return 0, len(self.values)
        if label is None or label in self._runs:
            return self._runs.get(label, (0, 0))
        if label.endswith(HIDDEN) and not self._is_number:
            low = high = label.rstrip(HIDDEN)
        elif ends := _RANGE.fullmatch(label):
            low, high = ends["low"], ends["high"] or ends["top"]
        else:
            return 0, 0
        # Dates and times sort as text, and a day covers every moment that begins with it.
        start = low and (float(low) if self._is_number else low)
        end = high and (float(high) if self._is_number else f"{high}\U0010ffff")
        return (
            bisect_left(values, start) if low else 0,
            bisect_right(values, end) if high else len(values),
        )


def as_text(cells: Cells) -> Cells:
    return decode_dictionary(cells).cast(pa.string())


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_date(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)


def positions(cells: Cells) -> "Floats | None":
    """Numbers as they are and dates as days, with NaN for an empty cell; None for other kinds."""
    cells = decode_dictionary(cells)
    if is_date(cells.type):
        cells = cells.cast(pa.date32(), safe=False).cast(pa.int32())
    if not is_number(cells.type):
        return None
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
