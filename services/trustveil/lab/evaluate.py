"""An engine's accuracy beside that of the same engine with no privacy, and of the baselines."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pyarrow as pa

from trustveil.common.progress import Progress, no_progress
from trustveil.errors import InvalidInput
from trustveil.lab import baselines, metrics
from trustveil.lab.runs.network import SimulatedNetwork
from trustveil.lab.splits import Split
from trustveil.recommend.answers import Profiles, RankingRequest, Recommender
from trustveil.recommend.engines import DEFAULT_ENGINE, engine_named
from trustveil.recommend.settings import Settings

Figures = dict[str, float]


@dataclass(frozen=True)
class Evaluation:
    engine: str
    settings: Settings
    count: int
    liked: float
    tested: int
    folds: list[dict[str, Figures]]
    """For each fold, each method's figures. The engine comes first."""
    notes: tuple[str, ...]

    def means(self) -> dict[str, Figures]:
        means = {
            method: {
                name: metrics.known_mean([fold[method][name] for fold in self.folds])
                for name in figures
            }
            for method, figures in self.folds[0].items()
        }
        popular = means["popularity"]["ndcg"] or float("nan")
        for figures in means.values():
            if "ndcg" in figures:
                figures["ndcg_over_popularity"] = figures["ndcg"] / popular
        return means

    def to_json(self) -> dict[str, Any]:
        others = self.means()
        return {
            "engine": self.engine,
            "preset": self.settings.preset,
            "n": self.count,
            "liked": self.liked,
            "tested": self.tested,
            **others.pop(self.engine),
            "baselines": others,
            "folds": [fold[self.engine] for fold in self.folds],
            "notes": self.notes,
            "settings": self.settings.model_dump(),
        }

    def to_table(self) -> pa.Table:
        return metrics.figures_table(self.means())


def evaluate(
    splits: Iterable[Split],
    engine: str,
    settings: Settings,
    rng: np.random.Generator,
    count: int = 10,
    liked: float | None = None,
    progress: Progress = no_progress,
    **network: Any,
) -> Evaluation:
    """For the default engine, `network` may give the number of `members` and the items' `text`."""
    splits = list(splits)
    scale = splits[0].scale
    liked = metrics.liked_from(scale) if liked is None else liked
    if not scale.low <= liked <= scale.high:
        raise InvalidInput(f"a hit of {liked:g} is outside the rating scale, {scale}")
    folds: list[dict[str, Figures]] = []
    notes: dict[str, None] = {}
    for split in splits:
        folds.append({})
        for method, recommender in _methods(split, engine, settings, rng, network):
            progress("evaluating folds", len(folds) - 1, len(splits))
            figures: Figures = {}
            if method != "popularity":
                figures |= asdict(
                    metrics.accuracy(recommender, split.train, split.test, split.scale)
                )
            if method in (engine, "alone", "no_privacy", "popularity"):
                figures |= asdict(
                    metrics.ranking(recommender, split.train, split.test, liked, count)
                )
            if method == engine:
                notes |= dict.fromkeys(_notes(recommender, split))
            folds[-1][method] = figures
    tested = sum(len(split.test.items) for split in splits)
    return Evaluation(engine, settings, count, liked, tested, folds, tuple(notes))


def _methods(
    split: Split, engine: str, settings: Settings, rng: np.random.Generator, network: dict[str, Any]
) -> Iterator[tuple[str, Recommender]]:
    train, scale = split.train, split.scale
    spec, seed = engine_named(engine), rng.integers(2**63)

    def fit(**options: bool) -> Recommender:
        """One seed deals the users alike for every method."""
        in_lab: Callable[..., Recommender] = resolve_name(spec.in_lab)
        return in_lab(train, scale, settings, np.random.default_rng(seed), **network, **options)

    yield engine, fit()
    if engine == DEFAULT_ENGINE:
        yield "alone", fit(joined=False)
    yield "no_privacy", fit(private=False)
    if spec.needs_rows:
        seen = SimulatedNetwork.disguised(train, scale, settings.disguise, rng).rows
        yield "disguised_item_mean", baselines.item_mean_zscore(train, scale, seen)
    yield "item_mean", baselines.item_mean(train, scale)
    yield "user_mean", baselines.user_mean(train, scale)
    yield "popularity", baselines.item_mean(train, scale)


def _notes(recommender: Recommender, split: Split) -> tuple[str, ...]:
    """What the engine would tell a user, such as that there were too few people to train on."""
    slots = np.array([split.train.sizes.argmax()])
    request = RankingRequest(Profiles(slots, split.train.take(slots)), 1)
    return recommender.recommend(request).provenance.notes
