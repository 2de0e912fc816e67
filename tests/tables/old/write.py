"""Writes the files beside it: what version 0.1.0 stored of some tables, and the copies it gave.

Run it with that version on the path: PYTHONPATH=CHECKOUT/services python write.py
"""

import datetime
import json
from pathlib import Path

import numpy as np
import pyarrow as pa

from trustveil.tables.cells import eligible_rows
from trustveil.tables.levels import Level
from trustveil.tables.policy import Policy
from trustveil.tables.release import prepare

LEVELS = [{"noise": 0.25, "k": 5, "replace": 0.1}, {"noise": 1, "k": 20, "replace": 0.5}]
ROLES = {"who": "identifier", "age": "quasi", "born": "quasi", "town": "quasi", "pay": "numeric"}
ROLES |= {"mass": "numeric", "illness": "category", "code": "category", "row": "keep"}


def table(rng, rows, flawed):
    illness = rng.choice(3, rows, p=[0.2, 0.2, 0.6])
    names = np.array(["flu", "gout", "none"], object)[illness]
    pay = rng.integers(20_000, 90_000, rows)
    if rows > 100:
        names[0], illness[0], pay[1] = "bitten by a swan", 3, 5_000_000
    born = [datetime.date(1950, 1, 1) + datetime.timedelta(int(d)) for d in pay % 9000]
    return pa.table(
        {
            "who": rng.integers(rows // 2, size=rows),
            "age": pa.array(rng.integers(18, 90, rows), mask=rng.random(rows) < 0.1),
            "born": born,
            "town": rng.choice(["Oslo", "Lyon", "Graz"], rows),
            "pay": pay,
            "mass": pa.array(
                rng.normal(70, 9, rows).round(1),
                mask=illness != 1 if flawed else rng.random(rows) < 0.1,
            ),
            "illness": names,
            "code": illness * 10 + flawed * rng.integers(2, size=rows),
            "row": np.arange(rows),
        }
    )


def packed(rows):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows)
    return np.frombuffer(sink.getvalue(), np.uint8)


def write(name, flawed=False, **settings):
    rng = np.random.default_rng(0)
    policy = Policy.parse({"columns": ROLES, **settings}, name)
    release = prepare(eligible_rows(table(rng, 200, flawed), policy, True), policy, {}, rng)
    if not flawed:
        release = release.extended(eligible_rows(table(rng, 30, flawed), policy, False), rng)
    arrays = {"policy": policy.model_dump_json(exclude_unset=True), "levels": json.dumps(LEVELS)}
    for at, level in enumerate(LEVELS):
        arrays[f"copy {at}"] = packed(release.copy(Level(**level), rng))
    for at, batch in enumerate(release.batches):
        parts = {"table/truth": packed(batch.truth), "array/scores": batch.scores}
        parts |= {"table/people": packed(batch.people)} if policy.person else {}
        parts |= {f"ladder/{key}": value for key, value in batch.ladder.to_arrays().items()}
        parts |= {f"numeric/{k}": v for k, v in release.numeric.to_arrays().items() if not at}
        parts |= {f"noise/{key}": value for key, value in batch.noise.items()}
        parts |= {f"replacement/{key}": value for key, value in batch.replacements.items()}
        arrays |= {f"{at}/{key}": value for key, value in parts.items()}
    np.savez_compressed(Path(__file__).with_name(name), **arrays)


if __name__ == "__main__":
    write("default")
    write("datafly", scale="linear", method="datafly")
    write("flawed", flawed=True, person="who")
