"""The source that is the other members' pair counts: they are denoised, and EASE is run on them.

Each count is shrunk towards a prior, which is made of the eigenvectors that stand clear of the
noise. A count that stands clear of the noise by itself, such as that of a sequel, is kept.
"""

import numpy as np

from trustveil.arrays.rows import Floats
from trustveil.recommend.home.algebra import inverse
from trustveil.recommend.home.signals import Signal, Source, linear_signal
from trustveil.recommend.model.pairs import PairCounts

_MOST_ITEMS = 2000
_CLEAR_EIGENVALUE, _CLEAR_LOADING = 2.2, 1.0
"""The eigenvalues of noise end at 2 times the root of the number of items."""
_RANK = 64
_POPULARITY_POWER = 0.15
_SAMPLING_VARIANCE, _MODEL_VARIANCE = 1.2, 0.15
"""A true count varies about its prior by these, times the prior and its square."""
_SPIKE_DEVIATIONS = 2.5
_RIDGE = 40.0
_DIAGONAL = 2.0
"""An item's own count is usually about this many times its largest count with another."""
_LARGEST_WEIGHT = 2.0


def pair_signals(pairs: PairCounts) -> list[Signal]:
    """No signal, if the counts are all noise. They come from others, and may be anything."""
    noise = np.sqrt(pairs.noise_variance)
    if len(pairs.items) < 3 or not 0 < noise < np.inf or not np.isfinite(pairs.counts).all():
        return []
    counts = np.clip(pairs.counts * np.float32(1 / noise), -1e7, 1e7)
    strengths, axes = _leading_eigenvectors(counts, _RANK // 2)
    clear = strengths > _CLEAR_EIGENVALUE * np.sqrt(len(counts))
    # How far each item's counts stand out along the clear axes. Noise alone adds 1 for each axis.
    squares = ((axes[:, clear] * strengths[clear]) ** 2).sum(axis=1) - (
        clear.sum() - 1
    ) * clear.any()
    loadings = np.sqrt(np.maximum(squares, 0), dtype=np.float32)
    kept = np.sort(np.argsort(-loadings)[:_MOST_ITEMS])
    kept = kept[loadings[kept] > _CLEAR_LOADING]
    if len(kept) < 3:
        return []
    counts = counts[np.ix_(kept, kept)]
    denoised = _posterior(counts, _prior(counts, loadings[kept]), noise)
    try:
        with np.errstate(all="raise", under="ignore"):
            weights = _ease(denoised).clip(-_LARGEST_WEIGHT, _LARGEST_WEIGHT)
    except (ArithmeticError, np.linalg.LinAlgError):
        return []
    return [linear_signal("pairs", Source.PAIRS, 0.8, pairs.items[kept], np.nan_to_num(weights))]


def _leading_eigenvectors(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """By subspace iteration, with the largest eigenvalue last."""
    shape = (len(matrix), min(len(matrix), count + 16))
    basis: Floats = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(6):
        basis = np.linalg.qr(matrix @ basis).Q
    strengths, axes = np.linalg.eigh(basis.T @ matrix @ basis)
    return strengths[-count:], basis @ axes[:, -count:]


def _prior(counts: Floats, popularity: Floats) -> Floats:
    """The low-rank part of counts whose noise has variance 1. Popular items steer it most."""
    weights = popularity**_POPULARITY_POWER
    weights /= np.sqrt((weights**2).mean())
    seen, axes = _leading_eigenvectors(counts * weights * weights[:, None], _RANK)
    half_edge = np.sqrt(len(counts) * (weights**4).mean())
    clear = seen > 2 * half_edge
    seen, axes = seen[clear], axes[:, clear]
    # Noise adds to an eigenvalue by a known amount (Benaych-Georges and Nadakuditi, 2011).
    strengths = (seen + np.sqrt(seen**2 - 4 * half_edge**2)) / 2
    factors = axes / weights[:, None]
    noise = ((axes * weights[:, None]) ** 2).sum(axis=0) / seen**2
    signal = np.maximum(popularity @ factors**2 - noise * popularity.sum(), 1e-12)
    signal = popularity[:, None] * signal / (popularity**2).sum()
    factors[:, :-1] *= (signal / (signal + noise))[:, :-1]
    prior: Floats = np.maximum(factors * strengths @ factors.T, 0, dtype=np.float32)
    return prior


def _posterior(counts: Floats, prior: Floats, noise: float) -> Floats:
    """In the counts' own units again."""
    variance = 1 + prior * (np.float32(_SAMPLING_VARIANCE / noise) + _MODEL_VARIANCE * prior)
    surprise = counts - prior
    spike = 0.4 + 0.4 * np.tanh(1.5 * (surprise / np.sqrt(variance) - _SPIKE_DEVIATIONS))
    posterior: Floats = (counts - surprise * (1 - spike) / variance) * np.float32(noise)
    np.fill_diagonal(posterior, 0)
    return posterior


def _ease(counts: Floats) -> Floats:
    """The diagonal is never counted, so it is estimated from each item's row."""
    sums, peaks = np.maximum(counts.sum(axis=1), 1e-6), counts.max(axis=1)
    popular = np.argsort(-sums)[:100]
    diagonal = np.maximum(_DIAGONAL * np.median(peaks[popular] / sums[popular]) * sums, peaks)
    np.fill_diagonal(counts, diagonal + _RIDGE)
    weights = inverse(counts)
    weights /= -weights.diagonal()
    np.fill_diagonal(weights, 0)
    return weights
