"""Which unrated items a row claims to have rated."""

import numpy as np

from trustveil.arrays.lookup import among
from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.errors import NotReady

FEWEST_USERS = 20
"""With fewer, a node's own counts would draw decoys mostly from a handful of people's ratings."""
SMOOTHING = 0.005
"""The share of the weight spread evenly, so that any item at all may be a decoy."""
_UNSEEN_SHARE = 0.7
_QUICK_ROUNDS = 4


def own_popularity(counts: Ints, users: int) -> Floats:
    """A node's own item counts as popularity, if enough `users` stand behind them.

    Were decoys drawn only from items rated here, an item in just one of the node's rows would be
    a real rating for certain. So the items that nobody rated share a count near the number of
    those rated once (Good and Turing's estimate), which makes such a cell as doubtful as any.
    """
    if users < FEWEST_USERS:
        raise NotReady(
            f"decoys need item popularity: the catalogue has none, and only {users} of the "
            f"{FEWEST_USERS} users needed to count it here have enough ratings to share; add a "
            "popularity column in the catalogue, or more users"
        )
    once, never = (int(np.count_nonzero(counts == count)) for count in (1, 0))
    return np.maximum(counts, min(_UNSEEN_SHARE * once / max(never, 1), 1.0))


def filled_in(public: Floats, own: Floats) -> Floats:
    """The catalogue's popularity, with the node's `own`, in the same units, where it gives none."""
    given = public > 0
    return np.where(given, public, own * public.sum() / max(float(own[given].sum()), 1))


def decoy_weights(popularity: Floats, row_size: float) -> Floats:
    """Weights, all positive, under which decoys come out about as popular as ratings.

    Popularity itself would leave them too obscure: an item can be a decoy only for those who did
    not rate it, and the long rows, which need the most decoys, hold the popular items already.
    Each is made up for by dividing by the chance that a row of `row_size` lacks the item.
    """
    rated = row_size * popularity / popularity.sum(dtype=np.float64)
    weights: Floats = rated / np.maximum(1 - rated, 0.1) ** 2
    weights *= (1 - SMOOTHING) / weights.sum()
    return weights + SMOOTHING / len(weights)


def draw_by_kind(
    real: Rows, taken: Rows, counts: Ints, weights: Floats, kinds: Ints, rng: np.random.Generator
) -> Ints:
    """As `draw_items`, but a row's decoys fall on each kind of item as its `real` cells do.

    Popularity understates how often newly listed items are rated now. Drawn by it alone, decoys
    would miss them, and a cell on such an item would be a rating for certain.
    """
    members = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
    if len(members) == 1:
        return draw_items(taken, counts, weights, rng)
    cells = np.column_stack([real.row_sums(among(real.items, items)) for items in members])
    split = rng.multinomial(counts, cells / np.maximum(real.sizes, 1)[:, None])
    keys = []
    for items, wanted in zip(members, split.T, strict=True):
        held = taken.where(among(taken.items, items))
        held = Rows(held.starts, np.searchsorted(items, held.items), held.values, len(items))
        rows, places = np.divmod(draw_items(held, wanted, weights[items], rng), len(items))
        keys.append(rows * taken.item_count + items[places])
    return np.concatenate(keys)


def draw_items(taken: Rows, counts: Ints, weights: Floats, rng: np.random.Generator) -> Ints:
    """The keys of `counts[r]` new cells in each row r, drawn by weight without replacement.

    Drawing with replacement and discarding repeats costs only as much as the cells wanted, but
    stalls on a row that holds most of the weight already. Such rows finish with a race of
    exponential clocks over the whole catalogue, which samples the same distribution.
    """
    width = taken.item_count
    given = held = cell_keys(taken)
    wanted = np.minimum(counts, width - taken.sizes)
    cumulative = np.cumsum(weights)
    for _ in range(_QUICK_ROUNDS):
        rows = np.repeat(np.arange(len(taken)), wanted)
        items = np.searchsorted(cumulative[:-1], rng.random(len(rows)) * cumulative[-1])
        drawn = np.sort(rows * width + items)
        drawn = drawn[(np.diff(drawn, prepend=-1) != 0) & ~among(drawn, held)]
        held = np.sort(np.concatenate((held, drawn)), kind="stable")
        wanted = wanted - np.bincount(drawn // width, minlength=len(taken))
    found = [held[~among(held, given)]]
    for row in np.flatnonzero(wanted):
        first, last = np.searchsorted(held, (row * width, (row + 1) * width))
        clocks = rng.standard_exponential(width) / weights
        clocks[held[first:last] % width] = np.inf
        found.append(row * width + np.argpartition(clocks, wanted[row] - 1)[: wanted[row]])
    return np.concatenate(found)


def cell_keys(rows: Rows) -> Ints:
    """One ascending number for each cell: row * items + item."""
    return rows.row_of_cell.astype(np.int64) * rows.item_count + rows.items
