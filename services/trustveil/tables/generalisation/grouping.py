"""Sorting and grouping of integer arrays, which is where anonymisation spends its time."""

from collections.abc import Iterable

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints

KEY_BITS = 62


def sort_order(keys: Ints) -> tuple[Ints, Ints]:
    """Non-negative keys in order, and the stable permutation that puts them so."""
    shift = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + shift > KEY_BITS:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    # Sorting values is vectorised and several times quicker than a stable argsort.
    packed = keys.astype(np.int64, copy=False) << shift
    packed |= np.arange(len(keys))
    packed.sort()
    return packed >> shift, packed & ((1 << shift) - 1)


def changes(keys: Ints) -> Bools:
    """Where a run of equal keys begins."""
    begins = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=begins[1:])
    return begins


def run_bounds(keys: Ints) -> Ints:
    """Run r of equal keys goes from `bounds[r]` up to `bounds[r + 1]`."""
    begins = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=begins[1:-1])
    return np.flatnonzero(begins)


def running_count(counts: Ints) -> Ints:
    """The sum of all earlier counts, and last the total."""
    running = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=running[1:])
    return running


def group(keys: Ints) -> tuple[Ints, Ints]:
    """Number the distinct keys in order: each element's number, and each number's first element."""
    ordered, order = sort_order(keys)
    begins = changes(ordered)
    numbers = np.empty(len(keys), np.int64)
    numbers[order] = np.cumsum(begins) - 1
    return numbers, order[begins]


def joint_keys(columns: Iterable[Ints], length: int) -> Ints:
    """One key for each distinct row of non-negative columns, in the rows' lexical order."""
    keys: Ints = np.zeros(length, np.int64)
    size = 1
    for column in columns:
        width = int(column.max(initial=0)) + 1
        if (size * width).bit_length() > KEY_BITS:
            keys, firsts = group(keys)
            size = len(firsts)
        keys *= width
        keys += column
        size *= width
    return keys


def sums(groups: Ints, values: Ints, count: int = 0) -> Ints:
    return np.bincount(groups, values, count).astype(np.int64)


def first_smallest(values: Floats, groups: Ints) -> Ints:
    """The position of the smallest value in each of the sorted groups 0, 1, 2, ..."""
    smallest = np.full(groups[-1] + 1, np.inf, values.dtype)
    np.minimum.at(smallest, groups, values)
    hits = np.flatnonzero(values == smallest[groups])
    return hits[changes(groups[hits])]


def extents(low: Ints, high: Ints, groups: Ints, count: int) -> tuple[Ints, Ints]:
    """Each group's lowest `low` and highest `high`, for arrays of columns x members."""
    lowest = np.full((len(low), count), np.iinfo(low.dtype).max, low.dtype)
    highest = np.zeros_like(lowest)
    for column in range(len(low)):
        np.minimum.at(lowest[column], groups, low[column])
        np.maximum.at(highest[column], groups, high[column])
    return lowest, highest
