"""Random quasi columns of every kind, and checks of their labels that share no code with ours."""

import csv
import datetime
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tests.support.environments import run_peer
from trustveil.tables.cells import eligible_rows
from trustveil.tables.generalisation import build_ladder, hierarchy_for, hierarchy_from_grid
from trustveil.tables.policy import Column, Policy
from trustveil.tables.release import prepare

METHODS = ("partition", "datafly")
JOBS = [[f"job {n}", f"trade {n // 3}", f"sector {n // 6}", "*"] for n in range(14)]
ADULT_QUASI = [
    "sex",
    "age",
    "race",
    "marital-status",
    "education",
    "native-country",
    "workclass",
    "occupation",
]


def ladder_of(columns, grids=None, prefix=(), people=None, rule=None, **options):
    table = pa.table(columns)

    def hierarchy(name):
        if name in (grids or {}):
            return hierarchy_from_grid(name, grids[name])
        given = {"hierarchy": "prefix"} if name in prefix else rule or {}
        return hierarchy_for(name, table[name], Column(role="quasi", **given))

    numbered = None if people is None else np.unique(people, return_inverse=True)[1]
    return build_ladder(table, list(map(hierarchy, table.column_names)), people=numbered, **options)


def random_case(seed, method):
    """Skewed columns with gaps; in every other table, people have several rows."""
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([1, 3, 12, 60, 250, 900]))
    makers = {
        "age": lambda: rng.integers(-5, 90, rows),
        "weight": lambda: rng.lognormal(0, 2, rows).round(2),
        "born": lambda: rng.integers(-9000, 9000, rows).astype("datetime64[D]"),
        "city": lambda: np.char.add("city ", rng.zipf(1.6, rows).astype(str)),
        "zip": lambda: rng.choice(rng.integers(0, 30_000, 40), rows).astype(str),
        "job": lambda: np.char.add("job ", (rng.zipf(1.3, rows) % len(JOBS)).astype(str)),
        "planet": lambda: np.full(rows, "Earth"),
    }
    table = pa.table(
        {
            name: pa.array(makers[name](), mask=rng.random(rows) < rng.choice([0, 0, 0.05, 0.6]))
            for name in rng.permutation(list(makers))[: rng.integers(1, 6)]
        }
    )
    people = rng.zipf(1.15, rows) % rows if seed % 2 else np.arange(rows)
    named = people if seed % 2 else None
    return table, people, ladder_of(table, {"job": JOBS}, ["zip"], method=method, people=named)


def fewest_people(copies, people):
    """In any class of the copies joined row by row."""
    crowds = defaultdict(set)
    cells = [column.to_pylist() for copy in copies for column in copy.columns]
    for person, *labels in zip(people, *cells, strict=True):
        crowds[tuple(labels)].add(person)
    return min(map(len, crowds.values()))


def covers(name, label, value):
    if label == "*" or label is None or value is None:
        return label in ("*", value)
    if name == "job":
        return any(line[0] == value and label in line for line in JOBS)
    if isinstance(value, str):
        return value.startswith(label.rstrip("*")) if label.endswith("*") else value == label
    parse = datetime.date.fromisoformat if isinstance(value, datetime.date) else type(value)
    ends = [parse(end) for end in label.split(" to ")]
    return ends[0] <= value <= ends[-1]


def loss_by_grids(columns, grids):
    """The loss of written labels. One that stands at several levels counts as its widest."""
    losses = []
    for name, grid in grids.items():
        under = defaultdict(set)
        for line in grid:
            for label in line:
                under[label].add(line[0])
        losses.append(np.mean([(len(under[cell]) - 1) / (len(grid) - 1) for cell in columns[name]]))
    return np.mean(losses)


def adult_files(data):
    return {name: data / f"adult/adult_hierarchy_{name}.csv" for name in ADULT_QUASI}


def semicolon_rows(path):
    return [row for row in csv.reader(path.read_text().splitlines(), delimiter=";") if row]


def run_anonymiser(script, *arguments):
    """anjana, or the checker pycanon; they share an environment."""
    return run_peer("anjana", ["anjana==1.2.3", "pycanon==1.3.5"], script, *arguments)


def run_anjana(data, source, out, k):
    columns = [f"{name}={file}" for name, file in adult_files(data).items()]
    return run_anonymiser("run_anjana.py", source, out, k, *columns)["seconds"]


def adult_table(data):
    options = pyarrow.csv.ParseOptions(delimiter=";")
    return pyarrow.csv.read_csv(data / "adult/adult.csv", parse_options=options)


def adult_policy(data, **policy):
    columns = {
        name: {"role": "quasi", "hierarchy": str(file)} for name, file in adult_files(data).items()
    }
    return {"columns": columns | {"salary-class": "keep"}, **policy}


def adult_release(data):
    """With the salary as a category, in which classes must be diverse."""
    columns = adult_policy(data)["columns"] | {"salary-class": "category"}
    policy = Policy.parse({"columns": columns}, "policy")
    grids = {name: semicolon_rows(file) for name, file in adult_files(data).items()}
    rows = eligible_rows(adult_table(data), policy, True)
    return prepare(rows, policy, grids, np.random.default_rng(0))
