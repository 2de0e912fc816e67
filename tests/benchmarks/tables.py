"""Tables through a real owner, from file to file, beside anjana and beside plain NumPy."""

import itertools
import statistics
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import tomli_w

from tests.benchmarks.harness import Result, peak_megabytes, seconds
from tests.owner.extracts import KEYED, patients
from tests.support.clusters import Cluster
from tests.support.ladders import adult_policy, adult_table, run_anjana

MILLION = 1_000_000


def run(data, scratch):
    for part in (anonymity, other_shapes, noise, appends):
        yield from part(data, scratch)


def anonymity(data, scratch):
    source, policy = census(data, MILLION, scratch), adult_policy(data)
    anjana = run_anjana(data, source, scratch / "anjana.csv", 5)
    work, target = "1M rows, 8 quasi-identifiers, k = 5, CSV to CSV", "20x less; aim 40x"
    median = statistics.median(release(scratch, source, policy, k=5)["s"] for _ in range(3))
    yield Result(work, median, "s", "anjana", anjana, target)
    by_command = release_by_command(scratch, source, policy)
    yield Result("the same by three commands", by_command, "s", "anjana", anjana, target)
    by_datafly = release(scratch, source, policy | {"method": "datafly"}, k=5)["s"]
    yield Result("the same by Datafly", by_datafly, "s", "anjana", anjana)
    large = census(data, 10 * MILLION, scratch)
    yield from growth("10M such rows", scratch, (large, policy), (source, policy), k=5)


def other_shapes(_, scratch):
    """Numbers and skewed text by turns, under built hierarchies; hardly two rows are alike."""
    rng = np.random.default_rng(0)
    for rows, count in ((MILLION, 12), (MILLION, 30)):
        makers = (lambda n: rng.integers(0, 90, n), lambda n: rng.zipf(2, n).clip(0, 20))
        table = pa.table({f"q{at}": makers[at % 2](rows) for at in range(count)})
        kinds = [(f"q{at}", (pa.int64(), pa.string())[at % 2]) for at in range(count)]
        pq.write_table(table.cast(pa.schema(kinds)), source := scratch / "quasi.parquet")
        policy = {"columns": dict.fromkeys(table.column_names, "quasi")}
        taken = release(scratch, source, policy, k=5)["s"]
        yield Result(f"1M rows, {count} quasi-identifiers, k = 5, Parquet to Parquet", taken)


def noise(_, scratch):
    for rows, count, scale in (
        (MILLION, 10, "rank"),
        (MILLION, 10, "linear"),
        (20_000, 500, "rank"),
    ):
        source, policy = numbers(rows, count, scratch)
        plain = statistics.median(plain_noise(source, scratch / "plain.parquet"))
        with owner(scratch) as cluster:
            early, late = third_and_thirtieth(cluster, source, policy | {"scale": scale})
        work = f"{rows:,} x {count} numbers, {scale} scale: a new level, fetched as Parquet"
        yield Result(work, early, "s", "NumPy and a Parquet write", plain, "1.7x more; aim 1.3x")
        yield Result("the 30th such level", late, "s", "the 3rd", early, "1.3x more")
    small, large = (numbers(n * MILLION, 10, scratch) for n in (1, 10))
    yield from growth("10M x 10 numbers, added and fetched", scratch, large, small, noise=1)


def appends(_, scratch):
    """Median times of appends 3 to 11 and 196 to 204, on two owners by turns."""
    starts = itertools.count(10_000, 200)

    def append(tables):
        rows = patients(start := next(starts), start + 200)
        return seconds(lambda: tables.append("t", rows))

    with owner(scratch) as one, owner(scratch) as another:
        young, old = one.client.tables, another.client.tables
        for tables, earlier in ((young, 2), (old, 195)):
            tables.add("t", patients(0, 10_000), KEYED)
            for _ in range(earlier):
                append(tables)
        early, late = np.median([[append(young), append(old)] for _ in range(9)], axis=0)
        old.grant("t", "ann", "trusted")
        fetch = seconds(lambda: old.read("t", "ann"))
        erase = seconds(lambda: old.erase("t", "id-7"))
    yield Result("the 200th append of 200 rows", late, "s", "the 3rd", early, "1.3x more")
    yield Result("the first fetch of those 200 batches", fetch)
    yield Result("erasing one person from them", erase)


def third_and_thirtieth(cluster, source, policy):
    """Median times of levels 3 to 7 and 28 to 32, on two tables by turns, as the disk drifts."""
    # Each level falls among the earlier ones, so both of its neighbours have to be read.
    noises = [0.1, 2.0, *np.random.default_rng(0).uniform(0.1, 2, 30).round(4)]
    out, firsts = source.with_stem("copy"), {"young": 2, "old": 27}
    for name, first in firsts.items():
        cluster.client.tables.add(name, source, policy, allow_overlap=True)
        for level in noises[:first]:
            new_level(cluster, out, name, noise=level)
    times = [
        [
            new_level(cluster, out, name, noise=noises[first + step])
            for name, first in firsts.items()
        ]
        for step in range(5)
    ]
    return np.median(times, axis=0)


def growth(work, scratch, large, small, **level):
    """The medians of three releases of each (file, policy), by turns."""
    runs = [[release(scratch, *each, **level) for each in (small, large)] for _ in range(3)]
    for unit, what in (("s", "time"), ("MB", "the owner's peak memory")):
        base, ours = np.median([[run[unit] for run in pair] for pair in runs], axis=0)
        yield Result(f"{work}: {what}", ours, unit, "1M", base, "13x more; aim 10x")


@contextmanager
def owner(scratch):
    with TemporaryDirectory(dir=scratch) as folder:
        plan = {"peers": 0, "groups": 0, "owner": True, "dashboard": False}
        with closing(Cluster.create(Path(folder) / "cluster", **plan)) as cluster:
            yield cluster.up()


def new_level(cluster, out, name="t", **level):
    tables = cluster.client.tables
    return seconds(lambda: (tables.grant(name, "ann", **level), tables.fetch(name, out, "ann")))


def release(scratch, source, policy, **level):
    """Add, grant and fetch with the Python client, on an owner that has done nothing else."""
    with owner(scratch) as cluster:
        taken = seconds(lambda: cluster.client.tables.add("t", source, policy))
        taken += new_level(cluster, source.with_stem("copy"), **level)
        return {"s": taken, "MB": peak_megabytes(cluster.pid("owner"))}


def release_by_command(scratch, source, policy):
    (file := scratch / "policy.toml").write_text(tomli_w.dumps(policy))
    commands = (
        ("add", "t", source, "--policy", file),
        ("grant", "t", "ann", "--k", 5),
        ("fetch", "t", "--as", "ann", "--out", source.with_stem("copy")),
    )
    with owner(scratch) as cluster:
        return seconds(lambda: [cluster.cli("table", *command) for command in commands])


def census(data, rows, scratch):
    """Adult's columns drawn apart, which gives far more distinct rows than repeating its rows."""
    rng = np.random.default_rng(0)
    adult = adult_table(data)
    columns = [column.take(rng.integers(len(adult), size=rows)) for column in adult.columns]
    plain = pyarrow.csv.WriteOptions(quoting_style="none")
    file = scratch / f"census-{rows}.csv"
    pyarrow.csv.write_csv(pa.table(columns, adult.column_names), file, plain)
    return file


def numbers(rows, count, scratch):
    rng = np.random.default_rng(0)
    shared = rng.normal(size=rows)
    table = pa.table({f"x{at}": shared + rng.normal(size=rows) for at in range(count)})
    pq.write_table(table, file := scratch / f"numbers-{rows}.parquet")
    return file, {"columns": dict.fromkeys(table.column_names, "numeric")}


def plain_noise(source, out):
    """Times for one independent copy, with the table and its covariance already in memory."""
    table = pq.read_table(source)
    values = np.column_stack([column.to_numpy() for column in table.columns])
    covariance, rng = np.cov(values, rowvar=False), np.random.default_rng()

    def write():
        noisy = values + rng.multivariate_normal(np.zeros(len(covariance)), covariance, len(values))
        pq.write_table(pa.table(list(noisy.T), table.column_names), out)

    return [seconds(write) for _ in range(3)]
