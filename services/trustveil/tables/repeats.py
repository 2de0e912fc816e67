"""Draws that are the same whenever one person has the same value, in whichever batch.

Several independent draws of one value could be averaged, or outvote each other. So in a table with
a `person` column, a cell's randomness is AES, under the table's secret key, of its person and its
value. That needs no look at earlier batches. What is drawn is stored like any other draw.
"""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray
from scipy.special import ndtri

from trustveil.arrays.rows import Ints
from trustveil.tables.cells import Cells, number_values
from trustveil.tables.resolution import Doubles

Seeds: TypeAlias = NDArray[np.uint64]
KEY_BYTES = 16
_FINEST = 2**-9
"""A noise level is rounded up by at most this share of itself, to a point of a binary grid."""


def person_ids(cells: Cells, key: bytes) -> Seeds:
    """A keyed hash of each row's person, unless the cells are such hashes already.

    Rows with no person may all be one person's, so they count as one.
    """
    if cells.type == pa.uint64():
        return np.asarray(cells.fill_null(0))
    values, codes = number_values(cells)
    hashes = [_hashed(text or "", key) for text in values.cast(pa.string()).to_pylist()]
    return np.array(hashes, np.uint64)[codes]


@dataclass(frozen=True, eq=False)
class PersonDraws:
    key: bytes
    ids: Seeds
    """Of the person of each row of a batch."""

    @cached_property
    def people(self) -> Ints:
        return np.unique(self.ids, return_inverse=True)[1]

    def seeds(self, purpose: str, values: NDArray[Any], given: Seeds | None = None) -> Seeds:
        """A seed for each row: the same for the same person, purpose, value and `given` seed."""
        numbers = np.nan_to_num(values + 0.0, nan=np.inf)
        start = self._mixed(self.ids if given is None else given, _hashed(purpose, self.key))
        return self._mixed(start, numbers.view(np.uint64))

    def uniform(self, seeds: Seeds, counter: int = 0) -> Doubles:
        """Strictly between 0 and 1, and independent from one `counter` to the next."""
        return ((self._mixed(seeds, counter) >> 12) + 0.5) / 2.0**52

    def brownian(self, seeds: Seeds, time: float) -> Doubles:
        """Each seed's Brownian path at this time, by Levy's construction, so in any order."""

        def normal(at: float) -> Doubles:
            return np.asarray(ndtri(self.uniform(seeds, int(np.float64(at).view(np.uint64)))))

        low, high, at_low, at_high = 0.0, 1.0, np.zeros(len(seeds)), normal(1.0)
        while high < time:
            low, high, at_low = high, 2 * high, at_high
            at_high = at_low + math.sqrt(low) * normal(high)
        while high > time and high - low > high * _FINEST:
            middle = (low + high) / 2
            at_middle = (at_low + at_high) / 2 + math.sqrt(high - low) / 2 * normal(middle)
            if middle < time:
                low, at_low = middle, at_middle
            else:
                high, at_high = middle, at_middle
        return at_high

    def _mixed(self, first: Seeds, second: Seeds | int) -> Seeds:
        blocks = np.empty((len(first), 2), "<u8")
        blocks[:, 0], blocks[:, 1] = first, second
        # One block for each input: this is AES as a pseudorandom function, not encryption.
        cipher = Cipher(algorithms.AES(self.key), modes.ECB()).encryptor()
        return np.frombuffer(cipher.update(blocks.tobytes()), "<u8")[::2]


def _hashed(text: str, key: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8, key=key).digest())
