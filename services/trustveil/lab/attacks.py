"""What an observer can work out from disguised rows.

Each attack takes the true rows and the rows as seen, in the same order. The attacker is given
more than a real one would have: each user's mean and deviation, every item's true popularity,
and the best weights for combining its clues. The figures are what these attacks achieve; a
cleverer attack may achieve more.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from trustveil.arrays.lookup import among
from trustveil.arrays.rows import Bools, Floats, Ints, Rows, Scale
from trustveil.privacy.decoys import cell_keys

KNOWN_ITEMS = 8
_MOST_RATING_VALUES = 21
_STEPS_OF_A_CONTINUOUS_SCALE = 11
_RANK = 12
_TARGETS = 1000
_BLOCK_CELLS = 1 << 21


@dataclass(frozen=True)
class Reading:
    """How well the published ratings were recovered."""

    exact: float
    """The share read exactly; on a continuous scale, to the nearest tenth of it."""
    error: float
    """The mean absolute error, in rating units."""


def usual_rating(truth: Rows, seen: Rows, scale: Scale) -> Reading:
    """The baseline that needs no row: guess each user's most frequent rating."""
    known = _published(truth, seen)
    grid = _rating_values(truth, scale)
    tally = np.zeros((len(truth), len(grid)), np.int64)
    np.add.at(tally, (truth.row_of_cell, _nearest(truth.values, grid)), 1)
    return _reading(grid[tally.argmax(axis=1)][known.row_of_cell], known.values, grid)


def nearest_value(truth: Rows, seen: Rows, scale: Scale) -> Reading:
    """Undo the z-score of each real cell and round to the nearest rating."""
    return _read(truth, seen, scale, seen.values)


def denoise(truth: Rows, seen: Rows, scale: Scale, rng: np.random.Generator) -> Reading:
    """Blend each cell with its item's mean and a low-rank fit of all rows before rounding."""
    real = _real(truth, seen)
    known = _published(truth, seen)
    row = known.row_of_cell
    deviations = truth.deviations()
    scores = (known.values - truth.means()[row]) / np.where(deviations > 0, deviations, 1)[row]
    item_means = (seen.item_sums(seen.values) / (seen.item_sizes() + 5))[seen.items]
    residuals = seen.with_values(seen.values - item_means)
    clues = (seen.values, item_means, _low_rank(residuals, rng))
    return _read(truth, seen, scale, _best_blend(clues, real, scores))


def decoys_by_popularity(truth: Rows, seen: Rows) -> float:
    """The AUC of calling a cell real when its item is popular; 0.5 is a coin toss."""
    return auc(truth.item_sizes()[seen.items], _real(truth, seen))


def decoys_by_low_rank(truth: Rows, seen: Rows, rng: np.random.Generator) -> float:
    """The AUC of calling a cell real when its item goes with the rest of the row."""
    real = _real(truth, seen)
    sizes, counts = seen.sizes[seen.row_of_cell], seen.item_sizes()[seen.items]
    weights = 1 / np.sqrt(sizes * counts)
    fit = _low_rank(seen.with_values(weights), rng)
    lift = np.arcsinh(fit * weights * len(seen.items))
    clues = (fit / weights, lift, np.log1p(truth.item_sizes()[seen.items]), np.log(sizes))
    return auc(_best_blend(clues, np.ones(len(real), bool), real.astype(np.float64)), real)


def reidentify(truth: Rows, seen: Rows, rng: np.random.Generator) -> float:
    """The share of users whose row is found from a few items that they are known to have rated.

    The attacker picks the shortest of the rows that hold most of those items.
    """
    targets = rng.permutation(np.flatnonzero(seen.sizes))[:_TARGETS]
    theirs = truth.take(targets)
    shuffled = np.lexsort((rng.random(len(theirs.items)), theirs.row_of_cell))
    known = theirs.where(shuffled - theirs.starts[theirs.row_of_cell] < KNOWN_ITEMS)
    clues = _matrix(known.with_values(np.ones(len(known.items))))
    holders = _matrix(seen.with_values(np.ones(len(seen.items)))).T.tocsr()
    penalty = (seen.sizes + rng.random(len(seen))) / (seen.sizes.max() + 1)
    step = max(1, _BLOCK_CELLS // len(seen))
    picked = [
        ((clues[first : first + step] @ holders).toarray() - penalty).argmax(axis=1)
        for first in range(0, len(targets), step)
    ]
    return float(np.mean(np.concatenate(picked) == targets))


def average_copies(copies: Sequence[Rows]) -> Rows:
    """The first copy's cells, each averaged over every copy that holds it."""
    keys = cell_keys(copies[0])
    sums, counts = np.zeros(len(keys)), np.zeros(len(keys))
    for copy in copies:
        held = among(keys, cell_keys(copy))
        sums[held] += copy.values[among(cell_keys(copy), keys)]
        counts += held
    return copies[0].with_values(sums / counts)


def _real(truth: Rows, seen: Rows) -> Bools:
    return among(cell_keys(seen), cell_keys(truth))


def _published(truth: Rows, seen: Rows) -> Rows:
    return truth.where(among(cell_keys(truth), cell_keys(seen)))


def _read(truth: Rows, seen: Rows, scale: Scale, scores: Floats) -> Reading:
    known = _published(truth, seen)
    row = known.row_of_cell
    guesses = truth.means()[row] + truth.deviations()[row] * scores[_real(truth, seen)]
    return _reading(guesses, known.values, _rating_values(truth, scale))


def _reading(guesses: Floats, ratings: Floats, grid: Floats) -> Reading:
    picked, right = _nearest(guesses, grid), _nearest(ratings, grid)
    return Reading(float(np.mean(picked == right)), float(np.abs(grid[picked] - ratings).mean()))


def _rating_values(truth: Rows, scale: Scale) -> Floats:
    values = np.unique(truth.values)
    if len(values) <= _MOST_RATING_VALUES:
        return values
    return np.linspace(scale.low, scale.high, _STEPS_OF_A_CONTINUOUS_SCALE)


def _nearest(values: Floats, grid: Floats) -> Ints:
    return np.searchsorted((grid[1:] + grid[:-1]) / 2, values)


def _matrix(rows: Rows) -> "sparse.csr_array[np.float32]":
    cells = (rows.values.astype(np.float32), rows.items, rows.starts)
    return sparse.csr_array(cells, shape=(len(rows), rows.item_count))


def _low_rank(rows: Rows, rng: np.random.Generator) -> Floats:
    """Each cell's value in a low-rank fit of the rows, found by subspace iteration."""
    matrix = _matrix(rows)
    items = rng.standard_normal((rows.item_count, _RANK), np.float32)
    for _ in range(8):
        items = np.linalg.qr(matrix.T @ (matrix @ items)).Q
    fit = np.zeros(len(rows.items))
    for of_users, of_items in zip((matrix @ items).T, items.T, strict=True):
        fit += of_users[rows.row_of_cell] * of_items[rows.items]
    return fit


def _best_blend(clues: Sequence[Floats], fitted: Bools, target: Floats) -> Floats:
    """The linear blend of the clues that comes closest to `target` on the `fitted` cells."""
    design = np.column_stack((np.ones(len(fitted)), *clues))
    blend: Floats = design @ np.linalg.lstsq(design[fitted], target)[0]
    return blend


def auc(scores: Floats | Ints, real: Bools) -> float:
    """Turned round if that does better; 1 where there is no decoy to hide among."""
    reals, decoys = int(real.sum()), int((~real).sum())
    if not decoys:
        return 1.0
    area = float(rankdata(scores)[real].mean() - (reals + 1) / 2) / decoys
    return max(area, 1 - area)
