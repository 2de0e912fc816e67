from contextlib import closing

import pytest

from tests.support.clusters import Cluster
from tests.support.http import site
from trustveil.cluster.generated import generate_events


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    """Two peers, with so few users that they are dealt in turn and not where their ids hash to."""
    plan = {"peers": 2, "groups": 1, "candidates": 0, "owner": False, "dashboard": False}
    root = tmp_path_factory.mktemp("api") / "shop"
    with closing(Cluster.create(root, *generate_events(90, 60), **plan)) as cluster:
        cluster.up("peer-1", "peer-2", "http").client.train(network=False)
        yield cluster


@pytest.fixture(scope="package")
def admin(shop):
    with site(shop, "admin") as client:
        yield client
