"""Keyed 64-bit hashes of cells and rows, by which an owner recognises rows without their names.

Neither the order of rows and columns nor the file's format changes a hash. An empty cell hashes
to 0. Stored hashes outlive the code that made them, so these functions must never change.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trustveil.arrays.rows import Ints
from trustveil.tables.cells import Cells, column_array, value_type
from trustveil.tables.policy import ColumnRole, Policy

Hashes: TypeAlias = NDArray[np.uint64]
_ROWS_AT_ONCE = 2**15
_NUMERAL = r"^-?\d+(\.\d+)?([eE][-+]?\d{1,2})?$"


@dataclass(frozen=True, eq=False)
class HashedRows:
    """Rows that fit their policy, with hashes that are computed when they are first needed."""

    table: pa.Table
    policy: Policy
    secret: bytes

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def identifiers(self) -> dict[str, Hashes]:
        """The identifier and pseudonym columns. They are text, so 007 is not 7."""
        return {
            name: _hasher(column_array(self.table, name), self.secret, as_text=True)(slice(None))
            for name in self.table.column_names
            if self.policy.columns[name].role in (ColumnRole.IDENTIFIER, ColumnRole.PSEUDONYM)
        }

    @cached_property
    def content(self) -> Hashes:
        """One hash for each row, of all its other cells."""
        return self.content_of(self.content_columns)

    def content_of(self, names: Iterable[str]) -> Hashes:
        total = np.zeros(len(self), np.uint64)
        for name in names:
            hashes_of = _hasher(column_array(self.table, name), self.secret, as_text=False)
            salt = self._salt(name)
            for start in range(0, len(self), _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                total[rows] += mix(hashes_of(rows) ^ salt)
        return total

    @cached_property
    def complete(self) -> Hashes:
        """One hash for each row, of its content and its identifiers."""
        hidden = (mix(hashes ^ self._salt(name)) for name, hashes in self.identifiers.items())
        return sum(hidden, self.content)

    @property
    def content_columns(self) -> list[str]:
        return [name for name in self.policy.columns if name not in self.identifiers]

    def cells(self, rows: Ints) -> Hashes:
        """Rows x content columns."""
        return hash_cells(self.table.select(self.content_columns).take(rows), self.secret)

    def take(self, rows: Ints) -> "HashedRows":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        return HashedRows(self.table.take(rows), self.policy, self.secret)

    def _salt(self, name: str) -> Hashes:
        return hash_texts([name.casefold()], self.secret)


def hash_cells(table: pa.Table, secret: bytes) -> Hashes:
    """Rows x columns. The numbers 7 and 7.0 and the text "7" hash alike."""
    hashes = np.zeros(table.shape, np.uint64)
    for at, name in enumerate(table.column_names):
        hashes[:, at] = _hasher(column_array(table, name), secret, as_text=False)(slice(None))
    return hashes


def hash_texts(texts: Iterable[Any], secret: bytes) -> Hashes:
    digests = (blake2b(secret + text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(bytearray().join(digests), "<u8")


def mix(hashes: Hashes) -> Hashes:
    """Scramble in place, so that sums over different cells do not collide."""
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        hashes ^= hashes >> np.uint64(31)
        hashes *= np.uint64(multiplier)
    return hashes


def _hasher(cells: Cells, secret: bytes, as_text: bool) -> Callable[[slice], Hashes]:
    kind = value_type(cells)
    if not as_text and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return lambda rows: _hash_numbers(cells[rows], secret)
    coded = cells if isinstance(cells, pa.DictionaryArray) else cells.dictionary_encode()
    texts = coded.dictionary.cast(pa.string())
    # A category's stored domain has the empty cell as one of its values.
    hashes = hash_texts(texts.fill_null("").to_pylist(), secret)
    hashes[texts.is_null().to_numpy(False)] = 0
    if not as_text:
        numerals: Any = pc.match_substring_regex(texts, _NUMERAL).fill_null(False)
        hashes[numerals.to_numpy(False)] = _hash_numbers(
            texts.filter(numerals).cast(pa.float64()), secret
        )
    hashes = np.append(hashes, np.uint64(0))
    codes = coded.indices.cast(pa.int64()).fill_null(len(hashes) - 1).to_numpy()
    return lambda rows: hashes.take(codes[rows])


def _hash_numbers(cells: Cells, secret: bytes) -> Hashes:
    numbers = np.add(cells.to_numpy(zero_copy_only=False), 0.0, dtype=np.float64)
    # A workbook keeps 15 digits, so the last bits must not count.
    rounded = (numbers.view(np.uint64) + np.uint64(2**11)) >> np.uint64(12)
    hashes = mix(rounded ^ hash_texts([""], secret))
    hashes[np.isnan(numbers)] = 0
    return hashes
