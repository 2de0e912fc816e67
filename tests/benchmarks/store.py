"""One peer's store at full size, and what an import does to the requests that arrive meanwhile."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from tests.benchmarks.harness import Result, peak_megabytes, seconds
from tests.support.clusters import Cluster
from trustveil.arrays.interactions import Interactions
from trustveil.cluster.generated import generate_events
from trustveil.formats.catalogue import Items
from trustveil.network.directory import Directory
from trustveil.peer.store import InteractionStore, open_database

USERS, ITEMS, EVENTS = 200_000, 100_000, 10_000_000
ONE_PEER = {"peers": 1, "groups": 1, "candidates": 0, "owner": False, "dashboard": False}


def run(data, scratch):
    small, films = generate_events()
    ids = films.ids + [f"item-{number}" for number in range(ITEMS - len(films.ids))]
    with closing(Cluster.create(scratch / "c", small, Items(ids, None, None), **ONE_PEER)) as c:
        client = c.up().client
        client.train(network=False)
        users = enumerate(np.random.default_rng(0).choice(small.users, 10**6).tolist())

        def top_ten():
            # An exclusion that is new each time keeps the peer from giving a list that it kept.
            number, user = next(users)
            return 1000 * seconds(lambda: client.recommend(user, exclude=[f"none-{number}"]))

        idle = [top_ten() for _ in range(2000)]
        yield Result("one top-10 of 100,000 items, client, median", statistics.median(idle), "ms")
        command = min(seconds(lambda: c.cli("recommend", "user-1")) for _ in range(5))
        yield Result("one top-10, command", command, target="0.7 s; aim 0.3 s")
        events, busy = random_events(ids), []
        with ThreadPoolExecutor(1) as pool:
            importing = pool.submit(seconds, lambda: client.import_events(events))
            while not importing.done():
                busy.append(top_ten())
        yield Result("import 10M events while serving", importing.result())
        slow, usual = np.percentile(busy, 99), np.percentile(idle, 99)
        yield Result("top-10 meanwhile, 99th percentile", slow, "ms", "idle", usual, "within 5x")
        yield Result("top-10 meanwhile, the slowest", max(busy), "ms")
        yield Result("the peer's peak memory", peak_megabytes(c.pid("peer-1")), "MB", target="3 GB")
        folder, network_ca = c.folder("peer-1"), client.session.identity.network_ca
    with closing(open_database(folder)) as database:
        database.purge_log()
        yield Result("peer.db", (folder / "peer.db").stat().st_size / 1e6, "MB")
        store = InteractionStore(database, Directory(folder, network_ca))
        blocks = np.array_split(store.users.slots(), 50)
        yield Result("read every history", seconds(lambda: list(map(store.profiles, blocks))))


def random_events(items):
    rng = np.random.default_rng(0)
    return Interactions(
        [f"buyer-{number}" for number in range(USERS)],
        items,
        rng.integers(USERS, size=EVENTS, dtype=np.int32),
        (rng.random(EVENTS) ** 3 * ITEMS).astype(np.int32),
        kinds=["view", "purchase"],
        kind_index=rng.integers(2, size=EVENTS, dtype=np.int32),
        times=1_700_000_000 + rng.integers(30_000_000, size=EVENTS),
    )
