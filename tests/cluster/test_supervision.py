"""The supervisor that `up` leaves behind."""

import subprocess
import sys

import psutil

from tests.support.clusters import eventually
from trustveil.cluster.environment import service_environment
from trustveil.cluster.supervision import next_pause

_BEFORE_A_FORK = """
import gc, grpc, numpy, random
from trustveil.cluster import supervision
supervision.import_shared(2 * ["peer", "superpeer", "owner", "dashboard"])
gc.unfreeze()
unsafe = (numpy.random.Generator, grpc.Channel, grpc.Server)
held = [kept for holder in gc.get_objects() for kept in gc.get_referents(holder)]
print(supervision.can_fork(), [kept for kept in held if issubclass(type(kept), unsafe)])
"""


def test_a_crashed_service_comes_back_and_a_stopped_one_does_not(start_cluster):
    cluster = start_cluster(peers=2, candidates=0)
    supervisor = psutil.Process(cluster.pid("peer-1")).parent()
    cluster.crash("peer-2")
    cluster.down("peer-2")
    cluster.crash("peer-1")
    eventually(lambda: cluster.client.operations.is_healthy("peer-1"), 60)
    assert "restarted after a crash" in (cluster.root / "logs/peer-1.log").read_text()
    assert cluster.pid("peer-2") is None
    cluster.down()
    eventually(lambda: not supervisor.is_running())


def test_the_pause_doubles_up_to_a_minute_and_ends_with_a_stable_run():
    pauses = [0.0]
    for _ in range(8):
        pauses.append(next_pause(pauses[-1], ran_for=1))
    assert pauses[1:] == [1, 2, 4, 8, 16, 32, 60, 60]
    assert next_pause(60, ran_for=3600) == 1


def test_a_forked_service_inherits_no_thread_generator_or_connection():
    command = [sys.executable, "-c", _BEFORE_A_FORK]
    environment = service_environment() | {"OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.stdout.strip() == f"{sys.platform == 'linux'} []", result.stderr
