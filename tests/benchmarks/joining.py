"""Joining against going alone, in one process, on the formulas that the services call.

`python -m tests.benchmarks.joining [PART...] [DATA SET...]` prints the tables of
docs/reference/figures/joining.md. The parts are the keys of PARTS. As a suite of `make benchmark`,
it gives only the figures that have a target.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.sparse import save_npz
from scipy.sparse.linalg import svds

from tests.benchmarks.harness import Result
from tests.support.environments import run_peer
from tests.support.event_sets import FILES, MUSTS, compared, event_set, plain, random_split
from trustveil.arrays.sparse import matrix_of
from trustveil.lab import metrics
from trustveil.lab.event_splits import split_by_time, text_of
from trustveil.lab.read_back import read_back
from trustveil.recommend.events import EventSettings, profiles_of

MAIN_SETS = list(MUSTS[6, "sums"])
OURS = ("home", "sums", "pairs")
UNEQUAL_SHARES = (0.5, 0.25, 0.12, 0.07, 0.04, 0.02)


def run(data, scratch):
    for name in MAIN_SETS:
        for members, methods in ((6, ("sums", "pairs")), (24, ("sums",))):
            found = compared(data, name, members, methods)
            for method in methods:
                must = f"{MUSTS[members, method][name]}x alone"
                work = f"{name}, {members} members, `{method}`: nDCG@10"
                yield Result(work, _ratio(found, method), "x alone", target=must)


def equal_members(data, name):
    """The main table, with how much of the catalogue is recommended and how light users fare."""
    for members, methods in ((6, ("popularity", *OURS, "pooled")), (24, ("popularity", *OURS))):
        found = compared(data, name, members, methods)
        if members == 6:
            pooled, als = found.ndcg("pooled").mean(), _als_ndcg(found)
        alone = found.ndcg("alone").mean()
        yield f"{members} members: going alone, nDCG@10 itself", f"{alone:.3f}"
        for method in ("popularity", *OURS):
            yield f"{members} members: {method}", f"{_ratio(found, method):.2f}"
        yield f"{members} members: pooled EASE", f"{pooled / alone:.2f}"
        yield f"{members} members: pooled ALS", f"{als / alone:.2f}"
        for method in ("alone", "sums", "pairs", "pooled") if members == 6 else ():
            ranking = found.ranking(method)
            shares = f"{ranking.item_coverage:.1%}; {ranking.tail_coverage:.1%}"
            yield f"recommended of the catalogue; of the tail: {method}", shares


def unequal_members(data, name):
    users = len(event_set(data, name)[0].users)
    homes = np.random.default_rng(2).choice(len(UNEQUAL_SHARES), users, p=UNEQUAL_SHARES)
    found = compared(data, name, homes, ("sums", "pairs"))
    for member in (0, 2, 5):
        label = f"the member with {UNEQUAL_SHARES[member]:.0%} of the users: sums; pairs"
        yield label, _ratios(found, homes[found.users] == member)


def different_tastes(data, name):
    """Members get equal slices of the users, sorted along the main axis of taste."""
    split = random_split(plain(event_set(data, name)[0]))
    rows = split.train.history
    unit = matrix_of(rows.with_values(np.repeat(np.maximum(rows.sizes, 1) ** -0.5, rows.sizes)))
    axes, strengths, _ = svds(unit, 2, v0=np.ones(min(unit.shape), np.float32))
    homes = np.argsort(np.argsort(axes[:, strengths.argmin()], kind="stable")) * 6 // len(rows)
    yield "6 members: sums; pairs", _ratios(compared(data, name, homes, ("sums", "pairs"), split))


def by_time(data, name):
    events = event_set(data, name)[0]
    if events.times is not None:
        methods = ("popularity", "sums", "pairs")
        found = compared(data, name, 6, methods, split_by_time(events, EventSettings()))
        yield "6 members: going alone, nDCG@10 itself", f"{found.ndcg('alone').mean():.3f}"
        yield "6 members: popularity; sums; pairs", _ratios(found, methods=methods)


def short_histories(data, name):
    """A fifth of the users keep only one to five of the items that they would have learned from."""
    split, rng = random_split(plain(event_set(data, name)[0])), np.random.default_rng(3)
    rows = split.train.events
    limits = np.where(rng.random(len(rows)) < 0.2, rng.integers(1, 6, len(rows)), rows.sizes)
    order = np.lexsort((rng.random(len(rows.items)), rows.row_of_cell))
    ranks = np.argsort(order) - rows.starts[rows.row_of_cell]
    rows = rows.where(ranks < limits[rows.row_of_cell])
    train = type(split.train)(split.train.slots, split.train.ratings, rows)
    found = compared(data, name, 6, ("popularity", "sums", "pairs"), type(split)(train, split.test))
    short = rows.sizes[found.users] <= 5
    label = "as a multiple of popularity: alone; sums; pairs"
    yield label, _ratios(found, short, ("alone", "sums", "pairs"), "popularity")


def reading_back(data, name):
    events, items = event_set(data, name)
    histories, text = profiles_of(events).history, text_of(events.items, items)
    for finding in read_back(histories, 6, np.random.default_rng(0), text):
        figures = f"{finding.result:.2f} ({finding.baseline:.2f}; {finding.control:.2f})"
        yield f"{finding.attack.replace('_', ' ')} (baseline; plain EASE)", figures


PARTS = {
    "equal": equal_members,
    "unequal": unequal_members,
    "tastes": different_tastes,
    "time": by_time,
    "short": short_histories,
    "attacks": reading_back,
}


def _ratio(found, method, users=slice(None), base="alone"):
    return found.ndcg(method)[users].mean() / found.ndcg(base)[users].mean()


def _ratios(found, users=slice(None), methods=("sums", "pairs"), base="alone"):
    return "; ".join(f"{_ratio(found, method, users, base):.2f}" for method in methods)


def als(train, scratch):
    """implicit's ALS at its defaults: its figures, and its top ten for every row of `train`."""
    files = Path(scratch, "train.npz"), Path(scratch, "lists.npy")
    save_npz(files[0], matrix_of(train), compressed=False)
    figures = run_peer("implicit", ["implicit"], "run_implicit.py", *files)
    return figures, np.load(files[1])


def _als_ndcg(found):
    with tempfile.TemporaryDirectory() as scratch:
        _, lists = als(found.train, scratch)
    return metrics.ndcg_of_each(lists[found.users], found.held_out).mean()


def main(words):
    if unknown := set(words) - {*PARTS, *FILES}:
        sys.exit(f"{', '.join(unknown)}: choose from {', '.join([*PARTS, *FILES])}")
    data = Path(os.environ["TRUSTVEIL_DATA"])
    names = [word for word in words if word in FILES] or list(FILES)
    for part in [word for word in words if word in PARTS] or PARTS:
        columns = {name: dict(PARTS[part](data, name)) for name in names}
        columns = {name: column for name, column in columns.items() if column}
        print(f"\n| {part} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
        for label in next(iter(columns.values()), ()):
            cells = " | ".join(column[label] for column in columns.values())
            print(f"| {label} | {cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
