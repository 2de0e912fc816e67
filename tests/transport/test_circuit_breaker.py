"""A frozen peer is waited for once, and not again until it has come back."""

import pytest

from tests.faults.outages import frozen
from tests.support.clusters import eventually
from trustveil.errors import Unavailable
from trustveil.transport.channels import ChannelPool
from trustveil.wire.v1.node_pb2 import StatusRequest
from trustveil.wire.v1.node_pb2_grpc import NodeServiceStub


@pytest.mark.rule("R13")
def test_no_call_goes_to_a_silent_peer_until_it_answers_again(start_cluster):
    cluster = start_cluster(peers=1, candidates=0)
    session = cluster.client.session
    channels = ChannelPool(session.identity, session.services.get, 1, passes_over_silent_peers=True)

    def stub():
        try:
            return channels.stub("peer-1", NodeServiceStub)
        except Unavailable:
            return None

    with frozen(cluster, "peer-1"):
        with pytest.raises(Unavailable):
            stub().Status(StatusRequest())
        assert stub() is None
    assert eventually(stub).Status(StatusRequest()).json

    cluster.kill("peer-1")
    with pytest.raises(Unavailable):
        stub().Status(StatusRequest())
    assert stub() is not None
