"""The paper's classifier: a CART decision tree that splits on Gini impurity."""

import numpy as np

from trustveil.arrays.rows import Bools
from trustveil.tables.resolution import Doubles


def classify(known: Doubles, labels: Bools, asked: Doubles, depth: int) -> Bools:
    """The label of each `asked` row, by a tree grown on the `known` rows."""
    split = _best_split(known, labels) if depth and len(asked) else None
    if split is None:
        return np.full(len(asked), labels.mean() > 0.5)
    column, threshold = split
    said = np.empty(len(asked), bool)
    for side in (np.less_equal, np.greater):
        grown, reached = side(known[:, column], threshold), side(asked[:, column], threshold)
        said[reached] = classify(known[grown], labels[grown], asked[reached], depth - 1)
    return said


def _best_split(rows: Doubles, labels: Bools) -> tuple[int, float] | None:
    if labels.all() or not labels.any():
        return None
    order = np.argsort(rows, axis=0)
    values, left = np.take_along_axis(rows, order, 0), np.cumsum(labels[order], axis=0)[:-1]
    sizes = np.arange(1, len(rows))[:, None]
    # The weighted impurity of the two sides is a constant less this.
    purity = left**2 / sizes + (labels.sum() - left) ** 2 / (len(rows) - sizes)
    purity[values[:-1] == values[1:]] = -np.inf
    at, column = divmod(int(purity.argmax()), rows.shape[1])
    if np.isinf(purity[at, column]):
        return None
    low, high = values[at : at + 2, column]
    return column, float(min((low + high) / 2, np.nextafter(high, low)))
