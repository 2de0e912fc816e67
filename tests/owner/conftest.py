import zlib
from contextlib import closing

import pytest

from tests.owner.in_process import Owner
from tests.support.tables import POLICY, people


@pytest.fixture
def tables(cluster):
    return cluster.client.tables


@pytest.fixture
def seed(request):
    """Each test has people of its own, or the overlap guard would refuse them."""
    return zlib.crc32(request.node.nodeid.encode())


@pytest.fixture
def name(tables, seed):
    """A table in the shared cluster, granted to ann (trusted) and bob (public)."""
    added = tables.add(f"t{seed}", people(seed), POLICY).name
    tables.grant(added, "ann", "trusted")
    tables.grant(added, "bob", "public")
    return added


@pytest.fixture
def owner_only(start_cluster):
    """A cluster of this test's own, which it may kill."""
    return start_cluster(peers=0, groups=0, owner=True)


@pytest.fixture
def owner(tmp_path):
    with closing(Owner(tmp_path / "owner")) as in_process:
        yield in_process
