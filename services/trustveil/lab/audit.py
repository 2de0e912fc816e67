"""Run every attack on one disguise, each beside a control in which it has to succeed."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from trustveil.arrays.rows import Rows, Scale
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import InvalidInput
from trustveil.lab import attacks
from trustveil.lab.runs import PEERS
from trustveil.lab.runs.network import disguise_apart
from trustveil.peer.sharing.archive import BASE, Archive
from trustveil.privacy.decoys import FEWEST_USERS
from trustveil.privacy.disguise import SMALLEST_BATCH, DisguiseSettings, disguise
from trustveil.storage.database import Database

QUERIES = 10

_NO_DISGUISE = DisguiseSettings(beta=0, fill=0)
_UNIFORM_DECOYS = DisguiseSettings(decoy_items="uniform")
_REPEATED_CELLS = 100_000


@dataclass(frozen=True)
class Finding:
    """One attack. In all three figures, more is worse for privacy."""

    attack: str
    measure: str
    result: float
    baseline: float
    """What the attacker scores without the clue that this attack uses."""
    control: float
    control_is: str


@dataclass(frozen=True)
class Audit:
    users: int
    ratings: int
    decoys: int
    """These three count what was published."""
    findings: tuple[Finding, ...]

    def to_json(self) -> dict[str, Any]:
        attacked = {finding.attack: asdict(finding) for finding in self.findings}
        counts = {"users": self.users, "ratings": self.ratings, "decoys": self.decoys}
        return {**counts, "attacks": attacked}

    def to_table(self) -> pa.Table:
        return pa.Table.from_pylist([asdict(finding) for finding in self.findings])


@dataclass(frozen=True)
class Leakage:
    """The two cheapest attacks, for comparing many settings."""

    ratings_read: float
    usual_rating: float
    decoy_auc: float

    @property
    def privacy(self) -> float:
        """1 where neither attack beats guessing, 0 where both are always right."""
        gain = max(self.ratings_read - self.usual_rating, 0)
        reading = gain / (1 - self.usual_rating) if gain else 0
        return 1 - (reading + 2 * self.decoy_auc - 1) / 2


def leakage(
    ratings: Rows, scale: Scale, settings: DisguiseSettings, rng: np.random.Generator
) -> Leakage:
    truth = _publishable(ratings)
    seen = _publish(truth, scale, settings, rng)
    return Leakage(
        attacks.nearest_value(truth, seen, scale).exact,
        attacks.usual_rating(truth, seen, scale).exact,
        attacks.decoys_by_popularity(truth, seen),
    )


def audit(
    ratings: Rows,
    scale: Scale,
    settings: DisguiseSettings,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> Audit:
    """Attack the rows at the most trusted level, which is the most that leaves a node."""
    truth = _publishable(ratings)
    seen, bare, padded = (
        _publish(truth, scale, each, rng) for each in (settings, _NO_DISGUISE, _UNIFORM_DECOYS)
    )
    usual = attacks.usual_rating(truth, seen, scale).exact
    read, told = "share of ratings read exactly", "AUC of real against decoy"
    undisguised, uniform = (bare, "no disguise"), (padded, "uniform decoys")
    plan: list[tuple[str, str, Callable[[Rows], float], float, tuple[Rows, str]]] = [
        (
            "nearest_value",
            read,
            lambda rows: attacks.nearest_value(truth, rows, scale).exact,
            usual,
            undisguised,
        ),
        (
            "low_rank_denoising",
            read,
            lambda rows: attacks.denoise(truth, rows, scale, rng).exact,
            usual,
            undisguised,
        ),
        ("decoys_by_popularity", told, partial(attacks.decoys_by_popularity, truth), 0.5, uniform),
        (
            "decoys_by_low_rank",
            told,
            partial(attacks.decoys_by_low_rank, truth, rng=rng),
            0.5,
            uniform,
        ),
        (
            "reidentification",
            f"share of rows found from {attacks.KNOWN_ITEMS} known items",
            partial(attacks.reidentify, truth, rng=rng),
            1 / len(truth),
            undisguised,
        ),
    ]
    findings = []
    for done, (name, measure, attack, baseline, (control, control_is)) in enumerate(plan):
        progress("attacking", done, len(plan) + 1)
        findings.append(Finding(name, measure, attack(seen), baseline, attack(control), control_is))
    findings.append(_repeated_queries(truth, scale, settings, rng))
    progress("attacking", len(findings), len(findings))
    return Audit(len(truth), len(truth.items), len(seen.items) - len(truth.items), tuple(findings))


def _publishable(ratings: Rows) -> Rows:
    truth = ratings.take(np.flatnonzero(ratings.sizes >= SMALLEST_BATCH))
    if len(truth) < FEWEST_USERS:
        raise InvalidInput(
            f"measuring privacy needs {FEWEST_USERS} users with {SMALLEST_BATCH} ratings or more "
            f"each, and these ratings have {len(truth)}"
        )
    return truth


def _publish(
    truth: Rows, scale: Scale, settings: DisguiseSettings, rng: np.random.Generator
) -> Rows:
    nodes = np.array_split(rng.permutation(len(truth)), min(PEERS, len(truth) // FEWEST_USERS))
    return disguise_apart(truth, nodes, scale, settings, rng)


def _repeated_queries(
    truth: Rows, scale: Scale, settings: DisguiseSettings, rng: np.random.Generator
) -> Finding:
    """Average a row's copies from a peer's real archive, reopened and added to between queries."""
    users = rng.permutation(len(truth))
    truth = truth.take(users[: max(1, len(truth) * _REPEATED_CELLS // len(truth.items))])
    slots, popularity = np.arange(len(truth)), truth.item_sizes().astype(np.float64)
    arrival = rng.integers(-QUERIES, QUERIES, len(truth.items))
    # Every row starts with a batch, so that it is there to be asked for.
    arrival[np.arange(len(arrival)) - truth.starts[truth.row_of_cell] < SMALLEST_BATCH] = 0
    stored, redrawn = [], []
    with tempfile.TemporaryDirectory() as folder:
        for query in range(QUERIES):
            so_far = truth.where(arrival <= query)
            path = Path(folder, "rows.sqlite")
            with closing(Database(path) if query else Database.create(path)) as database:
                archive = Archive(database)
                before = archive.rows_of(slots, BASE, truth.item_count)
                archive.extend(
                    slots, disguise(so_far, scale, settings, rng, popularity, before), rng
                )
                stored.append(archive.read(BASE, truth.item_count).rows_of(slots))
            redrawn.append(disguise(so_far, scale, settings, rng, popularity))

    def read(copies: list[Rows]) -> float:
        return attacks.nearest_value(truth, attacks.average_copies(copies), scale).exact

    measure = f"share of ratings read exactly after {QUERIES} queries"
    return Finding(
        "repeated_queries", measure, read(stored), read(stored[:1]), read(redrawn), "fresh noise"
    )
