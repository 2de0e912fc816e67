"""The recommendation verbs through each interface, on data that no default was chosen on."""

import statistics
from contextlib import closing

from tests.benchmarks.harness import Result, peak_megabytes, seconds
from tests.benchmarks.recommenders import split
from tests.support.clusters import Cluster, cli
from tests.support.files import save_ratings
from trustveil.formats.ratings import read_ratings
from trustveil.recommend.engines import ENGINES
from trustveil.transport.channels import open_channel
from trustveil.wire.v1 import peer_pb2
from trustveil.wire.v1.peer_pb2_grpc import PeerServiceStub

SOURCES = {
    "FilmTrust": "filmtrust/ratings.txt",
    "MovieTweetings": "movietweetings/ratings.dat",
    "Jester": "jester/jester-data-1.zip",
}


def run(data, scratch):
    for name, source in SOURCES.items():
        for work, figure, unit in measure(data / source, scratch / name):
            yield Result(f"{name}: {work}", figure, unit)


def measure(source, folder):
    folder.mkdir()
    train, test = split(read_ratings(source))
    ratings, pairs = (
        save_ratings(train, folder / "train.parquet"),
        save_ratings(test, folder / "test.parquet"),
    )
    making = ["init", folder / "cluster", "--ratings", ratings, "--share", "rows"]
    yield "`init`", seconds(lambda: cli(*making)), "s"
    with closing(Cluster(folder / "cluster")) as cluster:

        def command(*words):
            return seconds(lambda: cluster.cli(*words))

        yield "`up`", command("up"), "s"
        yield "`import`", command("import", ratings), "s"
        client = cluster.client
        # Each measurement has users of its own, since a peer keeps the lists that it gave.
        users, together = (client.users(limit=400)[half::2] for half in (0, 1))
        for engine in ENGINES:
            chosen = ["--engine", engine]
            yield f"`train`, {engine}", command("train", *chosen), "s"
            out = ["--out", folder / "out.csv"]
            yield f"`predict`, {engine}", command("predict", pairs, *chosen, *out), "s"
            yield f"`recommend --all`, {engine}", command("recommend", "--all", *chosen, *out), "s"
            one = median_ms(users, lambda user, e=engine: client.recommend(user, 10, e))
            yield f"one top-10, client, {engine}", one, "ms"
        yield "one top-10, command, model", command("recommend", users[0]), "s"
        yield (
            "one top-10, raw gRPC, model",
            raw_top_ten(client.session, max(users + together)),
            "ms",
        )
        item = train.items[0]
        yield "one basket, client", median_ms(users, lambda _: client.similar(item)), "ms"
        many = seconds(lambda: client.recommend_many(together)) / len(together)
        yield "one top-10 of 200 asked together, client", 1000 * many, "ms"
        yield "`record`, client", median_ms(users, lambda user: client.record(user, item)), "ms"
        rating = train.items[0], float(train.values[0])
        yield "`rate`, client", median_ms(users, lambda user: client.rate(user, *rating)), "ms"
        peak = max(peak_megabytes(cluster.pid(peer)) for peer in client.session.router.peers)
        yield "the largest peer's peak memory", peak, "MB"


def raw_top_ten(session, after):
    with open_channel(session.services["peer-1"], session.identity) as channel:
        stub = PeerServiceStub(channel)
        users = stub.ListUsers(peer_pb2.ListUsersRequest(after=after, limit=200)).users
        return median_ms(users, lambda user: stub.Recommend(peer_pb2.RecommendRequest(user=user)))


def median_ms(users, call):
    return 1000 * statistics.median(seconds(lambda user=user: call(user)) for user in users)
