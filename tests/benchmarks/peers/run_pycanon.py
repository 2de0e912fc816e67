"""pycanon's k, l and t for each CSV file, and then for all of them joined row by row.

Usage: run_pycanon.py QUASI,QUASI,... SENSITIVE FILE...
With an empty SENSITIVE, only k is measured.
"""

import json
import sys

import pandas as pd
from pycanon.anonymity import k_anonymity, l_diversity, t_closeness


def measure(labels, secrets):
    quasi = list(labels.columns)
    found = {"k": int(k_anonymity(labels, quasi)), "l": 1, "t": 1}
    if secrets is not None:
        table = labels.assign(secret=secrets)
        found["l"] = int(l_diversity(table, quasi, ["secret"]))
        found["t"] = float(t_closeness(table, quasi, ["secret"]))
    return found


def main(quasi, sensitive, *files):
    tables = [pd.read_csv(file, dtype=str, keep_default_na=False) for file in files]
    labels = [table[quasi.split(",")] for table in tables]
    pooled = pd.concat([each.add_suffix(f" {at}") for at, each in enumerate(labels)], axis=1)
    secrets = [table.get(sensitive) for table in (*tables, tables[0])]
    print(json.dumps(list(map(measure, [*labels, pooled], secrets))))


main(*sys.argv[1:])
