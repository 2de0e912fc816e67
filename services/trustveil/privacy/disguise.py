"""The disguise that a row of ratings wears when it leaves its node.

Section 3.2.1 of Dokoohaki, Kaleli, Polat and Matskin, "Achieving Optimal Privacy in Trust-Aware
Social Recommender Systems": take z-scores, fill some unrated items with decoys, and add noise to
every cell. The presets differ only in settings. The paper's lets a user's noise fall near zero
and puts decoys on obscure items, which gives both ratings and decoys away; the standard one
gives everyone the full noise and makes decoys resemble ratings.
"""

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from trustveil.arrays.lookup import among
from trustveil.arrays.rows import Bools, Floats, Ints, Rows, Scale
from trustveil.common.validation import Validated
from trustveil.privacy.decoys import cell_keys, decoy_weights, draw_by_kind, own_popularity
from trustveil.privacy.obfuscation import Policy, obfuscate
from trustveil.privacy.zscores import zscores

SMALLEST_BATCH = 5
"""New ratings wait until there are this many, so that a row's growth does not point at one."""


class DisguiseSettings(Validated):
    """How much noise a row gets, and which decoys."""

    PAPER: ClassVar[dict[str, Any]] = {
        "floor": 0.0,
        "theta": 0.5,
        "decoy_count": "percent",
        "decoy_items": "uniform",
        "decoy_values": "noise",
    }

    beta: float = Field(
        default=1.0, ge=0, le=100, description="Largest deviation of Gaussian noise, in z-scores."
    )
    floor: float = Field(
        default=1.0,
        ge=0,
        le=1,
        description="A user's deviation is uniform between floor * beta and beta.",
    )
    delta: float = Field(
        default=1.0, ge=0, le=100, description="Uniform noise lies between -delta and delta."
    )
    theta: float = Field(
        default=0.0, ge=0, le=1, description="Chance that a user's noise is uniform, not Gaussian."
    )
    fill: float = Field(
        default=1.0,
        ge=0,
        le=100,
        description="The paper's f lies between 0 and fill * d: about fill / 2 decoys a rating.",
    )
    decoy_count: Literal["ratio", "percent"] = Field(
        default="ratio",
        description="ratio: fill / 4 to 3 * fill / 4 decoys a rating. percent: a whole percentage "
        "of the unrated items, from 0 to fill times the row's density.",
    )
    decoy_items: Literal["popular", "uniform"] = Field(
        default="popular", description="Draw decoys by item popularity, or all items alike."
    )
    decoy_values: Literal["real", "noise"] = Field(
        default="real",
        description="real: one of the user's own z-scores plus noise. noise: noise alone.",
    )
    obfuscation: Policy = Field(
        default="distribution",
        description="What replaces an obfuscated rating: positive (the highest), negative (the "
        "lowest), neutral (the middle), random (uniform) or distribution (as the node's ratings).",
    )
    obfuscation_rate: float = Field(
        default=0.0, ge=0, le=1, description="Share of raw ratings replaced before z-scores."
    )

    @property
    def needs_popularity(self) -> bool:
        return self.fill > 0 and self.decoy_items == "popular"


def disguise(
    ratings: Rows,
    scale: Scale,
    settings: DisguiseSettings,
    rng: np.random.Generator,
    popularity: Floats | None = None,
    published: Rows | None = None,
    extra_noise: Floats | None = None,
    kinds: Ints | None = None,
) -> Rows:
    """The cells to publish for each row of `ratings`: noisy z-scores mixed with decoys.

    Items that a row has `published` already are left alone, and a row with too few other ratings
    comes back empty. Without `popularity`, the ratings being published are counted for it.
    `extra_noise` is the variance of further Gaussian noise that each user asked for.
    `kinds` numbers each item's kind; a row's decoys are of the same kinds as its new ratings.
    """
    if published is None:
        published = Rows.empty(len(ratings), ratings.item_count)
    raw = obfuscate(ratings, scale, settings.obfuscation, settings.obfuscation_rate, rng)
    real = _scores(raw, rng).where(due(ratings, published))
    if not len(real.items):
        return real
    taken = merge(ratings, published)
    counts = _decoy_counts(real.sizes, taken, settings, rng)
    if kinds is None:
        kinds = np.zeros(real.item_count, np.int64)
    weights = _weights(real, published, popularity, settings)
    keys = draw_by_kind(real, taken, counts, weights, kinds, rng)
    rows, items = np.divmod(keys, real.item_count)
    values: Floats = np.zeros(len(keys))
    if settings.decoy_values == "real":
        values = real.values[real.starts[rows] + rng.integers(real.sizes[rows])]
    cells = merge(real, Rows.from_cells(rows, items, values, len(real), real.item_count))
    return cells.with_values(cells.values + _noise(cells, settings, extra_noise, rng))


def due(ratings: Rows, published: Rows) -> Bools:
    """Which ratings go out next: those on unpublished items, once their row has a batch of them."""
    new = ~among(cell_keys(ratings), cell_keys(published))
    return new & (ratings.row_sums(new) >= SMALLEST_BATCH)[ratings.row_of_cell]


def merge(first: Rows, second: Rows) -> Rows:
    """Each row with the cells of both; `second` wins where both have an item."""
    return Rows.from_cells(
        np.concatenate((first.row_of_cell, second.row_of_cell)),
        np.concatenate((first.items, second.items)),
        np.concatenate((first.values, second.values)),
        len(first),
        max(first.item_count, second.item_count),
    )


def _scores(ratings: Rows, rng: np.random.Generator) -> Rows:
    """Z-scores, made up for a row of equal ratings, whose zeros would show through the noise."""
    flat = (ratings.deviations() == 0)[ratings.row_of_cell]
    values = ratings.values.copy()
    values[flat] = rng.standard_normal(int(flat.sum()))
    return zscores(ratings.with_values(values))


def _decoy_counts(
    sizes: Ints, taken: Rows, settings: DisguiseSettings, rng: np.random.Generator
) -> Ints:
    if settings.decoy_count == "ratio":
        expected = sizes * settings.fill * rng.uniform(0.25, 0.75, len(sizes))
    else:
        highest = np.minimum(100 * settings.fill * sizes / taken.item_count, 100)
        percent = rng.integers(highest.astype(np.int64), endpoint=True)
        expected = (taken.item_count - taken.sizes) * percent / 100
    return (expected + rng.random(len(sizes))).astype(np.int64)


def _weights(
    real: Rows, published: Rows, popularity: Floats | None, settings: DisguiseSettings
) -> Floats:
    if not settings.needs_popularity:
        return np.ones(real.item_count)
    if popularity is None:
        popularity = own_popularity(real.item_sizes(), int(np.count_nonzero(real.sizes)))
    return decoy_weights(popularity, float((real.sizes + published.sizes)[real.sizes > 0].mean()))


def _noise(
    cells: Rows, settings: DisguiseSettings, extra: Floats | None, rng: np.random.Generator
) -> Floats:
    users, row = len(cells), cells.row_of_cell
    uniform = rng.random(users) < settings.theta
    sigma = np.where(uniform, 0, settings.beta * rng.uniform(settings.floor, 1, users))
    if extra is not None:
        sigma = np.sqrt(sigma**2 + extra)
    noise: Floats = sigma[row] * rng.standard_normal(len(row))
    noise[uniform[row]] += rng.uniform(-settings.delta, settings.delta, cells.sizes[uniform].sum())
    return noise
