"""Joining against going alone: the same users' lists, by each way of running a recommender."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import InvalidInput
from trustveil.lab import baselines, metrics
from trustveil.lab.event_splits import EventSplit
from trustveil.lab.plain_ease import RIDGES, PlainEase
from trustveil.lab.runs.home import NO_MODEL, NO_RATINGS, SimulatedMembers, dealt
from trustveil.recommend.answers import NO_ITEM, RankingRequest, Recommender
from trustveil.recommend.home.benefit import mean_with_interval
from trustveil.recommend.home.model import HomeModel
from trustveil.recommend.home.signals import Signal
from trustveil.recommend.settings import Settings

METHODS = {
    "popularity": "the items that the member's own users chose most",
    "alone": "plain EASE on the member's own users, with its best ridge",
    "home": "Trustveil with no partners: own users and item text",
    "sums": "Trustveil in a network that grants sums",
    "pairs": "Trustveil in a network that grants pairs",
    "pooled": "plain EASE on everyone's true histories in one place",
}


@dataclass(frozen=True, eq=False)
class MethodLists:
    """Each method's lists for the users who have both a history and something held out."""

    users: Ints
    lists: dict[str, Ints]
    held_out: Rows
    train: Rows
    notes: tuple[str, ...]

    def ndcg(self, method: str) -> Floats:
        """For each of `users`."""
        return metrics.ndcg_of_each(self.lists[method], self.held_out)

    def ranking(self, method: str) -> metrics.Ranking:
        return metrics.score_lists(self.lists[method], self.held_out, metrics.long_tail(self.train))


def compare(
    members: SimulatedMembers,
    held_out: Rows,
    text: Sequence[Signal] = (),
    count: int = 10,
    methods: Collection[str] = tuple(METHODS),
    progress: Progress = no_progress,
) -> MethodLists:
    train = members.users.history
    users = np.flatnonzero((train.sizes > 0) & (held_out.sizes > 0))
    found: dict[object, Ints] = {}

    def keep(name: object, rows: Ints, lists: Ints) -> None:
        all_lists = found.setdefault(name, np.full((len(train), count), NO_ITEM, np.int32))
        all_lists[rows, : lists.shape[1]] = lists

    for member in range(members.count):
        progress("simulating members", member, members.count)
        own = np.flatnonzero(members.member_of_user == member)
        asking = np.intersect1d(own, users)
        if not len(asking):
            continue
        for name, recommender in _recommenders(members, member, text, methods):
            blocks = np.array_split(asking, 1 + len(asking) // 256)
            requests = [RankingRequest(members.users.take(block), count) for block in blocks]
            keep(name, asking, np.vstack([recommender.recommend(each).items for each in requests]))
        alone = PlainEase(train.take(own))
        for ridge in RIDGES:
            keep(("alone", ridge), own, alone.lists(ridge, count))
    pooled = PlainEase(train)
    for ridge in RIDGES if "pooled" in methods else ():
        keep(("pooled", ridge), np.arange(len(train)), pooled.lists(ridge, count))
    progress("simulating members", members.count, members.count)
    held_out = held_out.take(users)
    for name in {"alone", "pooled"}.intersection(methods):
        # The ridge is chosen on the test itself, which can only flatter these two.
        tried = [found[name, ridge] for ridge in RIDGES]
        found[name] = max(tried, key=lambda x: metrics.ndcg_of_each(x[users], held_out).mean())
    lists = {name: found[name][users] for name in METHODS if name in found}
    return MethodLists(users, lists, held_out, train, () if members.network else (NO_MODEL,))


def _recommenders(
    members: SimulatedMembers, member: int, text: Sequence[Signal], methods: Collection[str]
) -> Iterable[tuple[str, Recommender]]:
    batch = members.batch(member)
    if "popularity" in methods:
        yield "popularity", baselines.item_mean(batch.profiles.history, members.scale)
    if "home" in methods:
        yield "home", HomeModel.weighed(batch, text)
    if "sums" in methods:
        yield "sums", HomeModel.weighed(batch, text, members.network)
    if "pairs" in methods:
        others = [*text, *members.pair_signals(member)]
        yield "pairs", HomeModel.weighed(batch, others, members.network)


@dataclass(frozen=True)
class JoiningReport:
    members: int
    count: int
    folds: Sequence[MethodLists]

    @property
    def tested(self) -> int:
        return sum(len(fold.held_out.items) for fold in self.folds)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(note for fold in self.folds for note in fold.notes))

    def figures(self) -> dict[str, dict[str, float]]:
        """For each method. The intervals are of 95%, over users."""
        _, users = np.unique(np.concatenate([f.users for f in self.folds]), return_inverse=True)
        scores = {
            method: np.bincount(users, np.concatenate([fold.ndcg(method) for fold in self.folds]))
            / np.bincount(users)
            for method in self.folds[0].lists
        }
        figures = {}
        for method, own in scores.items():
            rankings = [asdict(fold.ranking(method)) for fold in self.folds]
            others = {key: metrics.known_mean([r[key] for r in rankings]) for key in rankings[0]}
            intervals = (*mean_with_interval(own), *mean_with_interval(own - scores["alone"]))
            names = ("ndcg", "low", "high", "gain", "gain_low", "gain_high")
            figures[method] = dict(zip(names, intervals, strict=True))
            figures[method]["over_alone"] = own.mean() / (scores["alone"].mean() or np.nan)
            figures[method] |= {key: value for key, value in others.items() if key != "ndcg"}
        return figures

    def to_json(self) -> dict[str, Any]:
        """As for ratings, the default engine's figures are at the top level."""
        figures = self.figures()
        facts = {"engine": "model", "members": self.members, "n": self.count, "tested": self.tested}
        return {**facts, **figures["sums"], "methods": figures, "notes": self.notes}

    def to_table(self) -> pa.Table:
        return metrics.figures_table(self.figures())


def evaluate(
    splits: Sequence[EventSplit],
    members: int,
    text: Sequence[Signal],
    settings: Settings,
    rng: np.random.Generator,
    count: int = 10,
    progress: Progress = no_progress,
) -> JoiningReport:
    """Deal the users among equal members, and compare every method on each split."""
    users = len(splits[0].test)
    if members > users:
        raise InvalidInput(f"{users:,} users cannot be dealt among {members:,} members")
    homes, folds = dealt(users, members, rng), []
    for split in splits:
        network = SimulatedMembers(split.train, homes, NO_RATINGS, settings, rng)
        folds.append(compare(network, split.test, text, count, progress=progress))
    return JoiningReport(members, count, folds)
