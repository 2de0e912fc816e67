"""Ten minutes of mixed and cancelled requests, watching each service's memory and threads."""

import random
import threading
import time
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import psutil

from tests.benchmarks.harness import Result
from tests.faults.rpcs import dial, logged_errors, member_identity, start_call
from tests.support.clusters import Cluster
from trustveil.cluster.generated import TABLE_POLICY, generate_ratings, generate_table
from trustveil.errors import Unavailable
from trustveil.wire.v1 import owner_pb2, peer_pb2, sharing_pb2

_SECONDS = 600
_SAMPLE_SECONDS = 5
_CALLERS = 3
_PAUSE = 0.1
_ENGINES = ("model", "trust", "neighbours")


class Mix:
    """Each method is one kind of request. None lets the stored data grow without bound."""

    def __init__(self, cluster):
        self._cluster, self._client = cluster, cluster.client
        self._users, self._items = cluster.ratings.users, cluster.ratings.items

    def recommend(self):
        assert self._client.recommend(random.choice(self._users), engine=random.choice(_ENGINES))

    def predict(self):
        pairs = zip(random.sample(self._users, 20), random.sample(self._items, 20), strict=True)
        assert len(self._client.predict(list(pairs), random.choice(_ENGINES))) == 20

    def rate(self):
        user, item = random.choice(self._users[:20]), random.choice(self._items[:20])
        self._client.rate(user, item, random.randint(1, 5))

    def fetch(self):
        assert len(self._client.tables.read("members", "reader"))

    def give_up_on_a_recommendation(self):
        user = random.choice(self._users)
        stub = self._client.session.router.stub(self._client.session.home_of(user))
        with suppress(Unavailable):
            request = peer_pb2.RecommendRequest(user=user, engine=random.choice(_ENGINES[1:]))
            stub.Recommend(request, timeout=random.uniform(0.001, 0.02))

    def cancel_a_download(self):
        recommendations = peer_pb2.RecommendAllRequest(engine=random.choice(_ENGINES))
        choices = [
            ("peer-1", "PeerService/RecommendAll", recommendations),
            ("peer-2", "SharingService/Disclosed", sharing_pb2.DisclosedRequest()),
            ("owner", "OwnerService/FetchCopy", owner_pb2.FetchCopyRequest(table="members")),
        ]
        self._cancel(*random.choice(choices))

    def cancel_an_upload(self):
        header = owner_pb2.Upload(table="members", rows=1000)
        choices = [
            ("peer-3", "PeerService/Import", None),
            ("owner", "OwnerService/AppendRows", owner_pb2.AppendRowsRequest(header=header)),
        ]
        self._cancel(*random.choice(choices), keep_sending=True)

    def _cancel(self, host, label, request, keep_sending=False):
        """On a new connection each time, so that connections are soaked too."""
        identity, cancelled = self._client.session.identity, threading.Event()
        if label.endswith("FetchCopy"):
            identity = member_identity(self._cluster, "reader")

        def messages():
            if request is not None:
                yield request.SerializeToString()
            if keep_sending:
                cancelled.wait()

        with dial(self._cluster, host, identity) as channel:
            call = start_call(channel, label, messages())
            time.sleep(random.uniform(0.005, 0.05))
            call.cancel()
            cancelled.set()


def run(data, scratch):
    plan = {"peers": 4, "share": "rows", "dashboard": False}
    with closing(Cluster.create(scratch / "soak", *generate_ratings(), **plan)) as cluster:
        client = cluster.up().client
        for engine in _ENGINES:
            client.train(engine)
        client.tables.add("members", generate_table(50_000), tomllib.loads(TABLE_POLICY))
        client.tables.grant("members", "reader", "partner")
        processes = {service["name"]: psutil.Process(service["pid"]) for service in client.status()}
        counts, samples = _soak(Mix(cluster), processes)
    for kind, count in sorted(counts.items()):
        yield Result(kind.replace("_", " "), count / 1000, "thousand")
    tenths = np.array_split(samples, 10)
    for at, name in enumerate(processes):
        for column, unit in enumerate(("MB", "threads", "open files")):
            early, late = (np.median(tenths[minute][:, at, column]) for minute in (2, 9))
            yield Result(f"{name} in the tenth minute", late, unit, "the third", early, "flat")
            assert late < 1.25 * early + 10, f"{name} keeps growing, in {unit}"
    assert logged_errors(cluster) == []


def _soak(mix, processes):
    kinds = [name for name in vars(Mix) if not name.startswith("_")]
    deadline, samples = time.monotonic() + _SECONDS, []

    def call_at_random():
        made = Counter()
        while time.monotonic() < deadline:
            kind = random.choice(kinds)
            try:
                getattr(mix, kind)()
                made[kind] += 1
            except Unavailable:
                made[f"{kind}, unanswered"] += 1
            time.sleep(_PAUSE)
        return made

    with ThreadPoolExecutor(_CALLERS) as pool:
        callers = [pool.submit(call_at_random) for _ in range(_CALLERS)]
        while not all(caller.done() for caller in callers):
            samples.append(
                [
                    (p.memory_info().rss / 1e6, p.num_threads(), p.num_fds())
                    for p in processes.values()
                ]
            )
            time.sleep(_SAMPLE_SECONDS)
    return sum((caller.result() for caller in callers), Counter()), np.array(samples)
