"""Singling out, linkage and inference, after Anonymeter (Giomi and others, 2023).

Each attack is run on the members, from whom the copy was made, and on a control of as many people
from the same table who were left out. Success on the control comes from patterns in the population,
which a copy is meant to show. Only the excess is something learned about a person.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.tables.risk.matching import Matcher
from trustveil.tables.risk.results import AttackResult, RowSearch, Share

_TARGETS = 500
_NEIGHBOURS = 3
_KNOWN_NUMBERS = (0, 1, 3, 6, 12)


@dataclass(frozen=True, eq=False)
class Group:
    """Rows of the population, with the person of each."""

    rows: Ints
    people: Ints
    targets: Ints
    """The places in `rows` that are attacked, no two of them the same person's."""

    @classmethod
    def of(cls, rows: Ints, people: Ints, rng: np.random.Generator) -> Self:
        shuffled = rng.permutation(len(rows))
        one_each = shuffled[np.unique(people[shuffled], return_index=True)[1]]
        return cls(rows, people, rng.permutation(one_each)[:_TARGETS])

    @property
    def target_rows(self) -> Ints:
        return self.rows[self.targets]


class Attacker:
    def __init__(
        self, matcher: Matcher, members: Group, control: Group, rng: np.random.Generator
    ) -> None:
        self._matcher, self._groups, self._rng = matcher, (members, control), rng
        self._tie_breaks = rng.uniform(0, 1e-3, matcher.rows).astype(np.float32)

    def singling_out(self, names: Sequence[str]) -> AttackResult:
        """A row of the copy becomes the description "fits this row better than a threshold", which
        succeeds if exactly one person meets it. Half the tries only choose the threshold.
        """
        rows = self._rng.permutation(self._matcher.rows)[: 2 * _TARGETS]
        best = [
            _two_best(self._matcher.scores(names, g.rows, rows), g.people) for g in self._groups
        ]
        thresholds = np.quantile(best[1][0][::2], np.linspace(0.05, 1, 20))[:, None]
        members, control = ((first > thresholds) & (second <= thresholds) for first, second in best)
        chosen = np.argmax(members[:, ::2].sum(axis=1) - control[:, ::2].sum(axis=1))
        scored = slice(min(1, len(rows) - 1), None, 2)
        return _result(members[chosen, scored], control[chosen, scored])

    def linkage(self, names: Sequence[str]) -> AttackResult:
        """Two other data sets each hold half of a person's cells. They are linked if some row of
        the copy is among the nearest to both halves.
        """

        def linked(group: Group) -> Bools:
            one, other = (self._nearest(names[half::2], group) for half in (0, 1))
            shared: Bools = (one[:, :, None] == other[:, None, :]).any(axis=(1, 2))
            return shared

        return _result(*map(linked, self._groups))

    def inference(
        self, names: Sequence[str], secrets: Sequence[str]
    ) -> tuple[AttackResult | None, dict[str, AttackResult]]:
        """Knowing every other cell of a person, read the secret from the row that fits best."""
        members, control = (self._inferred(names, secrets, group) for group in self._groups)
        tried = [name for name in secrets if len(members[name]) and len(control[name])]
        if not tried:
            return None, {}
        # The columns' guesses are about the same people, so they count as one try for each person.
        means = (
            Share.of(fmean(hits[name].mean() for name in tried) * tries, tries)
            for hits in (members, control)
            for tries in [max(len(hits[name]) for name in tried)]
        )
        return AttackResult.of(*means), {n: _result(members[n], control[n]) for n in tried}

    def calibrate(self, names: Sequence[str]) -> None:
        """Take the setting that finds most rows, in a copy that has the members' own rows."""

        def found(least_spread: float) -> float:
            self._matcher.least_spread = least_spread
            return self._found(names).value

        self._matcher.least_spread = max((1.0, 0.1, 0.01), key=found)

    def row_searches(self, names: Sequence[str], quasi: Sequence[str]) -> tuple[RowSearch, ...]:
        """For a copy whose rows are the members' own, in their order."""
        numbers = self._matcher.numbers
        counts = [
            n for n in _KNOWN_NUMBERS if n <= len(numbers) and 0 < n + len(quasi) < len(names)
        ]
        searches = [RowSearch(n, False, self._found([*quasi, *numbers[:n]])) for n in counts]
        return (*searches, RowSearch(len(numbers), True, self._found(names)))

    def _found(self, known: Sequence[str]) -> Share:
        members = self._groups[0]
        scores = self._matcher.scores(known, members.target_rows) + self._tie_breaks
        return _share(members.people[scores.argmax(axis=1)] == members.people[members.targets])

    def _nearest(self, names: Sequence[str], group: Group) -> Ints:
        scores = self._matcher.scores(names, group.target_rows) + self._tie_breaks
        count = min(_NEIGHBOURS, self._matcher.rows)
        return np.argpartition(scores, -count, axis=1)[:, -count:]

    def _inferred(
        self, names: Sequence[str], secrets: Sequence[str], group: Group
    ) -> dict[str, Bools]:
        matcher, people, hits = self._matcher, group.target_rows, {}
        numbers = [name for name in names if name in matcher.numbers]
        labels = matcher.scores([n for n in names if n not in numbers], people) + self._tie_breaks
        everything = labels + matcher.number_scores(numbers, people)
        for secret in secrets:
            if secret in numbers:
                scores = labels + matcher.number_scores([n for n in numbers if n != secret], people)
            else:
                scores = everything - matcher.label_scores(secret, people)
            hits[secret] = matcher.guesses(secret, people, scores.argmax(axis=1))
        return hits


def _two_best(scores: Floats, people: Ints) -> tuple[Floats, Floats]:
    """In each column, the best score, and the best of anyone but the person who has that one."""
    winners = people[scores.argmax(axis=0)]
    return scores.max(axis=0), np.where(people[:, None] == winners, -np.inf, scores).max(axis=0)


def _share(successes: Bools) -> Share:
    return Share.of(int(successes.sum()), len(successes))


def _result(members: Bools, control: Bools) -> AttackResult:
    return AttackResult.of(_share(members), _share(control))
