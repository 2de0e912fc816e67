"""Survey weights. An exact one names its stratum and often its person, so each is multiplied by
noise whose mean is 1: geometric Brownian motion in the level's `noise`, which nests like the rest.
Weighted estimates keep their aim, and only lose a little precision.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trustveil.errors import InvalidInput
from trustveil.privacy import nested_noise
from trustveil.tables import emptiness, rank_scale
from trustveil.tables.batch import Batch, DrawKey, Part
from trustveil.tables.cells import Cells
from trustveil.tables.combinations import headcounts
from trustveil.tables.levels import Level
from trustveil.tables.manifest_fields import ColumnNote
from trustveil.tables.mechanisms.base import Draw, Mechanism, Preparation, Reader
from trustveil.tables.resolution import Doubles, significant

_DIGITS = 2
_LOWEST_EXPONENT = -200


class _Range(NamedTuple):
    lowest: float
    highest: float
    deviation: float
    """Of the logarithms."""
    has_zeros: bool


class WeightNoise(Mechanism):
    ROW_AXES = {"weight_noise": 0, "weight_coins": 0}  # noqa: RUF012

    def parts(self, batch: Batch, preparation: Preparation) -> Mapping[str, Part]:
        weights = [self._weights(batch, name) for name in self.names]
        if draws := self.person_draws(batch):
            coins = draws.uniform(draws.seeds("weight coin", weights[0]))
        else:
            coins = preparation.rng.random(len(batch))
        parts: dict[str, Part] = {"weight_coins": coins.astype(np.float32)}
        if batch is self.first:
            parts["weights"] = np.array(list(map(self._measured, self.names, weights)))
        return parts

    def draws(self, batch: Batch, level: Level) -> Mapping[DrawKey, Draw]:
        key = "weight_noise", level.noise
        return {key: partial(self._noise, batch, level.noise)} if level.noise else {}

    def reader(self, batch: Batch, level: Level) -> Reader:
        columns: dict[str, Cells] = {}
        for name, limits in zip(self.names, self._ranges, strict=True):
            true = self._weights(batch, name)
            weights = true.clip(limits.lowest, limits.highest)
            if level.noise:
                exponent = batch.draws["weight_noise", level.noise] * limits.deviation
                exponent -= level.noise * limits.deviation**2 / 2
                weights *= np.exp(exponent.clip(min=_LOWEST_EXPONENT), dtype=np.float64)
            # A zero often means "not examined", so it must not be proof of that.
            dropped = emptiness.rate_of(level) / 2 * limits.has_zeros
            weights *= (batch.array("weight_coins") >= dropped) / (1 - dropped)
            weights *= (true > 0) | (not limits.has_zeros)
            columns[name] = pa.array(significant(weights, _DIGITS) if limits.deviation else weights)
        return lambda rows: {name: cells[rows] for name, cells in columns.items()}

    def describe(self, name: str, level: Level, batches: Sequence[Batch]) -> ColumnNote:
        treatment = (
            "with its extremes pulled in, multiplied by noise whose mean is 1 and whose logarithm "
            f"has {level.noise:g} times the variance of the weights' logarithms, and rounded"
        )
        if self._ranges[self.names.index(name)].has_zeros:
            treatment += (
                f"; an empty weight is 0, and any other becomes 0 with probability "
                f"{emptiness.rate_of(level) / 2:.3g}, for which the rest are scaled up"
            )
        correction = "Use it as it is, with robust (sandwich) standard errors."
        return self.note(name, treatment, correction, noise=level.noise)

    def table_notes(self) -> Iterator[str]:
        return iter(())

    @cached_property
    def _ranges(self) -> list[_Range]:
        return [_Range(*row) for row in self.first.array("weights").tolist()]

    def _weights(self, batch: Batch, name: str) -> Doubles:
        weights: Doubles = np.nan_to_num(batch.truth[name].to_numpy())
        if weights.min() < 0:
            raise InvalidInput(
                f"the weight column {name!r} holds a negative number; correct it, or list it "
                "under `missing`"
            )
        bounds = self.policy.columns[name].bounds
        return np.where(weights > 0, weights.clip(*bounds), 0) if bounds else weights

    def _measured(self, name: str, weights: Doubles) -> _Range:
        people = self.first.people
        zeros, positive = np.append(headcounts((weights > 0).astype(np.int8), people), 0)[:2]
        if positive < rank_scale.FEWEST_IN_KNOT:
            raise InvalidInput(
                f"the weight column {name!r} is above zero for only {positive} people, too few "
                'for noise to hide; give it the role "identifier" to leave it out'
            )
        order = np.argsort(weights)[np.count_nonzero(weights == 0) :]
        usual = rank_scale.winsorised(weights[order], None if people is None else people[order])
        deviation = float(np.log(usual).std()) if usual[0] < usual[-1] else 0.0
        return _Range(usual[0], usual[-1], deviation, zeros >= self.policy.fewest_holders)

    def _noise(self, batch: Batch, level: float, rng: np.random.Generator) -> NDArray[Any]:
        # Weights of one survey are close to each other, so all of a row's share one path.
        if draws := self.person_draws(batch):
            seeds = draws.seeds("weight", self._weights(batch, self.names[0]))
            return draws.brownian(seeds, level).astype(np.float32)
        drawn = batch.drawn("weight_noise")
        return nested_noise.on_demand(level, drawn, len(batch), rng, np.float32)
