"""dpmm from one CSV file to another, given every column's values. Imports are not timed.

Usage: run_dpmm.py MST|AIM SOURCE OUT
"""

import json
import sys
import time

import pandas as pd
from dpmm import pipelines


def main(method, source, out):
    began = time.perf_counter()
    table = pd.read_csv(source, dtype="category")
    values = {name: table[name].cat.categories for name in table}
    # AIM starts a pool of processes in each round, so one job is its faster setting.
    pipeline = getattr(pipelines, f"{method}Pipeline")(
        epsilon=1.0, delta=1e-9, disable_processing=True, n_jobs=1 if method == "AIM" else -1
    )
    codes = pd.DataFrame({name: table[name].cat.codes.astype(int) for name in table})
    pipeline.fit(codes, domain={name: len(listed) for name, listed in values.items()})
    made = pipeline.generate(n_records=len(table))
    pd.DataFrame({name: values[name][made[name].astype(int)] for name in table}).to_csv(
        out, index=False
    )
    print(json.dumps({"seconds": time.perf_counter() - began}))


if __name__ == "__main__":
    main(*sys.argv[1:])
