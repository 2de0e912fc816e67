"""The guarded server in this process, over real TLS, with a servicer that misbehaves."""

import json
import logging
import threading
from contextlib import closing

import pytest

from tests.support.clusters import Cluster, eventually
from trustveil.errors import LimitExceeded, NotFound, TrustveilError, Unavailable
from trustveil.network.roster import Role
from trustveil.runtime import telemetry
from trustveil.runtime.gate import Gate
from trustveil.runtime.node import Node
from trustveil.runtime.node_servicer import NodeServicer
from trustveil.runtime.server import Server, allow
from trustveil.runtime.telemetry import Telemetry, start_logging
from trustveil.wire.v1 import node_pb2
from trustveil.wire.v1.node_pb2_grpc import NodeServiceStub

SERVICE = node_pb2.DESCRIPTOR.services_by_name["NodeService"]


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(handler, **service):
        cluster = Cluster.create(
            tmp_path / "c", peers=0, groups=0, dashboard=False, service=service
        )
        node = Node(cluster.folder("owner") / "config.toml")
        gate, spans = Gate(node.config, node.identity, node.directory), Telemetry()
        servicer = NodeServicer(node, gate, spans)
        servicer.Status = allow(Role.OPERATOR)(handler)
        servers.append(Server("owner", gate, spans))
        servers[0].add(SERVICE, servicer)
        servers[0].start(node.config.listen, lambda: node.identity)
        stub = cluster.client.session.stub("owner", NodeServiceStub)
        return lambda **options: stub.Status(node_pb2.StatusRequest(), **options)

    yield start
    servers[0].stop(0)


def failing_with(error):
    def handler(request, call):
        raise error

    return handler


@pytest.mark.rule("R14")
def test_an_unexpected_failure_shows_its_text_to_neither_caller_nor_log(
    serve, tmp_path, monkeypatch
):
    monkeypatch.setattr(logging.root, "handlers", [])
    start_logging("owner", tmp_path / "log")
    with closing(logging.root.handlers[0]), pytest.raises(TrustveilError) as failure:
        serve(failing_with(KeyError("someone rated this 5")))()
    logged = (tmp_path / "log").read_text()
    assert "someone" not in logged + str(failure.value)
    entry = json.loads(logged.splitlines()[0])
    assert entry["error"] == "KeyError"
    assert entry["request_id"] in str(failure.value)


def test_an_expected_failure_arrives_as_itself(serve):
    with pytest.raises(NotFound, match=r"^no such thing: é$"):
        serve(failing_with(NotFound("no such thing: é")))()


@pytest.mark.rule("R15")
def test_a_caller_over_the_rate_is_refused(serve):
    call = serve(lambda request, call: node_pb2.StatusResponse(), calls_per_second=0.001)
    call()
    with pytest.raises(LimitExceeded, match="calls a second"):
        call()


@pytest.mark.rule("R13")
def test_a_stuck_handler_costs_a_deadline_and_one_of_the_callers_places(serve):
    entered, release = threading.Event(), threading.Event()

    def stuck(request, call):
        entered.set()
        release.wait()
        return node_pb2.StatusResponse(json="done")

    def answers():
        try:
            return call().json == "done"
        except LimitExceeded:
            return False

    call = serve(stuck, calls_at_once=1)
    try:
        while not entered.is_set():
            with pytest.raises(Unavailable, match="in time"):
                call(timeout=0.5)
            entered.wait(2)
        with pytest.raises(LimitExceeded, match="at once"):
            call()
    finally:
        release.set()
    eventually(answers)


def test_a_long_message_in_any_script_arrives_as_its_own_kind(serve):
    call = serve(failing_with(NotFound("🎬" * 3000)))
    with pytest.raises(NotFound, match=r"^🎬+$"):
        call()


def test_the_log_keeps_two_files_of_bounded_size(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(telemetry, "_LOG_BYTES", 1000)
    call = serve(failing_with(NotFound("nothing")))
    start_logging("owner", tmp_path / "log")
    with closing(logging.root.handlers[0]):
        for _ in range(40):
            with pytest.raises(NotFound):
                call()
    sizes = [path.stat().st_size for path in tmp_path.glob("log*")]
    assert len(sizes) == 2
    assert 1000 <= max(sizes) < 1400
