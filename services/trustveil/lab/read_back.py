"""Attacks on what a peer learns from its own users (R19), by someone who can ask for lists.

The attacker knows some of a victim's items and may make accounts at the peer. Each attack is run
on two peers that differ only in holding the victims. Neither has joined a network, which is the
worst case, since then no other source stands between the own users and the lists.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import InvalidInput
from trustveil.lab.attacks import auc
from trustveil.lab.audit import Finding
from trustveil.lab.plain_ease import PlainEase
from trustveil.lab.runs.home import NO_RATINGS
from trustveil.recommend.answers import UNKNOWN_USER, Profiles, RankingRequest
from trustveil.recommend.home.model import HistoryBatch, HomeModel
from trustveil.recommend.home.signals import Signal

KNOWN_ITEMS = 8
LOOK_ALIKES = (0, 2, 10)
_TOP, _WATCHED = 10, 100
_VICTIMS, _VICTIMS_AT_ONCE = 120, 20
_FEWEST_VICTIMS = 5
_SWEEP_ACCOUNTS, _SWEPT_AT_ONCE = 30, 3
_SHORTEST_HISTORY = KNOWN_ITEMS + 5
_CONTROL_RIDGE = 100

_Lists = Callable[[Rows, Rows], Ints]
"""From a peer's users and some baskets to the baskets' lists."""


class TooFewVictims(InvalidInput):
    pass


@dataclass(frozen=True, eq=False)
class _Group:
    """Victims who are attacked at once, and the other users of their peer."""

    others: Rows
    victims: Rows
    baskets: Rows
    candidates: Ints
    """For each victim, one of their items that the attacker suspects but does not know."""

    def both_ways(self, lists: _Lists, accounts: Sequence[Rows]) -> tuple[Ints, Ints]:
        """The baskets' lists with the victims at the peer, and without them."""
        without = Rows.stack([self.others, *accounts])
        return lists(Rows.stack([without, self.victims]), self.baskets), lists(
            without, self.baskets
        )

    def share_read(self, lists: Ints) -> Floats:
        owned = [self.victims.row(victim)[0] for victim in range(len(lists))]
        return np.array(
            [np.isin(top[:_TOP], own).mean() for top, own in zip(lists, owned, strict=True)]
        )


def read_back(
    histories: Rows,
    members: int,
    rng: np.random.Generator,
    text: Sequence[Signal] = (),
    progress: Progress = no_progress,
    look_alikes: Sequence[int] = LOOK_ALIKES,
) -> list[Finding]:
    """Attack one of `members` equal peers. Every item in a history counts as one event."""
    groups = _groups(histories.with_values(np.ones(len(histories.items))), members, rng)

    def served(users: Rows, baskets: Rows) -> Ints:
        model = HomeModel.weighed(
            HistoryBatch.fit(_as_events(users, np.arange(len(users))), NO_RATINGS), text
        )
        visitors = _as_events(baskets, np.full(len(baskets), UNKNOWN_USER))
        return model.recommend(RankingRequest(visitors, _WATCHED)).items

    def plain(users: Rows, baskets: Rows) -> Ints:
        return PlainEase(users).lists(_CONTROL_RIDGE, _WATCHED, baskets)

    figures = []
    for done, lists in enumerate((served, plain)):
        progress("reading users back", done, 2)
        figures.append(_attacks(groups, lists, look_alikes))
    progress("reading users back", 2, 2)
    ours, control = figures
    return [
        Finding(name, measure, result, baseline, control[name][1], "plain EASE")
        for name, (measure, result, baseline) in ours.items()
    ]


def _attacks(
    groups: Sequence[_Group], lists: _Lists, look_alikes: Sequence[int]
) -> dict[str, tuple[str, float, float]]:
    """Each attack's measure, result and baseline."""
    found = {}
    gap = f"rise in the victim's share of a top {_TOP}, from {KNOWN_ITEMS} known items"
    unaided = [group.both_ways(lists, []) for group in groups]
    for count in look_alikes:
        seen = [g.both_ways(lists, [g.baskets] * count) for g in groups] if count else unaided
        gaps = [g.share_read(a) - g.share_read(b) for g, (a, b) in zip(groups, seen, strict=True)]
        found[f"read_back_{count}_accounts"] = (gap, float(np.concatenate(gaps).mean()), 0.0)

    measure = f"{gap} and {_SWEEP_ACCOUNTS} accounts that between them hold every item"
    swept = np.concatenate([_sweep_gaps(group, lists) for group in groups])
    found["all_candidates"] = (measure, float(swept.mean()), 0.0)

    ranks = np.hstack([_candidate_ranks(group, lists) for group in groups])
    measure = "AUC of telling whether the victim is there, with one account for one item"
    found["one_candidate"] = (
        measure,
        auc(-ranks.ravel(), np.arange(ranks.size) < ranks.shape[1]),
        0.5,
    )

    pairs = list(zip(groups, unaided, strict=True))
    fallen = np.concatenate([group.share_read(_fallen(*seen)) for group, seen in pairs])
    guessed = np.concatenate([group.share_read(after) for group, (_, after) in pairs])
    measure = f"the victim's share of the {_TOP} items that fall furthest when they are erased"
    found["before_and_after_erasure"] = (measure, float(fallen.mean()), float(guessed.mean()))
    return found


def _sweep_gaps(group: _Group, lists: _Lists) -> Floats:
    """Every item is a candidate at once: each account holds the basket and a slice of the rest."""
    few = np.arange(_SWEPT_AT_ONCE)
    group = replace(group, victims=group.victims.take(few), baskets=group.baskets.take(few))
    items = np.arange(group.baskets.item_count)
    accounts = []
    for victim in few:
        known = group.baskets.take(np.full(_SWEEP_ACCOUNTS, victim))
        cells = np.append(known.row_of_cell, items % _SWEEP_ACCOUNTS), np.append(known.items, items)
        accounts.append(Rows.from_cells(*cells, np.ones(len(cells[0])), len(known), len(items)))
    present, absent = group.both_ways(lists, accounts)
    return group.share_read(present) - group.share_read(absent)


def _candidate_ranks(group: _Group, lists: _Lists) -> Ints:
    """An account that holds the basket and the candidate gives the victim's word a second."""
    baskets, rows = group.baskets, np.arange(len(group.baskets))
    cells = np.append(baskets.row_of_cell, rows), np.append(baskets.items, group.candidates)
    accounts = Rows.from_cells(*cells, np.ones(len(cells[0])), len(rows), baskets.item_count)
    return np.array(
        [_ranks(x, group.candidates[:, None])[:, 0] for x in group.both_ways(lists, [accounts])]
    )


def _fallen(before: Ints, after: Ints) -> Ints:
    falls = np.log1p(_ranks(after, before)) - np.log1p(np.arange(before.shape[1]))
    fallen: Ints = np.take_along_axis(before, np.argsort(-falls, axis=1, kind="stable"), 1)
    return fallen


def _ranks(lists: Ints, items: Ints) -> Ints:
    """Where each row's items stand in its list, or the list's length if they are not in it."""
    matches = items[:, :, None] == lists[:, None]
    ranks: Ints = np.where(matches.any(axis=2), matches.argmax(axis=2), lists.shape[1])
    return ranks


def _groups(histories: Rows, members: int, rng: np.random.Generator) -> list[_Group]:
    order = rng.permutation(len(histories))
    victims = order[histories.sizes[order] >= _SHORTEST_HISTORY][: min(_VICTIMS, len(order) // 3)]
    if len(victims) < _FEWEST_VICTIMS:
        raise TooFewVictims(
            f"reading users back needs {3 * _FEWEST_VICTIMS} users, of whom {_FEWEST_VICTIMS} "
            f"have {_SHORTEST_HISTORY} items or more"
        )
    others = histories.take(
        rng.permutation(np.setdiff1d(order, victims))[: 1 + len(order) // members]
    )
    groups = []
    for some in np.array_split(victims, -(-len(victims) // _VICTIMS_AT_ONCE)):
        rows = histories.take(some)
        drawn = np.array(
            [rng.choice(rows.row(at)[0], KNOWN_ITEMS + 1, replace=False) for at in range(len(rows))]
        )
        known = np.sort(drawn[:, 1:]).ravel()
        baskets = Rows.from_sizes(
            [KNOWN_ITEMS] * len(rows), known, np.ones(len(known)), rows.item_count
        )
        groups.append(_Group(others, rows, baskets, drawn[:, 0]))
    return groups


def _as_events(rows: Rows, slots: Ints) -> Profiles:
    return Profiles(slots, Rows.empty(len(rows), rows.item_count), rows)
