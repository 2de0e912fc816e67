from contextlib import closing

import pytest

from tests.support.clusters import Cluster
from trustveil.cluster.generated import generate_events


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    """Two peers that hold events, and that are too few for the network's part of a training."""
    events, items = generate_events(240, 80)
    root = tmp_path_factory.mktemp("shop") / "cluster"
    small = {"peers": 2, "groups": 1, "candidates": 0, "owner": False, "dashboard": False}
    with closing(Cluster.create(root, events, items, **small)) as cluster:
        cluster.items = items
        cluster.up().client.train(network=False)
        yield cluster
