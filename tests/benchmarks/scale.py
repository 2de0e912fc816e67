"""The same ratings on more and more peers: how time, traffic and memory grow."""

import statistics
from contextlib import closing
from functools import partial

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.benchmarks.harness import Result, seconds
from tests.support.clusters import Cluster, web_page
from trustveil.formats.ratings import read_ratings

_PEERS_AND_GROUPS = ((3, 1), (6, 2), (15, 3), (30, 5))
_ASKERS = 30
_NOT_BETWEEN_SERVICES = ("PeerService/", "NodeService/", "Health/")


def run(data, scratch):
    ratings, first = read_ratings(data / "ml-100k/u.data"), {}
    for peers, groups in _PEERS_AND_GROUPS:
        plan = {"peers": peers, "groups": groups, "owner": False, "dashboard": False}
        with closing(
            Cluster.create(scratch / str(peers), ratings, share="rows", **plan)
        ) as cluster:
            for work, figure, unit in _figures(cluster):
                base = first.get((work, unit))
                first.setdefault((work, unit), figure)
                yield Result(f"{peers} peers: {work}", figure, unit, "3 peers", base)


def _figures(cluster):
    yield "start", seconds(cluster.up), "s"
    client, services = cluster.client, cluster.client.status()
    processes = [psutil.Process(service["pid"]) for service in services]

    def meters():
        cpu = sum(sum(process.cpu_times()[:2]) for process in processes)
        return cpu, sum(_bytes_served(service["metrics"]) for service in services)

    for engine in ("model", "neighbours", "trust"):
        before = meters()
        yield f"train {engine}", seconds(partial(client.train, engine)), "s"
        trained = meters()
        yield f"train {engine}", trained[0] - before[0], "s of CPU"
        asking = [
            partial(client.recommend, u, engine=engine) for u in cluster.ratings.users[:_ASKERS]
        ]
        yield f"top-10 {engine}", 1000 * statistics.median(map(seconds, asking)), "ms"
        if engine != "neighbours":
            yield f"train {engine}", (trained[1] - before[1]) / 1e6, "MB sent"
        if engine != "model":
            yield f"top-10 {engine}", (meters()[1] - trained[1]) / _ASKERS / 1e6, "MB sent"
    yield "the largest service", max(p.memory_info().rss for p in processes) / 1e6, "MB"


def _bytes_served(address):
    families = text_string_to_metric_families(web_page(address))
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == "trustveil_bytes_total"
        and not sample.labels["method"].startswith(_NOT_BETWEEN_SERVICES)
    )
