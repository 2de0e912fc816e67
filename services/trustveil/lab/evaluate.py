"""An engine's accuracy beside that of the same engine with no privacy, and of the baselines."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from trustveil.arrays.rows import Rows, Scale
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import InvalidInput
from trustveil.lab import baselines, metrics
from trustveil.lab.runs import model, neighbours, trust
from trustveil.lab.runs.network import SimulatedNetwork
from trustveil.lab.splits import Split
from trustveil.recommend.answers import Profiles, RankingRequest, Recommender
from trustveil.recommend.settings import Settings

ENGINES: dict[str, Callable[[Rows, Scale, Settings, np.random.Generator, bool], Recommender]] = {
    "model": model.fit,
    "trust": trust.fit,
    "neighbours": neighbours.fit,
}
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
        """A row for each figure, with a column for each method."""
        means = self.means()
        names = list(means[self.engine])
        # Spaces let a narrow terminal wrap the labels between words.
        labels = [name.replace("_", " ") for name in names]
        columns = {
            method.replace("_", " "): pa.array(
                map(figures.get, names), pa.float64(), from_pandas=True
            )
            for method, figures in means.items()
        }
        return pa.table({"figure": pa.array(labels), **columns})


def evaluate(
    splits: Iterable[Split],
    engine: str,
    settings: Settings,
    rng: np.random.Generator,
    count: int = 10,
    liked: float | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    splits = list(splits)
    scale = splits[0].scale
    liked = metrics.liked_from(scale) if liked is None else liked
    if not scale.low <= liked <= scale.high:
        raise InvalidInput(f"--liked {liked:g} is outside the rating scale, {scale}")
    folds: list[dict[str, Figures]] = []
    notes: dict[str, None] = {}
    for split in splits:
        folds.append({})
        for method, recommender in _methods(split, engine, settings, rng):
            progress("evaluating folds", len(folds) - 1, len(splits))
            figures: Figures = {}
            if method != "popularity":
                figures |= asdict(
                    metrics.accuracy(recommender, split.train, split.test, split.scale)
                )
            if method in (engine, "no_privacy", "popularity"):
                figures |= asdict(
                    metrics.ranking(recommender, split.train, split.test, liked, count)
                )
            if method == engine:
                notes |= dict.fromkeys(_notes(recommender, split))
            folds[-1][method] = figures
    tested = sum(len(split.test.items) for split in splits)
    return Evaluation(engine, settings, count, liked, tested, folds, tuple(notes))


def _methods(
    split: Split, engine: str, settings: Settings, rng: np.random.Generator
) -> Iterator[tuple[str, Recommender]]:
    train, scale = split.train, split.scale
    yield engine, ENGINES[engine](train, scale, settings, rng, True)
    yield "no_privacy", ENGINES[engine](train, scale, settings, rng, False)
    if engine != "model":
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
