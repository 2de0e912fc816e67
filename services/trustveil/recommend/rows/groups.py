"""Seeding peer groups, at random or by trust, and choosing the groups to ask."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.arrays.sparse import matrix_of

_SWAP_ROUNDS = 5


@dataclass(frozen=True)
class Tie:
    """The weight that one node's lists give another's users, and the number of pairs of users."""

    weight: float
    pairs: int

    @property
    def strength(self) -> float:
        return self.weight / max(self.pairs, 1)


def most_trusted_first(ties: Mapping[str, Tie], group_of: Mapping[str, str]) -> list[str]:
    """The groups, by the weight that a node's lists give their average user."""

    def strength(group: str) -> float:
        own = [tie for name, tie in ties.items() if group_of.get(name) == group]
        return Tie(sum(tie.weight for tie in own), sum(tie.pairs for tie in own)).strength

    return sorted(sorted(set(group_of.values())), key=strength, reverse=True)


def seed_at_random(members: int, groups: int, rng: np.random.Generator) -> Ints:
    """Each member's group; sizes differ by at most one."""
    return rng.permutation(members) % groups


def seed_by_trust(affinity: Rows, groups: int) -> Ints:
    """Each member's group, from how much each trusts each other (members x members).

    Each group starts with the member least tied to those before. The groups take turns to pick the
    free member most tied to them, so sizes differ by at most one. Members then swap places
    wherever that puts more trust inside the groups.
    """
    seating = _Seating(affinity, groups)
    for turn in range(len(affinity)):
        group, overall = turn % groups, seating.pull.mean(axis=0)
        appeal = -overall if turn < groups else seating.pull[group] - overall
        seating.move(int(np.argmax(np.where(seating.group_of < 0, appeal, -np.inf))), group)
    for _ in range(_SWAP_ROUNDS):
        if not sum(seating.try_swap(member) for member in range(len(affinity))):
            break
    return seating.group_of


class _Seating:
    def __init__(self, affinity: Rows, groups: int) -> None:
        directed = matrix_of(affinity.where(affinity.items != affinity.row_of_cell))
        self._ties = (directed + directed.T).tocsr()
        self.group_of = np.full(len(affinity), -1)
        self.pull = np.zeros((groups, len(affinity)))
        """Groups x members: each member's ties to those in each group."""

    def move(self, member: int, group: int) -> None:
        ties = self._ties_of(member)
        if self.group_of[member] >= 0:
            self.pull[self.group_of[member]] -= ties
        self.pull[group] += ties
        self.group_of[member] = group

    def try_swap(self, member: int) -> bool:
        own, pull = self.group_of[member], self.pull
        if pull[own, member] >= pull[:, member].max():
            return False
        theirs = pull[self.group_of, np.arange(len(self.group_of))]
        gains = pull[self.group_of, member] - pull[own, member] + pull[own] - theirs
        gains = np.where(self.group_of == own, 0, gains - 2 * self._ties_of(member))
        partner = int(np.argmax(gains))
        if gains[partner] <= 0:
            return False
        self.move(member, self.group_of[partner])
        self.move(partner, own)
        return True

    def _ties_of(self, member: int) -> Floats:
        cells = slice(*self._ties.indptr[member : member + 2])
        ties = np.zeros(len(self.group_of))
        ties[self._ties.indices[cells]] = self._ties.data[cells]
        return ties
