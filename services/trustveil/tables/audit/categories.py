"""An attacker who guesses a category from its copies, its frequencies and the replacement rates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.tables.audit.classes import Codes
from trustveil.tables.cells import Cells, decode_dictionary
from trustveil.tables.resolution import Doubles

_NEVER = 1e-12
_IMPOSSIBLE = 1e-300


@dataclass(frozen=True, eq=False)
class Category:
    domain: Cells
    shares: Doubles
    """Of each value, and then 0 for any value that the true column lacks."""

    @classmethod
    def of(cls, cells: Cells) -> Self:
        counted = pc.value_counts(cells)
        shares = np.append(np.asarray(counted.field("counts")) / len(cells), 0)
        return cls(decode_dictionary(counted.field("values")), shares)

    def codes(self, cells: Cells) -> Codes:
        found = pc.index_in(decode_dictionary(cells), self.domain)
        return np.asarray(found.cast(pa.int64()).fill_null(len(self.domain)))

    def guessed(self, truth: Codes, copies: Sequence[Codes], rates: Sequence[float]) -> float:
        """The share guessed right, from the first copy or from all, whichever does better."""
        guesses = (self._likeliest(copies[:count], rates[:count]) for count in {1, len(copies)})
        return max(float(np.mean(guess == truth)) for guess in guesses)

    def _likeliest(self, copies: Sequence[Codes], rates: Sequence[float]) -> Codes:
        """Bayes's rule for independent copies. Only a value shown, or the commonest, can win."""
        candidates = np.array([*copies, np.full_like(copies[0], self.shares.argmax())])
        odds = np.log(self.shares + _IMPOSSIBLE)[candidates]
        for shown, rate in zip(copies, rates, strict=True):
            odds += (candidates == shown) * np.log1p(
                (1 - rate) * len(self.domain) / (rate + _NEVER)
            )
        likeliest: Codes = np.take_along_axis(candidates, odds.argmax(0)[None], 0)[0]
        return likeliest
