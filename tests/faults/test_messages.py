"""Malformed, oversized and out-of-order messages to every RPC, from a caller who may call it.

A tap records real calls while every feature is used; the tests send them again, damaged.
"""

import tomllib
from contextlib import closing, suppress
from typing import NamedTuple

import grpc
import numpy as np
import pytest
from google.protobuf.message_factory import GetMessageClass

from tests.faults.rpcs import METHODS, call, dial, logged_errors, member_identity
from tests.faults.spoilt_messages import reordered, spoilt
from tests.support.clusters import Cluster, eventually
from tests.support.taps import Tap
from trustveil.client import home
from trustveil.client.groups import seed_groups
from trustveil.client.models import ModelsClient
from trustveil.cluster.generated import TABLE_POLICY, generate_ratings, generate_table
from trustveil.errors import TrustveilError
from trustveil.transport.status import MAX_MESSAGE_BYTES
from trustveil.wire.v1.model_pb2 import InstallModelRequest
from trustveil.wire.v1.peer_pb2 import RateRequest

pytestmark = pytest.mark.rule("R14")
UNCLEAR = {
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.UNKNOWN,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.UNAVAILABLE,
}
EVERY_STEP = {"trust": {"hops": 2, "t": 100}}
ENGINES = ("model", "trust", "neighbours")
IN_THE_BACKGROUND = ["NodeService/Sync", "SharingService/Retract", "ModelService/GetModel"]
GRPC_OWN = [label for label in METHODS if label.startswith(("Health/", "ServerReflection/"))]


class Recording(NamedTuple):
    label: str
    host: str
    caller: str
    messages: list[bytes]


def use_the_recommenders(cluster):
    client, (user, other, leaver), item = cluster.client, cluster.ratings.users[:3], "film-001"
    client.import_ratings([("newcomer", item, 4.0), ("newcomer", "film-002", 2.0)])
    client.rate(other, item, 3)
    client.unrate(other, item)
    client.session.router.stub("peer-1").Rate(RateRequest(user="raw", item=item, rating=3))
    client.record(user, item, kind="view", time="2026-01-02", key="once")
    client.stock([*cluster.ratings.items, "our-own"])
    client.recommend_many([user, other], 3, exclude=[item], offset=1)
    client.export(user)
    client.sharing.grant_pairs()
    client.user(user)
    client.users(after=user)
    client.sharing.grant("peer-2", "friend", noise=0.0, node="peer-3")
    client.sharing.revoke("peer-2", node="peer-3")
    client.sharing.shares()
    client.sharing.choose(other, "rows", 0.5)
    client.sharing.disclosed(user)
    for engine in ENGINES:
        client.train(engine)
        client.predict([(user, item), (other, item)], engine)
        client.recommend(user, engine=engine, reasons=1)
        client.recommend_all(3, engine)
    home.benefit(client.session)
    home.learn_at_home(client.session, True)
    models = ModelsClient(client.session)
    models.versions()
    models.use("latest")
    models.schedule(0)
    with suppress(TrustveilError):
        models.abandon()
    seed_groups(client.session)
    client.forget(leaver)
    client.budget(user)
    client.operations.spans("any")
    client.operations.confirm_restore("peer-1")
    client.operations.issue_credential("site")
    client.operations.revoke_credential("site")


def use_the_tables(tables):
    rows, policy = generate_table(300), tomllib.loads(TABLE_POLICY) | {"key": "member"}
    tables.add("gone", rows[:60], policy)
    tables.remove("gone")
    tables.add("members", rows[60:240], policy)
    tables.append("members", rows[240:])
    tables.refresh("members", rows[60:299], dry_run=True)
    tables.erase("members", rows["member"][60].as_py(), dry_run=True)
    tables.list()
    tables.preview("members")
    tables.audit("members")
    tables.report("members")
    for recipient in ("ada", "bo"):
        tables.grant("members", recipient, noise=0.3, k=5, replace=0.2)
    tables.withdraw("members", "bo")
    tables.offers("ada")
    tables.read("members", "ada", level="vendor")
    tables.ledger("members")


def fullest_calls(messages):
    """For each RPC, the recorded call with the most in it."""
    calls = {}
    for m in messages:
        if m.is_request:
            recording = calls.setdefault(m.call, Recording(m.label, m.host, m.caller, []))
            recording.messages.append(bytes.fromhex(m.content))
    by_size = sorted(calls.values(), key=lambda recording: sum(map(len, recording.messages)))
    return {recording.label: recording for recording in by_size}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    root, messages = tmp_path_factory.mktemp("messages") / "cluster", []

    def has_every_chore():
        messages.extend(tap.new_messages())
        return set(IN_THE_BACKGROUND) <= {message.label for message in messages}

    plan = {"peers": 3, "groups": 1, "candidates": 1, "dashboard": False, "share": "rows"}
    cluster = Cluster.create(root, *generate_ratings(210, 40), settings=EVERY_STEP, **plan)
    with closing(cluster):
        with pytest.MonkeyPatch.context() as patch:
            tap = Tap(tmp_path_factory.mktemp("tap"), patch)
            cluster.up()
        use_the_recommenders(cluster)
        use_the_tables(cluster.client.tables)
        eventually(has_every_chore)
        stock = {label: Recording(label, "peer-1", "operator", [b""]) for label in GRPC_OWN}
        yield cluster, stock | fullest_calls(messages)


@pytest.fixture(params=METHODS)
def replay(request, recorded):
    """A recorded call, and a way to send other messages in its place."""
    cluster, recordings = recorded
    assert request.param in recordings, "no call of this RPC was recorded; make one above"
    recording = recordings[request.param]
    identity = cluster.client.session.identity
    if recording.caller == "admin":
        identity = cluster.client.session.folder.authority().admin_identity()
    elif recording.caller != "operator":
        identity = member_identity(cluster, recording.caller)
    with dial(cluster, recording.host, identity) as channel:
        yield recording, lambda messages: call(channel, recording.label, messages)
    assert cluster.client.operations.is_healthy(recording.host)


def unclear_answers(send, cases):
    answers = {description: send(messages) for description, messages in cases}
    return {
        description: (code.name, details)
        for description, (code, details) in answers.items()
        if code in UNCLEAR
    }


def test_bytes_that_are_no_message(replay):
    recording, send = replay
    for junk in (b"\xff", recording.messages[0] + b"\x0a\x7f"):
        code, details = send([junk])
        assert code == grpc.StatusCode.INVALID_ARGUMENT
        assert METHODS[recording.label].input_type.name in details


def test_an_oversized_message(replay):
    _, send = replay
    code, details = send([bytes(MAX_MESSAGE_BYTES + 1)])
    assert code == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert str(MAX_MESSAGE_BYTES) in details


def test_messages_out_of_order(replay):
    recording, send = replay
    assert unclear_answers(send, reordered(recording.messages)) == {}


def test_each_field_spoilt(replay):
    recording, send = replay
    kind, messages = GetMessageClass(METHODS[recording.label].input_type), recording.messages
    cases = [
        (f"message {at}: {how}", [*messages[:at], odd.SerializeToString(), *messages[at + 1 :]])
        for at, message in enumerate(messages[:4])
        for how, odd in [("empty", kind()), *spoilt(kind.FromString(message))]
    ]
    assert unclear_answers(send, cases) == {}


@pytest.mark.extended
def test_each_field_of_a_newer_model_spoilt(recorded):
    """A peer does not even look at a model that is no newer than its own."""
    cluster, label = recorded[0], "ModelService/InstallModel"
    recording, cases = recorded[1][label], []
    for how, odd in spoilt(InstallModelRequest.FromString(recording.messages[0])):
        odd.model.trainings.extend(n.to_bytes(16) for n in range(len(cases) + 3))
        cases.append((how, [odd.SerializeToString()]))
    with dial(cluster, recording.host, member_identity(cluster, recording.caller)) as channel:

        def install_and_use(messages):
            answer = call(channel, label, messages)
            scores = cluster.client.recommend_all(1).table["score"]
            assert np.isfinite(scores).all()
            return answer

        assert unclear_answers(install_and_use, cases) == {}


def test_the_services_still_work_and_none_logged_a_failure(recorded):
    cluster, _ = recorded
    cluster.client.sharing.grant("*", "standard")
    for engine in ENGINES:
        if engine != "model":
            cluster.client.train(engine)
        assert len(cluster.client.recommend_all(3, engine))
    assert len(cluster.client.tables.read("members", "ada"))
    assert logged_errors(cluster) == []
