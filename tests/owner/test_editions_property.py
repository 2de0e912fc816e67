"""R20 over random histories: what all the copies of all editions show when they are joined."""

from collections import defaultdict
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

from tests.owner.extracts import COLUMNS, KEYED, LEVELS, by_row, edited, patients, without
from tests.owner.in_process import Owner

SHAPES = ("varied", "large classes", "no quasi", "visits", "diverse", "untidy")


def untidy(rows, rng):
    """With empty cells, values that are nearly rare, and a weight."""
    for name in ("age", "income"):
        gappy = pa.array(rows[name].to_numpy(), mask=rng.random(len(rows)) < 0.1)
        rows = rows.set_column(rows.schema.get_field_index(name), name, gappy)
    rare = np.where(rng.random(len(rows)) < 0.15, rng.choice([*"abcdefghij"], len(rows)), "flu")
    diagnoses = np.where(rng.random(len(rows)) < 0.5, rare, rows["diagnosis"])
    rows = rows.set_column(rows.schema.get_field_index("diagnosis"), "diagnosis", [list(diagnoses)])
    return rows.append_column("survey_weight", [rng.integers(50, 500, len(rows))])


class History:
    """An owner, the source of its table, and every copy that anyone has fetched."""

    def __init__(self, owner, shape, rng):
        self.owner, self.shape, self.rng = owner, shape, rng
        self.next_row, self.left, self.copies = 0, set(), defaultdict(list)
        self.person_of, self.graveyard = {}, []
        # Each person who leaves takes several people's visits, so those need a larger table.
        self.source = self.new_rows(2000 if shape == "visits" else 400)
        columns = {name: COLUMNS.get(name, "identifier") for name in self.source.column_names}
        policy = KEYED | {"columns": columns} | ({"person": "patient"} if shape == "visits" else {})
        if shape == "untidy":
            columns["survey_weight"] = "weight"
            policy |= {"scale": "linear", "method": "datafly"}
        if shape == "diverse":
            policy["levels"] = {name: level | {"l": 2} for name, level in LEVELS.items()}
        owner.add(self.source, policy)
        self.levels = {name: owner.grant(name, name).level for name in LEVELS}

    def new_rows(self, count):
        start, self.next_row = self.next_row, self.next_row + count
        few = {"ages": 2, "cities": ("Oslo",)} if self.shape in ("large classes", "diverse") else {}
        rows = patients(start, start + count, **few)
        people = list(range(start, start + count))
        if self.shape == "visits":
            people = self.rng.integers(self.next_row // 2, size=count).tolist()
            rows = rows.append_column("patient", pa.array([f"p{person}" for person in people]))
        if self.shape == "untidy":
            rows = untidy(rows, self.rng)
        self.person_of |= zip(range(start, start + count), people, strict=True)
        return rows.drop_columns(["age", "city"]) if self.shape == "no quasi" else rows

    def some_rows(self, most):
        return self.rng.choice(self.source["row"], self.rng.integers(1, most + 1), False).tolist()

    def append(self):
        rows = self.new_rows(int(self.rng.choice([1, 3, 12, 60])))
        self.owner.append(rows)
        self.source = pa.concat_tables([self.source, rows])

    def refresh(self):
        gone = self.some_rows(3)
        self.graveyard.append(self.source.filter(np.isin(self.source["row"], gone)))
        source = without(self.source, gone)
        for row in self.some_rows(4):
            source = edited(source, row, income=float(self.rng.integers(20_000, 30_000)))
        arriving = [self.new_rows(int(self.rng.choice([2, 40])))]
        if len(self.graveyard) > 1:
            arriving.append(self.graveyard.pop(0))
        self.source = pa.concat_tables([source, *arriving])
        shuffled = self.source.take(self.rng.permutation(len(self.source)))
        self.owner.refresh(shuffled, drop_changed=bool(self.rng.integers(2)))

    def erase(self):
        rows = self.some_rows(2)
        self.owner.erase(*(f"id-{row}" for row in rows), column="id", allow_unknown=True)
        people = {self.person_of[row] for row in rows}
        self.left |= {row for row, person in self.person_of.items() if person in people}

    def grant(self):
        k = int(self.rng.choice([2, 10, 50]))
        noise, replace = {2: (0.1, 0.05), 10: (0.5, 0.3), 50: (2, 0.6)}[k]
        self.levels[f"k{k}"] = self.owner.grant(f"k{k}", noise=noise, k=k, replace=replace).level

    def fetch(self, chance):
        for name in self.levels:
            if self.rng.random() < chance:
                copy = by_row(self.owner.read(name))
                assert not self.left & copy.keys()
                self.copies[name].append(copy)


def check(history):
    for name, copies in history.copies.items():
        first_seen, dropped = {}, set()
        for copy in copies:
            assert all(first_seen.setdefault(row, cells) == cells for row, cells in copy.items())
            assert not dropped & copy.keys()
            dropped = first_seen.keys() - copy.keys()
        # This level's holder pools their editions with those of everyone who is less trusted.
        k = history.levels[name].k
        pooled = [
            copy for other, held in history.copies.items() for copy in held
            if history.levels[other].k >= k
        ]  # fmt: skip
        groups = defaultdict(set)
        for row in set().union(*pooled):
            seen = [(c[row].get("age"), c[row].get("city")) if row in c else None for c in pooled]
            groups[tuple(seen)].add(history.person_of[row])
        assert all(len(people) >= k for people in groups.values()), name


def run_history(folder, shape, seed):
    rng = np.random.default_rng(seed)
    with closing(Owner(folder)) as owner:
        history = History(owner, shape, rng)
        steps = [history.append, history.refresh, history.erase, history.grant]
        history.fetch(0.7)
        for step in rng.permutation(steps * 2 + steps[:1]):
            step()
            history.fetch(0.6)
        history.fetch(1)
        check(history)
        final = history.copies["trusted"][-1]
        assert 100 < len(final) < len(history.source)


@pytest.mark.rule("R20", "R9")
@pytest.mark.parametrize("shape", SHAPES)
def test_joined_editions_show_no_second_draw_and_no_small_group(tmp_path, shape):
    run_history(tmp_path / "owner", shape, SHAPES.index(shape))


@pytest.mark.extended
@pytest.mark.rule("R20")
@pytest.mark.parametrize("seed", range(10, 34))
def test_the_same_over_more_histories(tmp_path, seed):
    run_history(tmp_path / "owner", SHAPES[seed % len(SHAPES)], seed)
