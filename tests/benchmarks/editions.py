"""What an erasure costs in rows, through an owner's own code in this process."""

from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory

import numpy as np

from tests.benchmarks.harness import Result
from tests.owner.clinic import Clinic
from tests.owner.in_process import Owner
from tests.support.ladders import adult_table
from trustveil.tables.editions import departed
from trustveil.tables.hashing import hash_texts

LEVELS = {f"k = {k}": {"k": k} for k in (5, 10, 50)}


def run(data, scratch):
    yield from one_row_each(data, scratch)
    yield from monthly_visits(scratch)


def one_row_each(data, scratch):
    adult = adult_table(data)
    rows = adult.append_column("id", [np.arange(len(adult))])
    for quasi in (adult.column_names, ["age", "sex", "race"], ["sex", "race"]):
        columns = dict.fromkeys(quasi, "quasi") | {"id": "identifier"}
        policy = {"key": "id", "columns": columns, "levels": LEVELS}
        with TemporaryDirectory(dir=scratch) as folder, closing(Owner(Path(folder))) as owner:
            owner.add(rows.select(list(columns)), policy)
            owner.grant("ann", "k = 5")
            owner.fetch("ann")
            for share in (0.001, 0.01):
                people = np.random.default_rng(0).choice(len(rows), int(share * len(rows)), False)
                view = owner.state.view("t")
                for cost in owner.erase(*map(str, people), dry_run=True).levels:
                    work = f"Adult, {len(quasi)} quasi columns, {cost.level}: {share:.1%} erased"
                    lost = 100 * (1 - cost.rows_after / cost.rows_before)
                    whole = 100 * whole_classes(view, view.levels[cost.level], people, owner)
                    yield Result(work, lost, "% of rows", "whole classes", whole)


def monthly_visits(scratch, trials=20):
    """One person is erased from a year of visits, each trial from the same fetched table."""
    for travel in (False, True):
        with closing(Owner(first := scratch / f"clinic-{travel}")) as owner:
            clinic = Clinic(owner, 12, 0.25, 10_000, travel, cities=list("ABCDEFGH"))
            before = {level: clinic.copy(level) for level in owner.state.view("t").levels}
        lost, hidden = defaultdict(list), defaultdict(list)
        for person in np.unique(clinic.extract()["row"])[:trials].tolist():
            with closing(Owner(copytree(first, scratch / f"{travel}-{person}"))) as clinic.owner:
                clinic.owner.erase(f"id-{person}")
                for level, visits in before.items():
                    after = clinic.copy(level)
                    own = {label for (who, _), label in visits.items() if who == person}
                    lost[level].append(
                        (len(visits) - len(after), sum(v in own for v in visits.values()))
                    )
                    remaining = {who for who, _ in after}
                    gone = Counter(v for (who, _), v in visits.items() if who not in remaining)
                    hidden[level].append(max(gone[label] for label in own))
        for level, visits in before.items():
            work = f"{len(visits):,} visits{' in any city' * travel}, {level}: one person erased"
            rows, own_classes = np.mean(lost[level], axis=0)
            yield Result(work, rows, "rows", "their own classes", own_classes)
            yield Result(work, min(hidden[level]), "people of one class lost every row, at least")


def whole_classes(view, level, people, owner):
    """The share of the rows that would go if no class were ever divided."""
    [stored] = view.contents.batches
    classes = view.release.classes(stored.batch, level)
    erased = np.isin(stored.keys.key, hash_texts(map(str, people), owner.state.store.secret))
    return departed(classes, erased).mean()
