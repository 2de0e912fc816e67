"""Engine `neighbours` in one process.

For a sweep, disguise one `SimulatedNetwork` and call `recommender` for each K, keep rate and
grouping. Nothing is computed until someone asks, and then only for them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trustveil.arrays.lookup import positions
from trustveil.arrays.rows import Bools, Floats, Ints, Rows, Scale
from trustveil.arrays.sparse import ratio
from trustveil.lab.runs.network import SimulatedNetwork, answered_at_home
from trustveil.lab.runs.trust import shake_hands
from trustveil.recommend.answers import Recommender
from trustveil.recommend.rows import neighbours
from trustveil.recommend.rows.evidence import DisguisedMatrix, ItemSummary
from trustveil.recommend.rows.groups import seed_by_trust
from trustveil.recommend.rows.neighbours import Neighbourhood, NeighboursSettings, Search
from trustveil.recommend.rows.recommender import Opinions, Reply
from trustveil.recommend.rows.trust import TrustSettings
from trustveil.recommend.settings import Settings

GROUPS = 2


@dataclass(frozen=True)
class Grouping:
    """Each user's group and, for `groups_asked`, how much each user trusts each group."""

    group_of: Ints
    trust: Floats | None = None

    @classmethod
    def by_trust(cls, network: SimulatedNetwork, groups: int) -> "Grouping":
        """As in the paper, where each user is a peer of their own."""
        ties = shake_hands(network, TrustSettings()).lists[0].entries.picks(len(network.rows))
        group_of = seed_by_trust(ties, groups)
        cells = ties.row_of_cell * groups + group_of[ties.items]
        trust = np.bincount(cells, ties.values, len(ties) * groups).reshape(-1, groups)
        return cls(
            group_of, ratio(trust.astype(np.float64), np.bincount(group_of, minlength=groups))
        )


def fit(
    train: Rows, scale: Scale, settings: Settings, rng: np.random.Generator, private: bool = True
) -> Recommender:
    network = SimulatedNetwork.disguised(train, scale, settings.disguise, rng, private)
    grouping = Grouping(network.nodes % GROUPS)
    if settings.neighbours.groups_asked:
        grouping = Grouping.by_trust(network, GROUPS)
    return recommender(network, grouping, settings.neighbours, rng)


def recommender(
    network: SimulatedNetwork,
    grouping: Grouping,
    settings: NeighboursSettings,
    rng: np.random.Generator,
) -> Recommender:
    return answered_at_home(
        network, SimulatedGroups(network, grouping, settings, rng), settings.refined
    )


@dataclass(frozen=True)
class SimulatedGroups:
    network: SimulatedNetwork
    grouping: Grouping
    settings: NeighboursSettings
    rng: np.random.Generator

    def can_ask(self, slots: Ints) -> Bools:
        return self.network.has_row(slots)

    def costs(self, slots: Ints) -> Ints:
        return np.full(len(slots), 3 * self.network.rows.item_count)

    def opinions(self, slots: Ints, rows: Ints, items: Ints) -> Reply[Opinions]:
        answers, summaries = [], []
        for matrix, picks in self._ask(slots, Search.for_opinions(self.settings)):
            scores, support = neighbours.local_opinions(matrix, picks)
            local = Opinions(scores[rows, items], support[rows, items].astype(np.int32))
            answers.append((Neighbourhood.of(picks), local))
            summaries.append(matrix.summary)
        return Reply(neighbours.global_opinions(answers, rows), self._total(summaries))

    def choices(self, slots: Ints) -> Reply[Floats]:
        search = Search.for_choices(self.settings, self._groups_asked)
        answers, summaries = [], []
        for matrix, picks in self._ask(slots, search):
            answers.append((Neighbourhood.of(picks), neighbours.local_choices(matrix, picks)))
            summaries.append(matrix.summary)
        shape = (len(slots), self.network.rows.item_count)
        return Reply(neighbours.global_choices(answers, shape), self._total(summaries))

    @cached_property
    def _groups(self) -> list[tuple[Ints, DisguisedMatrix]]:
        group_of, has_row = self.grouping.group_of, self.network.rows.sizes > 0
        members = (np.flatnonzero((group_of == g) & has_row) for g in range(group_of.max() + 1))
        return [(users, DisguisedMatrix(self.network.rows.take(users))) for users in members]

    @property
    def _groups_asked(self) -> int:
        wanted = self.settings.groups_asked if self.grouping.trust is not None else 0
        return min(wanted or len(self._groups), len(self._groups))

    def _ask(self, slots: Ints, search: Search) -> Iterator[tuple[DisguisedMatrix, Rows]]:
        askers = self.network.rows.take(slots)
        ranks = np.zeros((len(slots), len(self._groups)), np.int64)
        if self.grouping.trust is not None:
            ranks = np.argsort(np.argsort(-self.grouping.trust[slots], kind="stable"))
        for group, (users, whole) in enumerate(self._groups):
            kept, matrix = neighbours.sample(whole, search.keep_rate, self.rng)
            asking = askers.where((ranks[:, group] < self._groups_asked)[askers.row_of_cell])
            found = neighbours.nearest(matrix, asking, positions(users[kept], slots), search)
            yield matrix, neighbours.group_picks(found, len(kept), search)

    def _total(self, summaries: list[ItemSummary]) -> ItemSummary:
        return ItemSummary.total(summaries, self.network.rows.item_count)
