"""Top-10 lists over HTTP on ML-1M as events, measured with wrk: idle, and during other work."""

import json
import signal
import subprocess
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import psutil

from tests.benchmarks.harness import Result, middle_of_three
from tests.support.clusters import Cluster
from tests.support.environments import run_peer
from trustveil.arrays.interactions import Interactions
from trustveil.formats.catalogue import read_items
from trustveil.formats.options import ReadOptions
from trustveil.formats.ratings import read_ratings
from trustveil.network.ports import free_address

SECONDS = 10
_IMPLICIT = ["implicit", "fastapi", "uvicorn", "uvloop", "httptools"]
_SCRIPT = """
local users = {%s}
request = function()
  return wrk.format("GET", "/v1/users/" .. users[math.random(#users)] .. "/recommendations?n=10")
end
done = function(summary, latency)
  local e = summary.errors
  print(string.format('{"requests": %%d, "seconds": %%f, "p99": %%f, "failed": %%d}',
    summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


def run(data, scratch):
    yield from middle_of_three(compare, data, scratch)


def compare(data, scratch):
    events, items = movielens(data)
    script = write_script(scratch, events.users)
    with closing(Cluster.create(scratch / "cluster", events, items, dashboard=False)) as cluster:
        client = cluster.up().up("http").client
        client.train(network=False)
        credential = client.operations.issue_credential("wrk", scope="recommend")

        def during(work):
            with loading(wrk(script, credential.url, credential.token, 3600)) as figures:
                work()
            return figures

        first = during(lambda: time.sleep(SECONDS))
        # The two seconds after it count too, since the peers then rank everyone again.
        training = during(lambda: (client.train(), time.sleep(2)))
        began = cpu_seconds(cluster)
        idle = during(lambda: time.sleep(SECONDS))
        idle["cpu"] = cpu_seconds(cluster) - began
        newcomers = replace(events, users=[f"new-{user}" for user in events.users])
        importing = during(lambda: client.import_events(newcomers))
    theirs = _implicit(events, items, script, scratch)
    for work, figures, measure, target in (
        ("1,000 top-10s over HTTP, 16 connections", idle, "seconds", "2x more; aim 2x less"),
        ("the same, in the first ten seconds", first, "seconds", ""),
        ("the same, in processor time", idle, "cpu", ""),
    ):
        ours, peer = (1000 * run[measure] / run["requests"] for run in (figures, theirs))
        yield Result(work, ours, "s", "implicit behind FastAPI", peer, target)
    busy = {"the first ten seconds": first, "a training": training, "an import of 1M": importing}
    for work, figures in busy.items():
        label = f"the same, 99th percentile during {work}"
        yield Result(label, figures["p99"], "ms", "idle", idle["p99"], "5x more; aim 2x more")


def movielens(data):
    ratings = read_ratings(data / "ml-1m/ratings.dat.gz")
    items = read_items(data / "ml-1m/movies.dat", ReadOptions(encoding="latin-1"))
    return Interactions.of(ratings), items


def write_script(scratch, users):
    (scratch / "users.lua").write_text(_SCRIPT % ", ".join(map(json.dumps, users)))
    return scratch / "users.lua"


def wrk(script, url, token, seconds):
    load = [
        "--threads",
        "1",
        "--connections",
        "16",
        "--duration",
        f"{seconds}s",
        "--timeout",
        "60s",
    ]
    return [
        "wrk",
        *load,
        "--script",
        str(script),
        "--header",
        f"Authorization: Bearer {token}",
        url,
    ]


@contextmanager
def loading(command):
    """Keep wrk running, and then fill in what it measured."""
    figures = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield figures
        finally:
            process.send_signal(signal.SIGINT)
        figures |= json.loads(process.communicate()[0].splitlines()[-1])
    assert not figures["failed"], f"{figures['failed']} requests failed"


def cpu_seconds(cluster):
    pids = map(cluster.pid, [*cluster.client.session.services, "http"])
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def _implicit(events, items, script, scratch):
    title_of = dict(zip(items.ids, items.titles, strict=True))
    np.savez(
        scratch / "events.npz",
        users=events.users,
        items=events.items,
        titles=[title_of[item] for item in events.items],
        user_index=events.user_index,
        item_index=events.item_index,
    )
    address = free_address()
    load = wrk(script, f"http://{address}", "none", SECONDS)
    port = address.rpartition(":")[2]
    theirs = run_peer(
        "implicit-http", _IMPLICIT, "run_implicit_http.py", scratch / "events.npz", port, *load
    )
    assert not theirs["failed"]
    return theirs
