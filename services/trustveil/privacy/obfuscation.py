"""The hierarchy paper's obfuscation: a share of the raw ratings is replaced, by policy."""

from typing import Literal, TypeAlias

import numpy as np

from trustveil.arrays.rows import Floats, Rows, Scale

Policy: TypeAlias = Literal["positive", "negative", "neutral", "random", "distribution"]


def obfuscate(
    ratings: Rows, scale: Scale, policy: Policy, rate: float, rng: np.random.Generator
) -> Rows:
    """Replace each rating with probability `rate`."""
    if rate == 0 or not len(ratings.values):
        return ratings
    replaced = rng.random(len(ratings.values)) < rate
    values = ratings.values.copy()
    values[replaced] = _substitutes(ratings, scale, policy, int(replaced.sum()), rng)
    return ratings.with_values(values)


def _substitutes(
    ratings: Rows, scale: Scale, policy: Policy, count: int, rng: np.random.Generator
) -> Floats | float:
    match policy:
        case "positive":
            return scale.high
        case "negative":
            return scale.low
        case "neutral":
            return scale.middle
        case "random":
            return rng.uniform(scale.low, scale.high, count)
        case "distribution":
            return rng.choice(ratings.values, count)
