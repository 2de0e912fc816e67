import json
import shutil
import socket
import stat
import subprocess
import sys
from contextlib import closing

import pytest
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from tests.support.clusters import Cluster, cli, eventually, web_page
from tests.support.http import site
from trustveil.cluster.generated import generate_ratings
from trustveil.errors import Unavailable
from trustveil.network.roster import split_address
from trustveil.transport.requests import traced


@pytest.fixture
def one_peer(tmp_path):
    alone = {"peers": 1, "groups": 1, "candidates": 0, "owner": False, "dashboard": False}
    made = Cluster.create(tmp_path / "cluster", *generate_ratings(30, 40), share="rows", **alone)
    with closing(made):
        yield made


@pytest.mark.extended
def test_up_starts_only_what_is_stopped_and_moves_off_a_taken_port(one_peer):
    def service():
        (only,) = json.loads(one_peer.cli("status", "--json").stdout)["services"]
        return only

    before = service()
    assert (before["healthy"], before["pid"], before["role"]) == (False, None, "peer")
    with socket.create_server(split_address(before["address"])):
        assert "Credential files made earlier" in one_peer.cli("up").stderr
    running = service()
    assert running["healthy"]
    assert running["address"] != before["address"]
    assert "already" in one_peer.cli("up").stderr
    assert service()["pid"] == running["pid"]
    config = one_peer.folder("peer-1") / "config.toml"
    assert "in use" in cli("serve", "peer", "--config", config, ok=False).stderr
    one_peer.cli("down")
    assert service()["pid"] is None


def test_a_folder_from_before_http_gains_it_and_its_tokens_outlast_a_move(one_peer):
    shutil.rmtree(one_peer.root / "http")
    with site(one_peer, "admin") as client:
        with socket.create_server(("127.0.0.1", client.base_url.port)):
            said = one_peer.cli("up").stderr
        assert "Give your applications the new URL" in said
        client.base_url = said.split("HTTP: ")[1].strip()
        assert len(client.get("/v1/users").json()["users"]) == 30


def test_sigterm_ends_a_service_cleanly(one_peer):
    config = one_peer.folder("peer-1") / "config.toml"
    command = [sys.executable, "-m", "trustveil", "serve", "peer", "--config", config]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            eventually(lambda: one_peer.client.operations.is_healthy("peer-1"), 60)
        finally:
            process.terminate()
        events = [json.loads(line)["event"] for line in process.stderr]
    assert (process.returncode, events[-1]) == (0, "stopped")


def test_up_says_why_a_service_did_not_start(one_peer):
    with (one_peer.folder("peer-1") / "config.toml").open("a") as config:
        config.write("[model]\nepsilom = 1\n")
    assert "model.epsilom" in one_peer.cli("up", ok=False).stderr


@pytest.mark.rule("R17")
@pytest.mark.parametrize(("name", "damage"), [("roster", b""), ("catalogue", None)])
def test_up_and_status_name_a_lost_document(one_peer, name, damage):
    path = one_peer.folder("peer-1") / name
    path.unlink() if damage is None else path.write_bytes(damage)
    with pytest.raises(Unavailable, match=f"{path} is (damaged|missing)"):
        one_peer.up()
    shown = one_peer.cli("status", "--json")
    assert not json.loads(shown.stdout)["services"][0]["healthy"]
    assert f"{path} is" in shown.stderr
    assert "trustveil restore" in shown.stderr
    one_peer.client.admin.renew("peer-1")
    assert one_peer.up().client.status()[0]["healthy"]


@pytest.mark.rule("R17")
def test_a_peer_that_lost_its_revocations_does_not_start(one_peer):
    one_peer.up().client.operations.issue_credential("leaked")
    one_peer.client.operations.revoke_credential("leaked")
    one_peer.down()
    (one_peer.folder("peer-1") / "revoked-credentials.json").unlink()
    with pytest.raises(Unavailable, match=r"revoked-credentials\.json is missing"):
        one_peer.up()


def test_a_fault_in_a_running_service_makes_it_unhealthy_until_it_is_mended(one_peer):
    def report():
        return one_peer.client.status()[0]

    health = one_peer.up() and report()["metrics"].replace("/metrics", "/health")
    path = one_peer.folder("peer-1") / "identity.json"
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    assert str(path) in eventually(lambda: report()["faults"])[0]
    assert not report()["healthy"]
    with pytest.raises(OSError, match="503"):
        web_page(health)
    path.write_bytes(whole)
    eventually(lambda: report()["healthy"])
    assert web_page(health) == "200 OK"


def test_keys_and_data_are_closed_to_other_users(cluster):
    paths = [cluster.root, *cluster.root.rglob("*")]
    assert [p for p in paths if p.exists() and stat.S_IMODE(p.stat().st_mode) & 0o077] == []


def test_a_request_can_be_followed_through_logs_spans_and_metrics(cluster):
    cluster.client.train("neighbours")
    with traced() as request:
        cluster.client.recommend("user-77", engine="neighbours")
    services = {span.service for span in cluster.client.operations.spans(request)}
    assert len(services) > 1
    for name in services:
        logged = (cluster.root / "logs" / f"{name}.log").read_text()
        assert request in logged
        assert "user-77" not in logged
    home = cluster.client.session.home_of("user-77")
    address = next(s["metrics"] for s in cluster.client.status() if s["name"] == home)
    assert 'trustveil_calls_total{method="PeerService/Recommend",status="OK"}' in web_page(address)


def test_reflection_lists_the_services(cluster):
    stub = cluster.client.session.stub("peer-1", reflection_pb2_grpc.ServerReflectionStub)
    asked = reflection_pb2.ServerReflectionRequest(list_services="")
    (answer,) = stub.ServerReflectionInfo([asked])
    names = {service.name for service in answer.list_services_response.service}
    assert {"trustveil.wire.v1.PeerService", "grpc.health.v1.Health"} <= names
