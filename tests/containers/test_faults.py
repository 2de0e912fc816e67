"""Containers killed, paused, cut off, moved and restarted while requests keep coming."""

import json
import time
from contextlib import contextmanager

import pytest

from tests.containers.engine import execute
from tests.faults.load import Outcome
from tests.faults.outages import watch
from tests.support.clusters import eventually
from tests.support.environments import ROOT
from trustveil.client.routing import hashed_home
from trustveil.cluster.compose import CLUSTER

pytestmark = pytest.mark.containers

PEERS = [f"peer-{number}" for number in range(1, 5)]
USERS = [user for n in range(1, 40) if hashed_home(PEERS, user := f"user-{n}") == "peer-1"][:4]


@pytest.fixture(scope="module")
def outcomes(project):
    """Those so far of a steady load by users of peer-1, from a container of its own."""
    project.cli("train", "--engine", "neighbours")
    program = (ROOT / "tests/faults/load.py").read_text()
    load = project.tool("python", "-c", program, CLUSTER, *USERS)
    yield lambda: [Outcome(*json.loads(line)) for line in load.logs().split(b"\n")[:-1]]
    load.remove(force=True)


def start(container):
    def times_served():
        return container.logs().count(b'"event": "serving"')

    before = times_served()
    container.start()
    eventually(lambda: times_served() > before, 120)


def address(project, container):
    container.reload()
    return container.attrs["NetworkSettings"]["Networks"][project.network.name]["IPAddress"]


@contextmanager
def killed(project, name):
    container = project.container(name)
    container.kill()
    container.wait()
    try:
        yield
    finally:
        start(container)


@contextmanager
def paused(project, name):
    container = project.container(name)
    container.pause()
    try:
        yield
    finally:
        container.unpause()


@contextmanager
def disconnected(project, name):
    container = project.container(name)
    project.network.disconnect(container)
    try:
        yield
    finally:
        project.network.connect(container, aliases=[name])


@contextmanager
def moved(project, name):
    container = project.container(name)
    old = address(project, container)
    with killed(project, name):
        # The engine gives out the lowest free address, so this takes the old one.
        squatter = project.tool("sleep", "600")
        yield
    assert address(project, container) != old
    squatter.remove(force=True)


@pytest.mark.parametrize("fault", [killed, paused, disconnected, moved])
@pytest.mark.parametrize("victim", ["superpeer-1a", "peer-2"])
def test_no_request_fails_and_answers_name_who_is_missing(project, outcomes, victim, fault):
    watch(outcomes, victim, fault(project, victim)).check()


def test_a_rolling_restart_fails_no_request_and_changes_no_cell(project, outcomes):
    def restart(name):
        container = project.container(name)
        container.stop(timeout=30)
        assert container.wait()["StatusCode"] == 0
        start(container)

    def disclosed():
        return sorted(project.cli("disclosed", "--all")[0].splitlines())

    cells, began = disclosed(), time.time()
    for name in sorted(project.status().keys() - {"peer-1"}):  # A group's super-peers go in turn.
        restart(name)
    during = [outcome for outcome in outcomes() if outcome.began > began]
    assert during
    assert [each for each in during if each.error or len(each.superpeers) != 2] == []
    restart("peer-1")
    project.await_health()
    assert disclosed() == cells


def test_a_service_that_ends_is_started_again(project):
    container = project.container("owner")
    execute(container, "bash", "-c", "kill -TERM 1")
    eventually(lambda: project.container("owner").attrs["RestartCount"] == 1, 60)
    project.await_health()
