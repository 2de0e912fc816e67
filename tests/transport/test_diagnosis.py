"""A call that fails says why. Each cause is made for real, since gRPC's wording may change."""

from contextlib import closing
from datetime import timedelta

import pytest

from tests.support.clocks import signing_clock
from tests.support.clusters import Cluster
from trustveil.client.operations import Operations
from trustveil.client.session import Session
from trustveil.errors import Unavailable
from trustveil.network.membership import Membership
from trustveil.network.ports import free_address
from trustveil.network.roster import Role
from trustveil.runtime.gate import Gate
from trustveil.runtime.node import Node
from trustveil.runtime.server import Server
from trustveil.runtime.telemetry import Telemetry
from trustveil.transport.concurrency import first_answer

YEARS = timedelta(days=11 * 365)


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(signed=timedelta()):
        with signing_clock(signed):
            root = tmp_path / str(len(servers))
            cluster = Cluster.create(root, peers=0, groups=0, dashboard=False)
        node = Node(cluster.folder("owner") / "config.toml")
        servers.append(
            Server("owner", Gate(node.config, node.identity, node.directory), Telemetry())
        )
        servers[-1].start(node.config.listen, lambda: node.identity)
        return Membership(root)

    yield start
    for server in servers:
        server.stop(0)


def failure(identity, endpoint, **changed):
    endpoint = endpoint.model_copy(update=changed)
    with closing(Session(identity, [endpoint])) as session:
        return str(Operations(session).failure_of(endpoint.name))


@pytest.mark.parametrize(("signed", "cause"), [(-YEARS, "has expired"), (YEARS, "not valid yet")])
def test_the_services_certificate_is_out_of_date(serve, signed, cause):
    operator = serve(signed).credential()
    assert cause in failure(operator, *operator.services)


@pytest.mark.parametrize(("signed", "cause"), [(-YEARS, "calling, expired"), (YEARS, "clock")])
def test_the_callers_certificate_is_out_of_date(serve, signed, cause):
    folder = serve()
    operator = folder.credential()
    with signing_clock(signed):
        caller = folder.issue_credential("site", Role.APPLICATION, [], operator.network_ca)
    assert cause in failure(caller, *operator.services)


def test_something_else_is_at_the_address(serve):
    operator, stranger = serve().credential(), serve().credential()
    (owner,), (other,) = operator.services, stranger.services
    assert "nothing listens" in failure(operator, owner, address=free_address())
    assert "another service of this network" in failure(operator, owner, name="peer-9")
    assert "not a service of this network" in failure(operator, owner, address=other.address)
    unknown = stranger.model_copy(update={"network_ca": operator.network_ca})
    assert "refuses the caller's certificate" in failure(unknown, owner)


def test_a_stand_in_that_was_down_is_asked_again_before_giving_up():
    def restarting_in_turn(name):
        asked.append(name)
        if len(asked) < 3:
            raise Unavailable(f"{name} did not answer")
        return name

    asked = []
    assert first_answer(["a", "b"], restarting_in_turn) == "a"
