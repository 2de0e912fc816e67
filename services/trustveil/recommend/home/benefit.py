"""Measures what each source adds to a peer's lists, on the peer's own users."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.recommend.home.benefit_report import BenefitRow
from trustveil.recommend.home.blend import Blend
from trustveil.recommend.home.candidates import Candidates, Proposers
from trustveil.recommend.home.holdout import Holdout
from trustveil.recommend.home.own_users import POPULARITY
from trustveil.recommend.home.preferences import Preferences
from trustveil.recommend.home.signals import Signal, Source
from trustveil.recommend.home.weighing import weigh

FEWEST_USERS = 20
_TRIALS = 1500
_PARTS = 4
_LIST_LENGTH = 10
_DEVIATIONS_FOR_95 = 1.96
_WITH_SOURCE = {
    Source.TEXT: "own users, with the items' public titles and attributes",
    Source.SUMS: "own users, with the network's model",
    Source.PAIRS: "own users, with the network's pair counts",
}


def measure(signals: Sequence[Signal], histories: Preferences) -> tuple[int, list[BenefitRow]]:
    """How many users were tested, and the rows. There are none if the users are too few."""
    holdout = Holdout.of(histories, _TRIALS)
    slots, users = np.unique(holdout.askers.slots, return_inverse=True)
    sources = np.array([signal.source for signal in signals])
    own = sources == Source.OWN_USERS
    if len(slots) < FEWEST_USERS or not own.any():
        return len(slots), []
    popular = np.array([signal.name == POPULARITY for signal in signals])
    plan = {
        "popularity": ("the items that own users chose most", popular),
        "alone": ("this peer's own users", own),
        **{
            source.value: (description, own | (sources == source))
            for source, description in _WITH_SOURCE.items()
            if source in sources
        },
        "all": ("every source together, as in the lists that are served", np.ones_like(own)),
    }
    candidates = Proposers(signals).all_candidates(holdout.askers)
    scores = {
        name: np.bincount(users, _ndcg_with(signals, used, candidates, holdout, users % _PARTS))
        / np.bincount(users)
        for name, (_, used) in plan.items()
    }
    return len(slots), [
        BenefitRow(
            name,
            words,
            *mean_with_interval(scores[name]),
            *mean_with_interval(scores[name] - scores["alone"]),
        )
        for name, (words, _) in plan.items()
    ]


def _ndcg_with(
    signals: Sequence[Signal], used: Bools, candidates: Candidates, holdout: Holdout, parts: Ints
) -> Floats:
    """For each trial, under a blend that was weighed on the other parts' users."""
    signals, candidates = list(compress(signals, used)), candidates.of_signals(used)
    scores = np.zeros(len(holdout))
    for part in range(_PARTS):
        tested, others = np.flatnonzero(parts == part), np.flatnonzero(parts != part)
        kept, blend = np.ones(1, bool), Blend.unweighed(signals)
        if len(signals) > 1:
            kept, blend = weigh(signals, candidates.take(others), holdout.take(others))
        lists = blend.ordered(candidates.take(tested).of_signals(kept))[:, :_LIST_LENGTH]
        scores[tested] = _ndcg(holdout.take(tested), lists)
    return scores


def _ndcg(holdout: Holdout, lists: Ints) -> Floats:
    hidden, discounts = holdout.hidden, 1 / np.log2(np.arange(_LIST_LENGTH) + 2)
    best_first = hidden.values[np.lexsort((-hidden.values, hidden.row_of_cell))]
    ranks = np.arange(len(best_first)) - hidden.starts[hidden.row_of_cell]
    ideal = hidden.row_sums(best_first * np.append(discounts, 0).take(ranks, mode="clip"))
    return holdout.gains(lists) @ discounts[: lists.shape[1]] / ideal


def mean_with_interval(values: Floats) -> tuple[float, float, float]:
    """Of 95%, by the normal approximation."""
    mean = float(values.mean())
    reach = _DEVIATIONS_FOR_95 * float(values.std(ddof=1)) / len(values) ** 0.5
    return mean, mean - reach, mean + reach
