"""A synthetic copy of Adult beside dpmm's AIM, which takes about five minutes."""

from tests.benchmarks.synthetic import beside_dpmm


def run(data, scratch):
    yield from beside_dpmm("AIM", "aim 100x less", data, scratch)
