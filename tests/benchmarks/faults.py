"""Failover and recovery times under load, and a hundred `kill -9` each for a peer and the owner."""

from contextlib import closing

import numpy as np

from tests.benchmarks.harness import Result
from tests.faults.crashes import OwnerWitness, PeerWitness, crash_repeatedly
from tests.faults.outages import frozen, killed, steady_load, watch
from tests.support.clusters import Cluster
from trustveil.formats.ratings import read_ratings

_KILLS = 100
# The last is long enough for gRPC's own pauses between attempts to have grown.
_OUTAGE_SECONDS = (0, 0, 0, 0, 30)


def run(data, scratch):
    yield from outages(data, scratch)
    yield from crashes(scratch)


def outages(data, scratch):
    ratings = read_ratings(data / "ml-100k/u.data")
    plan = {"share": "rows", "owner": False, "dashboard": False}
    with closing(Cluster.create(scratch / "outages", ratings, **plan)) as cluster:
        cluster.up().client.train("neighbours")
        with steady_load(cluster, users=4) as outcomes:
            for victim in ("superpeer-1a", "peer-2"):
                for fault in (killed, frozen):
                    seen = [
                        watch(outcomes, victim, fault(cluster, victim), lasting)
                        for lasting in _OUTAGE_SECONDS
                    ]
                    yield from _figures(f"{victim} {fault.__name__}", seen)


def _figures(title, outages):
    for outage in outages:
        outage.check()
    requests = sum(len(outage.outcomes) for outage in outages)
    slowest = max(outage.slowest for outage in outages)
    is_peer = title.startswith("peer")
    work = f"{title}: the slowest of {requests} requests, none failed"
    yield Result(work, slowest, target="" if is_peer else "3 s")
    if is_peer:
        back = max(outage.back_after for outage in outages)
        yield Result(f"{title}: from its return to a whole answer", back, target="3 s")


def crashes(scratch):
    rng = np.random.default_rng()
    for kind in (PeerWitness, OwnerWitness):
        plan = kind.cluster_plan() | {"dashboard": False}
        with closing(Cluster.create(scratch / kind.service, **plan)) as cluster:
            witness = kind(cluster.up(), rng)
            crash_repeatedly(cluster, witness, _KILLS, rng)
        counts = ", ".join(f"{count:,} {what}" for what, count in witness.counts.items())
        yield Result(f"{kind.service}, nothing lost or changed ({counts})", _KILLS, "kills")
