"""What an erasure costs in rows, through an owner's own code in this process."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.benchmarks.harness import Result
from tests.owner.in_process import Owner
from tests.support.ladders import adult_table
from trustveil.tables.editions import departed
from trustveil.tables.hashing import hash_texts

LEVELS = {f"k = {k}": {"k": k} for k in (5, 10, 50)}


def run(data, scratch):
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


def whole_classes(view, level, people, owner):
    """The share of the rows that would go if no class were ever divided."""
    [stored] = view.contents.batches
    classes = view.release.classes(stored.batch, level)
    erased = np.isin(stored.keys.key, hash_texts(map(str, people), owner.state.store.secret))
    return departed(classes, erased).mean()
