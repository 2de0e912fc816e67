"""Engine `trust` under many settings, with each disguise drawn and shaken on only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trustveil.lab import baselines, metrics
from trustveil.lab.runs import trust
from trustveil.lab.runs.network import SimulatedNetwork
from trustveil.lab.splits import Split
from trustveil.privacy.disguise import DisguiseSettings
from trustveil.recommend.rows.trust import TrustSettings

GAUSSIAN = {"theta": 0.0}
UNIFORM = {"theta": 1.0}


def paper_disguise(**keys: Any) -> DisguiseSettings:
    return DisguiseSettings(**DisguiseSettings.PAPER | keys)


def paper_trust(trustees: int, t: int) -> TrustSettings:
    return TrustSettings(**TrustSettings.PAPER | {"trustees": trustees, "t": t})


@dataclass(frozen=True)
class Outcome:
    maes: list[float]
    """One for each of the trust settings."""
    item_mean: float
    """The MAE of each item's mean in the same disguised rows."""


def run_trial(
    split: Split,
    disguise: DisguiseSettings | None,
    trusts: Sequence[TrustSettings],
    rng: np.random.Generator,
    draws: int = 1,
) -> Outcome:
    """Mean errors over `draws` disguises. All of `trusts` must agree on `refined`."""
    errors = []
    for _ in range(draws if disguise else 1):
        network = SimulatedNetwork.disguised(
            split.train, split.scale, disguise or DisguiseSettings(), rng, disguise is not None
        )
        lists = trust.shake_hands(network, max(trusts, key=lambda settings: settings.trustees))
        recommenders = [trust.recommender(network, lists, settings) for settings in trusts]
        plain = baselines.item_mean_zscore(split.train, split.scale, network.rows)
        errors.append([metrics.mae(each, split) for each in (*recommenders, plain)])
    *maes, item_mean = np.mean(errors, axis=0).tolist()
    return Outcome(maes, item_mean)
