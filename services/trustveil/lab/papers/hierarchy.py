"""The two experiments of Berkovsky, Eytani, Kuflik and Ricci, "Hierarchical Neighborhood Topology
for Privacy Enhanced Collaborative Filtering".

The paper averages its neighbours' raw ratings. Engine `neighbours` averages z-scores and puts the
result on the user's own true scale, which undoes much of an obfuscation, so both are run.
"""

from dataclasses import asdict, dataclass
from itertools import count
from typing import get_args

import numpy as np

from trustveil.arrays.rows import Rows, Scale
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import InvalidInput
from trustveil.lab import baselines, metrics
from trustveil.lab.runs import neighbours
from trustveil.lab.runs.network import SimulatedNetwork
from trustveil.lab.splits import Split
from trustveil.lab.wording import data_fact
from trustveil.privacy.obfuscation import Policy, obfuscate
from trustveil.privacy.zscores import zscores
from trustveil.recommend.rows.neighbours import NeighboursSettings
from trustveil.reports import Chart, Claim, Panel, Report, Section, Series, verdict

TEST_RATINGS = 10_000
TEST_USERS = 1000
GROUPS = 4
FEWEST_RATINGS = 1000
NEAREST = (100, 200, 400, 1000)
"""The paper gives no K, so the best of these is taken. It is shared among the groups."""

_RATES = tuple(step / 10 for step in range(10))
_KEEP_RATES = tuple(step / 10 for step in range(1, 11))
_POLICIES: tuple[Policy, ...] = get_args(Policy)
_MILD, _EXTREME = ("neutral", "random", "distribution"), ("positive", "negative")
_METHODS = {"paper": "The paper's method (raw ratings)", "engine": "Our engine (z-scores)"}
_ASKERS = 200
_CLOSE = 0.005
_ERROR = "Normalised MAE (lower is better)"


@dataclass(frozen=True)
class HierarchyResults:
    """Errors as shares of the scale's width, for each method."""

    obfuscated: dict[str, dict[str, list[float]]]
    """By method and policy, at each rate."""
    kept: dict[str, list[float]]
    item_mean: float
    overall_mean: float
    nearest: int


@dataclass(frozen=True)
class _Asking:
    nearest: int
    groups: int = 1
    keep_rate: float = 1


def reproduce(
    rows: Rows,
    scale: Scale,
    source: str,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> Report:
    if len(rows.items) < FEWEST_RATINGS:
        raise InvalidInput(
            f"the experiments need {FEWEST_RATINGS:,} ratings, and {source} has fewer"
        )
    split = _fixed_test_set(rows, scale, rng)
    results = _run(split, rng, progress)
    paper, ours = (_rises(results, method) for method in _METHODS)
    summary = [
        "The paper predicts ratings from each user's nearest neighbours, and protects people in "
        "two ways: by replacing some of their ratings, and by asking only some of them.",
        f"With nothing replaced, the error is {results.obfuscated['paper']['random'][0]:.1%} of "
        f"the rating scale. Replacing 90% of the ratings adds {_span(paper, _MILD)} points with "
        f"ordinary values and {_span(paper, _EXTREME)} with extreme ones. Trustveil's engine, "
        f"which finishes with the user's true mean, loses {_span(ours, _POLICIES)} points. Asking "
        f"{_enough(results):.0%} of the people comes within half a point of asking all.",
    ]
    facts = {
        "Data": data_fact(source, len(rows), len(rows.items), scale),
        "Paper": "Berkovsky, Eytani, Kuflik and Ricci, Hierarchical Neighborhood Topology for "
        "Privacy Enhanced Collaborative Filtering. It used Jester, MovieLens 1M and EachMovie.",
        "Method": f"a fixed set of {len(split.test.items):,} held-out ratings; "
        f"{results.nearest} neighbours, which did best of {NEAREST} on other ratings (the paper "
        "gives no number)",
        "Error": "mean absolute error (MAE) over the scale's width; a point is 1% of the scale",
    }
    figures = {"rates": _RATES, "keep_rates": _KEEP_RATES, **asdict(results)}
    title = "The hierarchy paper's experiments"
    return Report(title, summary, facts, _sections(results), _claims(results), figures)


def _fixed_test_set(rows: Rows, scale: Scale, rng: np.random.Generator) -> Split:
    """Up to a fifth of the ratings of some users, since the work grows with those who ask."""
    askers = np.isin(rows.row_of_cell, rng.permutation(len(rows))[:TEST_USERS])
    cells = rng.permutation(np.flatnonzero(askers))
    held_out = np.zeros(len(askers), np.bool_)
    held_out[cells[: min(TEST_RATINGS, len(cells) // 5)]] = True
    return Split.holding_out(rows, held_out, scale)


def _run(split: Split, rng: np.random.Generator, progress: Progress) -> HierarchyResults:
    tuning = _fixed_test_set(split.train, split.scale, rng)
    nearest = min(NEAREST, key=lambda k: _error("paper", tuning, tuning.train, _Asking(k), rng))
    done, total = count(), len(_POLICIES) * (len(_RATES) - 1) + 1 + len(_KEEP_RATES)

    def errors(seen: Rows, groups: int = 1, keep_rate: float = 1) -> dict[str, float]:
        progress("running the experiments", next(done), total)
        asking = _Asking(nearest, groups, keep_rate)
        return {method: _error(method, split, seen, asking, rng) for method in _METHODS}

    bare = errors(split.train)
    by_policy = {
        policy: [bare]
        + [errors(obfuscate(split.train, split.scale, policy, rate, rng)) for rate in _RATES[1:]]
        for policy in _POLICIES
    }
    kept = [errors(split.train, GROUPS, keep_rate) for keep_rate in _KEEP_RATES]
    return HierarchyResults(
        {
            method: {policy: [at[method] for at in runs] for policy, runs in by_policy.items()}
            for method in _METHODS
        },
        {method: [at[method] for at in kept] for method in _METHODS},
        metrics.mae(baselines.item_mean(split.train, split.scale), split) / split.scale.width,
        float(np.abs(split.test.values - split.train.values.mean()).mean()) / split.scale.width,
        nearest,
    )


def _error(
    method: str, split: Split, seen: Rows, asking: _Asking, rng: np.random.Generator
) -> float:
    """The normalised MAE when others see the ratings `seen`."""
    train, test, scale = split.train, split.test, split.scale
    # One shift and stretch for everyone changes neither who is nearest nor what they average to.
    centre, stretch = float(train.values.mean()), float(train.values.std()) or 1
    rows = (
        seen.with_values((seen.values - centre) / stretch) if method == "paper" else zscores(seen)
    )
    network = SimulatedNetwork(train, scale, rows, np.zeros(len(train), np.int64))
    settings = NeighboursSettings(
        refined=False, nearest=asking.nearest // asking.groups, keep_rate=asking.keep_rate
    )
    grouping = neighbours.Grouping(np.arange(len(train)) % asking.groups)
    if method == "engine":
        engine = neighbours.recommender(network, grouping, settings, rng)
        return metrics.mae(engine, split) / scale.width
    groups = neighbours.SimulatedGroups(network, grouping, settings, rng)
    users, total = np.flatnonzero(test.sizes), 0.0
    for start in range(0, len(users), _ASKERS):
        slots = users[start : start + _ASKERS]
        asked = test.take(slots)
        scores = groups.opinions(slots, asked.row_of_cell, asked.items).content.scores
        total += float(np.abs(centre + stretch * scores - asked.values).sum())
    return total / len(test.items) / scale.width


def _rises(results: HierarchyResults, method: str) -> dict[str, float]:
    """The points that each policy adds at the highest rate."""
    return {name: 100 * (run[-1] - run[0]) for name, run in results.obfuscated[method].items()}


def _span(rises: dict[str, float], policies: tuple[str, ...]) -> str:
    values = [rises[policy] for policy in policies]
    return f"{min(values):.1f} to {max(values):.1f}"


def _enough(results: HierarchyResults) -> float:
    """The lowest keep rate whose error is close to that of asking everyone."""
    kept = results.kept["paper"]
    return next(r for r, error in zip(_KEEP_RATES, kept, strict=True) if error <= kept[-1] + _CLOSE)


def _claims(results: HierarchyResults) -> list[Claim]:
    rises, random = _rises(results, "paper"), results.obfuscated["paper"]["random"][-1]

    def listed(policies: tuple[str, ...]) -> str:
        return ", ".join(f"{policy} {rises[policy]:.1f}" for policy in policies) + " points."

    return [
        Claim(
            "Neutral, random and distribution policies cost little: 5 to 7% at a rate of 0.9, "
            "which we read as points of the scale.",
            listed(_MILD),
            verdict(*(rises[policy] <= 7.5 for policy in _MILD)),
        ),
        Claim(
            "Positive and negative policies cost far more: 27 to 33%.",
            listed(_EXTREME),
            verdict(
                min(rises[policy] for policy in _EXTREME) > max(rises[policy] for policy in _MILD),
                *(26.5 <= rises[policy] <= 33.5 for policy in _EXTREME),
            ),
        ),
        Claim(
            "Under the random policy, the error ends close to that of a constant average rating.",
            f"{random:.3f} against {results.overall_mean:.3f}.",
            verdict(abs(random - results.overall_mean) <= 0.02),
        ),
        Claim(
            "Asking 30 to 50% of the people is about as accurate as asking all.",
            f"{_enough(results):.0%} comes within half a point.",
            verdict(_enough(results) <= 0.5),
        ),
    ]


def _sections(results: HierarchyResults) -> list[Section]:
    plain = {"Item mean of the true ratings": results.item_mean}
    obfuscated = [
        Panel(
            "Share of ratings replaced",
            _ERROR,
            [Series(name, _RATES, run) for name, run in results.obfuscated[method].items()],
            title,
            plain,
        )
        for method, title in _METHODS.items()
    ]
    kept = [Series(title, _KEEP_RATES, results.kept[method]) for method, title in _METHODS.items()]
    return [
        Section(
            "Figures 2 to 4: replacing ratings",
            [
                "A policy says what takes a rating's place: the highest rating (positive), the "
                "lowest (negative), the middle of the scale (neutral), any value (random), or a "
                "value drawn like real ratings (distribution). Everyone is asked, in one group.",
                Chart(
                    "Above the dashed line, each item's true mean predicts better.",
                    obfuscated,
                    same_y=True,
                ),
            ],
        ),
        Section(
            "Figures 5 and 6: asking fewer people",
            [
                f"The users are dealt into {GROUPS} groups, whose super-peers each ask a random "
                "share of their group, the keep rate. No rating is replaced.",
                Chart(
                    "Where a line flattens, asking more people gains nothing.",
                    [Panel("Keep rate", _ERROR, kept, references=plain)],
                ),
            ],
        ),
    ]
