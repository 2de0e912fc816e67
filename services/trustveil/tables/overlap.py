"""Notices that rows are being added a second time, which would give them independent noise.

A batch leaves sorted, keyed 64-bit hashes of its identifiers and rows. They outlive the data. The
guard is against accidents: whoever holds the key can test a guess, and an edit evades it.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from hashlib import blake2b
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trustveil.arrays.lookup import among
from trustveil.errors import listed
from trustveil.tables.cells import Cells, value_type, whole
from trustveil.tables.policy import Policy, Role

Hashes: TypeAlias = NDArray[np.uint64]
Fingerprints: TypeAlias = Mapping[str, Hashes]
"""Sorted hashes under `_ROWS`, `_RELEASED`, and the quoted names of identifier columns."""

_ROWS, _RELEASED = "rows", "released"
_NEARLY_ALL = 0.9
_SOME = 0.01
_FEWEST_IDENTITIES = 20
_SAMPLE = 4096
_ROWS_AT_ONCE = 2**15
_NUMERAL = r"^-?\d+(\.\d+)?([eE][-+]?\d{1,2})?$"


def fingerprints(
    table: pa.Table, policy: Policy, key: bytes, first: Fingerprints | None = None
) -> Fingerprints:
    """Of `admitted` rows. Neither the order of rows and columns nor the file's format matters.

    Columns are also made identifiers just to drop them, and those identify nobody. Which columns
    do is judged on a table's `first` batch, since in a few rows any column may look unique.
    """
    prints: dict[str, Hashes] = {}
    released, hidden, identity = (np.zeros(len(table), np.uint64) for _ in range(3))
    identifiers = policy.named(Role.IDENTIFIER)

    def keep(names: list[str], hashes: Hashes, fewest: float) -> None:
        values = _distinct(hashes[hashes != 0])
        if len(values) >= fewest if first is None else listed(names) in first:
            prints[listed(names)] = values

    for name in table.column_names:
        cells = whole(table, name)
        hashes_of = _hasher(cells, key, as_text=name in identifiers)
        total = hidden if name in identifiers else released
        salt = _hashed_texts([name.casefold()], key)
        for start in range(0, len(table), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            total[rows] += _mixed(hashes_of(rows) ^ salt)
        if name in identifiers:
            hashes = hashes_of(slice(None))
            identity += hashes
            filled = max(len(cells) - cells.null_count, len(cells) / 10)
            keep([name], hashes, 0 if name == policy.person else _NEARLY_ALL * filled)
    prints[_ROWS] = np.sort(released + hidden)
    if identifiers:
        keep(identifiers, identity, _FEWEST_IDENTITIES)
        prints[_RELEASED] = np.sort(released)
    return prints


def overlap(new: Fingerprints, old: Fingerprints, same_table: bool, by_person: bool) -> str | None:
    """How `new` rows repeat `old` ones, in words that hold no cell value; None if they do not."""
    # More rows about the same people are what a table with a person column expects.
    for name, identities in () if same_table and by_person else _identifiers(new):
        for _, earlier in _identifiers(old):
            if shared := np.count_nonzero(among(identities, earlier)):
                return f"{shared:,} of the identifiers in {name} are also in"
    if not same_table and _share(new[_ROWS], old[_ROWS]) >= _NEARLY_ALL:
        return "nearly all of these rows are also in"
    kinds = _ROWS, _RELEASED
    for kind in kinds:
        rows, earlier = new.get(kind, new[_ROWS]), old.get(kind, old[_ROWS])
        if _repeats(rows, earlier):
            return "nearly all of these rows are also in"
        if _repeats(earlier, rows):
            return "these rows include nearly all of an earlier batch of"
    # Identifiers went unchecked above, yet exports of overlapping periods repeat whole rows.
    # The released cells alone tell how often a person would give the same values by chance.
    if same_table and by_person and all(_repeats(new[kind], old[kind], _SOME) for kind in kinds):
        return f"{_share(new[_ROWS], old[_ROWS]):.0%} of these rows are also in"
    return None


def _identifiers(prints: Fingerprints) -> Iterable[tuple[str, Hashes]]:
    return (item for item in prints.items() if item[0] not in (_ROWS, _RELEASED))


def _repeats(rows: Hashes, others: Hashes, least: float = _NEARLY_ALL) -> bool:
    """Whether a share of `rows` are among `others`, and not as different people's might be."""
    share = _share(rows, others)
    if share < least:
        return False
    # A stranger's row matches about as often as one of `others` has a twin (Good-Turing).
    same = others[1:] == others[:-1]
    chance = np.count_nonzero(np.append(same, False) | np.append(False, same)) / len(others)
    error = math.sqrt(chance * (1 - chance) / min(len(rows), _SAMPLE))
    return bool(share - chance > 4 * error) or np.array_equal(rows, others)


def _share(rows: Hashes, others: Hashes) -> float:
    return float(among(rows[:: math.ceil(len(rows) / _SAMPLE)], others).mean())


def _distinct(hashes: Hashes) -> Hashes:
    ascending = np.sort(hashes)
    return np.append(ascending[:1], ascending[1:][ascending[1:] != ascending[:-1]])


def _hasher(cells: Cells, key: bytes, as_text: bool) -> Callable[[slice], Hashes]:
    """Hashes some rows' cells, an empty one to 0. Unless `as_text`, 7, 7.0 and "7" hash alike."""
    kind = value_type(cells)
    if not as_text and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return lambda rows: _hashed_numbers(cells[rows], key)
    coded = cells if isinstance(cells, pa.DictionaryArray) else cells.dictionary_encode()
    texts = coded.dictionary.cast(pa.string())
    hashes = _hashed_texts(texts.to_pylist(), key)
    if not as_text:
        numerals = pc.match_substring_regex(texts, _NUMERAL)
        hashes[numerals.to_numpy(False)] = _hashed_numbers(
            texts.filter(numerals).cast(pa.float64()), key
        )
    hashes = np.append(hashes, np.uint64(0))
    codes = coded.indices.fill_null(len(hashes) - 1).to_numpy()
    return lambda rows: hashes.take(codes[rows])


def _hashed_numbers(cells: Cells, key: bytes) -> Hashes:
    numbers = np.add(cells.to_numpy(zero_copy_only=False), 0.0, dtype=np.float64)
    # A workbook keeps 15 digits, so the last bits must not count.
    rounded = (numbers.view(np.uint64) + np.uint64(2**11)) >> np.uint64(12)
    hashes = _mixed(rounded ^ _hashed_texts([""], key))
    hashes[np.isnan(numbers)] = 0
    return hashes


def _hashed_texts(texts: Iterable[Any], key: bytes) -> Hashes:
    digests = (blake2b(key + text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(bytearray().join(digests), "<u8")


def _mixed(hashes: Hashes) -> Hashes:
    """Scramble in place, so that sums over different cells do not collide."""
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        hashes ^= hashes >> np.uint64(31)
        hashes *= np.uint64(multiplier)
    return hashes
