"""Reaching beyond a user's own trust list: paths, the T-index and TopTrustee lists.

The trust paper takes these from Zarghami, Fazeli, Dokoohaki and Matskin without defining them, so
the definitions here are our reading.
"""

from dataclasses import dataclass

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.arrays.sparse import spans
from trustveil.recommend.rows.shortlist import Shortlist

_PATHS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class TopTrustees:
    """Each item's raters with the highest T-index, and the trust that anyone gives them."""

    users: Rows
    """Items x users."""
    vouched: Floats
    """For each user, T-index / t: that many trusters trust them at least this much."""


def t_index(lists: Shortlist, t: int) -> Ints:
    """For each user, the largest T such that T of their trusters each have trust * t >= T."""
    listed = lists.weights > 0
    trustees, scaled = lists.users[listed], lists.weights[listed] * t
    order = np.lexsort((-scaled, trustees))
    trustees, scaled = trustees[order], scaled[order]
    ranks = np.arange(1, len(trustees) + 1) - np.searchsorted(trustees, trustees)
    return np.bincount(trustees[scaled >= ranks], minlength=len(lists))


def standings(lists: Shortlist, indices: Ints) -> Floats:
    """The T-index, with ties broken by the total trust that a user receives."""
    received = np.bincount(lists.users.ravel(), lists.weights.ravel(), len(lists))
    return np.where(indices > 0, indices + received / (received + 1), 0)


def best_raters(raters: Rows, standing: Floats, count: int) -> Rows:
    """Of each item's `raters` (items x users), the `count` with the highest standing."""
    order = np.lexsort((-standing[raters.items], raters.row_of_cell))
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order)) - raters.starts[raters.row_of_cell]
    return raters.where((places < count) & (standing[raters.items] > 0))


def raters_of(rows: Rows) -> Rows:
    """Items x users: who has a cell on each item."""
    ones = np.ones(len(rows.items), np.float32)
    return Rows.from_cells(rows.items, rows.row_of_cell, ones, rows.item_count, len(rows))


def reachable(lists: Shortlist, askers: Ints, hops: int) -> Floats:
    """Askers x users: the highest product of trust along a path of up to `hops` links."""
    best = np.zeros((len(askers), len(lists)), np.float32)
    rows, ends, trusts = np.arange(len(askers)), askers, np.ones(len(askers), np.float32)
    for _ in range(hops):
        before = best.copy()
        for span in spans(np.full(len(rows), lists.users.shape[1]), _PATHS_AT_ONCE):
            onward = lists.take(ends[span])
            cells = rows[span, None] * len(lists) + onward.users
            products = trusts[span, None] * onward.weights
            np.maximum.at(best.ravel(), cells.ravel(), products.ravel())
        rows, ends = np.nonzero(best > before)
        trusts = best[rows, ends]
    return best


def widened(lists: Shortlist, askers: Ints, rows: Rows, hops: int, top: TopTrustees | None) -> Rows:
    """Whom each asker consults, with what trust. `rows` are the askers' disguised rows.

    The TopTrustees of the items in a row join in if no path reaches them.
    """
    trusts = reachable(lists, askers, hops)
    if top is not None:
        found = top.users.take(rows.items)
        cells = rows.row_of_cell[found.row_of_cell], found.items
        trusts[cells] = np.where(trusts[cells] > 0, trusts[cells], top.vouched[found.items])
    trusts[np.arange(len(askers)), askers] = 0
    row, users = np.nonzero(trusts)
    sizes = np.bincount(row, minlength=len(askers))
    return Rows.from_sizes(sizes, users, trusts[row, users], len(lists))
