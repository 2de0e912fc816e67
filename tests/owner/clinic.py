"""A table of monthly visits, and what a recipient who links them learns from a departure."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from tests.owner.extracts import COLUMNS, LEVELS, patients

POLICY = {"key": "visit", "person": "id", "levels": LEVELS}
POLICY["columns"] = COLUMNS | {"visit": "identifier", "month": "keep"}


class Clinic:
    """A monthly table of visits, in which `row` is the person and so links their rows perfectly.

    Each month a `share` of the people come. If they `travel`, each visit is in any of the cities.
    """

    def __init__(self, owner, months, share=0.5, people=1500, travel=True, **population):
        self.owner, self.share, self.travel, self.months = owner, share, travel, []
        self.people = patients(0, people, **population)
        owner.add(self.month(), POLICY)
        for name in LEVELS:
            owner.grant(name, name)
        for _ in range(months - 1):
            self.append()

    def month(self):
        number = len(self.months)
        rng = np.random.default_rng(1000 + number)
        rows = self.people.filter(rng.random(len(self.people)) < self.share)
        if self.travel:
            rows = rows.set_column(2, "city", rows["city"].take(rng.permutation(len(rows))))
        rows = rows.append_column("visit", [[f"{number}-{row}" for row in rows["row"]]])
        self.months.append(rows.append_column("month", [np.full(len(rows), number)]))
        return self.months[-1]

    def append(self):
        self.owner.append(self.month(), allow_overlap=True)

    def extract(self):
        return pa.concat_tables(self.months)

    def copy(self, level):
        """The class of each visit, by person and month."""
        return {
            (r["row"], r["month"]): (r["month"], r["age"], r["city"])
            for r in self.owner.read(level)
        }

    def regular(self):
        """Someone who came every month."""
        return int(np.bincount(self.extract()["row"]).argmax())


def suspects(before, after):
    """Those who would explain what left: a class whose people have all lost every row."""
    remaining, classes = {person for person, _ in after}, defaultdict(set)
    for (person, _), label in before.items():
        classes[label].add(person)
    return set().union(*(people for people in classes.values() if not people & remaining))
