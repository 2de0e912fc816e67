"""Every RPC of every service, called with every kind of wrong identity."""

import time
from contextlib import closing
from datetime import timedelta

import grpc
import pytest

from tests.faults.rpcs import METHODS, call, dial, served_by
from tests.support.clusters import Cluster, eventually
from trustveil.network.certificates import Issuer, new_key, signing_request
from trustveil.network.identity import Identity
from trustveil.network.membership import Membership
from trustveil.network.roster import LOCAL_ROLES, Role, Scope
from trustveil.network.tokens import issue_token
from trustveil.wire.v1 import node_pb2
from trustveil.wire.v1.node_pb2_grpc import NodeServiceStub

HOSTS = ("peer-1", "superpeer-1a", "owner", "dashboard")
ANYONE = set(Role)
OWN = {Role.OPERATOR, Role.APPLICATION}
# Who may call what, by RPC or else by service. What is not listed is for the operator alone.
ACCESS = {
    "Health": ANYONE,
    "ServerReflection": ANYONE,
    "NodeService/Sync": ANYONE - {Role.APPLICATION, Role.GATEWAY},
    "PeerService": OWN,
    "PeerService/Train": {Role.OPERATOR},
    "SharingService/Choose": OWN,
    "SharingService/Disclosed": OWN,
    "SharingService/Retract": {Role.PEER},
    "ModelService": {Role.PEER},
    "ModelService/Contribute": {Role.SUPERPEER},
    "ModelService/GetBudget": OWN,
    **{
        f"ModelService/{name}": {Role.OPERATOR}
        for name in ("ListVersions", "UseVersion", "AbandonTraining", "ScheduleTraining")
    },
    "SumService": {Role.PEER},
    "TrustService": {Role.PEER},
    "TrustService/ListTies": {Role.ADMIN},
    "GroupService": {Role.PEER},
    "MemberService": {Role.SUPERPEER},
    "OwnerService/ListOffers": {Role.RECIPIENT},
    "OwnerService/FetchCopy": {Role.RECIPIENT},
}
# The least scope that an application needs. What is not listed needs `admin`.
SCOPES = {
    Scope.RECOMMEND: {"Check", "Watch", "List", "ServerReflectionInfo"}
    | {"Locate", "Predict", "Recommend", "RecommendMany"},
    Scope.WRITE: {"Rate", "Record", "Import", "Unrate", "Forget", "SetStock", "Choose"},
}
# Not a message of any type, so a caller who is let in gets INVALID_ARGUMENT and changes nothing.
PROBE = [b"\xff"]
LET_IN = grpc.StatusCode.INVALID_ARGUMENT
NO_HANDSHAKE = grpc.StatusCode.UNAVAILABLE
DENIED = grpc.StatusCode.PERMISSION_DENIED


def allowed(label):
    return ACCESS.get(label, ACCESS.get(label.split("/")[0], {Role.OPERATOR}))


def least_scope(label):
    name = label.split("/")[1]
    return next((scope for scope, names in SCOPES.items() if name in names), Scope.ADMIN)


class Network:
    def __init__(self, cluster):
        self.cluster = cluster
        self.folder = Membership(cluster.root)
        self.served = {host: served_by(cluster, host) for host in HOSTS}

    def issuer_of(self, role, swapped=False):
        local = (role in LOCAL_ROLES) != swapped
        return self.folder.member_ca() if local else self.folder.authority().issuer

    def identity(self, role, name="caller", issuer=None, lifetime=timedelta(hours=1), scope=None):
        key, issuer = new_key(), issuer or self.issuer_of(role)
        certificate = issuer.issue(signing_request(key), name, role, lifetime=lifetime, scope=scope)
        return Identity(key=key, certificate=certificate, network_ca=issuer.certificate)

    def outcomes(self, identity, token=None):
        """The status of every RPC at every service that offers it."""
        found = {}
        for host, labels in self.served.items():
            with dial(self.cluster, host, identity) as channel:
                found |= {(host, label): call(channel, label, PROBE, token)[0] for label in labels}
        return found

    def statuses(self, identity, token=None):
        return set(self.outcomes(identity, token).values())


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    root = tmp_path_factory.mktemp("identities") / "cluster"
    cluster = Cluster.create(root, peers=1, groups=1, candidates=1, share="rows")
    with closing(cluster):
        yield Network(cluster.up())
        assert all(service["healthy"] for service in cluster.client.status())


def test_every_rpc_in_the_protos_is_offered_by_some_service(network):
    assert {label for labels in network.served.values() for label in labels} == set(METHODS)


@pytest.mark.parametrize("role", Role)
def test_a_role_reaches_its_own_rpcs_and_no_others(network, role):
    outcomes = network.outcomes(network.identity(role))
    expected = {rpc: LET_IN if role in allowed(rpc[1]) else DENIED for rpc in outcomes}
    assert {rpc: code for rpc, code in outcomes.items() if code != expected[rpc]} == {}


@pytest.mark.parametrize("scope", Scope)
def test_a_scope_reaches_the_same_rpcs_by_certificate_and_by_token(network, scope):
    application = network.identity(Role.APPLICATION, scope=scope)
    outcomes = network.outcomes(application)
    reached = {label for (_, label), code in outcomes.items() if code != DENIED}
    assert reached == {
        label
        for label in METHODS
        if Role.APPLICATION in allowed(label) and scope.includes(least_scope(label))
    }
    token = issue_token(application.holder, network.folder.member_ca())
    assert network.outcomes(network.identity(Role.GATEWAY), token) == outcomes


def test_a_token_counts_only_from_the_gateway_and_only_if_the_member_signed_it(network):
    holder = network.identity(Role.APPLICATION).holder
    forged = issue_token(holder, network.folder.authority().issuer)
    assert network.statuses(network.identity(Role.GATEWAY), forged) == {DENIED}
    genuine, peer = issue_token(holder, network.folder.member_ca()), network.identity(Role.PEER)
    assert network.outcomes(peer, genuine) == network.outcomes(peer)


def test_no_certificate_is_refused(network):
    assert network.statuses(None) == {NO_HANDSHAKE}


def test_plain_text_is_refused(network):
    for host, labels in network.served.items():
        address = network.cluster.client.session.services[host].address
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            assert {call(channel, label, PROBE)[0] for label in labels} == {NO_HANDSHAKE}


@pytest.mark.parametrize("role", Role)
def test_a_foreign_ca_is_refused(network, role):
    stranger = network.identity(role, "peer-1", Issuer.create("Trustveil network CA"))
    assert network.statuses(stranger) == {NO_HANDSHAKE}


@pytest.mark.parametrize("role", Role)
def test_neither_ca_can_grant_the_roles_of_the_other(network, role):
    overreach = network.identity(role, "peer-1", network.issuer_of(role, swapped=True))
    assert network.statuses(overreach) == {DENIED}


@pytest.mark.parametrize("role", Role)
def test_an_expired_certificate_is_refused(network, role):
    expired = network.identity(role, lifetime=timedelta(minutes=-1))
    assert network.statuses(expired) == {NO_HANDSHAKE}


def test_a_certificate_that_expires_while_connected_is_refused(network):
    brief = network.identity(Role.OPERATOR, lifetime=timedelta(seconds=6))
    with dial(network.cluster, "peer-1", brief) as channel:
        assert call(channel, "PeerService/Rate", PROBE)[0] == LET_IN
        eventually(lambda: time.time() > brief.holder.expires.timestamp())
        statuses = {call(channel, label, PROBE)[0] for label in network.served["peer-1"]}
    assert statuses == {DENIED}


@pytest.mark.parametrize("role", Role)
def test_a_revoked_caller_is_refused(network, role):
    client, name = network.cluster.client, f"revoked-{role}"
    identity = network.identity(role, name)
    assert LET_IN in network.statuses(identity)
    if role in LOCAL_ROLES:
        request = node_pb2.RevokeCredentialsRequest(serials=[identity.holder.serial])
        for host in HOSTS:
            client.session.stub(host, NodeServiceStub).RevokeCredentials(request)
    else:
        # Revocation goes by name, whatever the role that a certificate shows.
        client.admin.enrol_recipient(name)
        client.admin.revoke(name)
    assert network.statuses(identity) == {DENIED}
