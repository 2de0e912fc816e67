"""What the row engines' runs share: users dealt among nodes, each with a disguised row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from trustveil.arrays.rows import Bools, Ints, Rows, Scale
from trustveil.lab.runs import PEERS
from trustveil.lab.runs.routing import RoutedRecommender
from trustveil.privacy.disguise import SMALLEST_BATCH, DisguiseSettings, disguise
from trustveil.privacy.zscores import zscores
from trustveil.recommend.rows.evidence import DisguisedMatrix
from trustveil.recommend.rows.finishing import RatingPrior
from trustveil.recommend.rows.recommender import LocalEvidence, NeighbourSource, RowRecommender

_USERS_A_PEER = 50


def disguise_apart(
    ratings: Rows,
    members: Sequence[Ints],
    scale: Scale,
    settings: DisguiseSettings,
    rng: np.random.Generator,
) -> Rows:
    """Each node disguises its own members, counting popularity for itself. The order is kept."""
    rows = Rows.stack([disguise(ratings.take(own), scale, settings, rng) for own in members])
    return rows.take(np.argsort(np.concatenate(members)))


@dataclass(frozen=True)
class SimulatedNetwork:
    """Everyone's ratings, disguised row (empty if they have none) and node, in the same order."""

    ratings: Rows
    scale: Scale
    rows: Rows
    nodes: Ints

    @classmethod
    def disguised(
        cls,
        train: Rows,
        scale: Scale,
        settings: DisguiseSettings,
        rng: np.random.Generator,
        private: bool = True,
    ) -> "SimulatedNetwork":
        """Deal the users among up to six nodes, each of which disguises its own."""
        peers = int(np.clip(np.sum(train.sizes >= SMALLEST_BATCH) // _USERS_A_PEER, 1, PEERS))
        nodes = rng.permutation(len(train)) % peers
        if not private:
            return cls(train, scale, zscores(train), nodes)
        members = [np.flatnonzero(nodes == node) for node in range(peers)]
        return cls(train, scale, disguise_apart(train, members, scale, settings, rng), nodes)

    @cached_property
    def matrix(self) -> DisguisedMatrix:
        return DisguisedMatrix(self.rows)

    @cached_property
    def homes(self) -> list[LocalEvidence]:
        members = (np.flatnonzero(self.nodes == node) for node in range(self.nodes.max() + 1))
        return [self._home(own) for own in members]

    def has_row(self, slots: Ints) -> Bools:
        return np.append(self.rows.sizes > 0, False)[slots]

    def _home(self, users: Ints) -> LocalEvidence:
        own = self.ratings.take(users)
        prior = RatingPrior.of(own.sizes, own.means(), own.deviations(), self.scale)
        # A bound method would make a cycle, and a sweep would then keep old networks in memory.
        return LocalEvidence(
            self.scale, prior, DisguisedMatrix(self.rows.take(users)), partial(_rows_of, self.rows)
        )


def _rows_of(rows: Rows, slots: Ints) -> Rows:
    found = rows.take(np.maximum(slots, 0))
    return found.where((slots >= 0)[found.row_of_cell])


def answered_at_home(
    network: SimulatedNetwork, neighbour_source: NeighbourSource, refined: bool
) -> RoutedRecommender:
    return RoutedRecommender(
        network.nodes, lambda node: RowRecommender(neighbour_source, network.homes[node], refined)
    )
