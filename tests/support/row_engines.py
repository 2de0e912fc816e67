"""Small rows for the row engines' tests, and the papers' formulas as plain loops over dicts."""

import numpy as np

from trustveil.arrays.rows import Rows


def rows_of(cells, item_count):
    """Rows from a list of {item: value}."""
    ordered = [sorted(row.items()) for row in cells]
    flat = [cell for row in ordered for cell in row]
    items, values = [item for item, _ in flat], [value for _, value in flat]
    return Rows.from_sizes(np.array([len(row) for row in ordered], int), items, values, item_count)


def dicts(rows):
    return [
        dict(zip(*(each.tolist() for each in rows.row(r)), strict=True)) for r in range(len(rows))
    ]


def random_rows(rng, users, item_count=30):
    """Some items are in nearly every row and some in nearly none; a few rows are empty."""
    chances = np.linspace(0.9, 0.03, item_count) * (rng.random((users, 1)) > 0.05)
    row, item = np.nonzero(rng.random((users, item_count)) < chances)
    return Rows.from_cells(row, item, rng.normal(0, 1.4, len(row)), users, item_count)


def naive_trust(a, b):
    common = a.keys() & b.keys()
    if not common:
        return 0.0
    largest = max(abs(value) for value in [*a.values(), *b.values()])
    return max(0.0, 1 - sum(abs(a[i] - b[i]) for i in common) / (largest * len(common)))


def naive_similarity(a, b):
    common = a.keys() & b.keys()
    return 1 / (1 + sum((a[i] - b[i]) ** 2 for i in common) / len(common)) if common else 0.0


def naive_best(weights, count):
    """The `count` heaviest of {user: weight}, without those of no weight."""
    ranked = sorted(weights.items(), key=lambda entry: -entry[1])
    return {user: weight for user, weight in ranked[:count] if weight > 0}


def naive_referral(weights, cells, item):
    """Eq. 4, and the number of cells behind it."""
    raters = [user for user in weights if item in cells[user]]
    total = sum(weights[user] * cells[user][item] for user in raters)
    return (total / sum(weights[user] for user in raters) if raters else 0.0), len(raters)


def listed(shortlist):
    """A shortlist as a list of {user: weight}."""
    return [
        {user: weight for user, weight in zip(users, weights, strict=True) if weight > 0}
        for users, weights in zip(shortlist.users.tolist(), shortlist.weights.tolist(), strict=True)
    ]
