"""One peer's trouble must not become the other peers' users' trouble."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.outages import frozen, killed
from tests.support.clusters import eventually
from tests.support.http import items, problem, site
from trustveil.client.routing import hashed_home
from trustveil.cluster.generated import generate_events


@pytest.mark.rule("R13", "R21")
@pytest.mark.extended
def test_a_silent_or_stopped_peer_delays_and_fails_only_its_own_users(start_cluster):
    events, listed = generate_events(120, 30)
    cluster = start_cluster(events, listed, peers=2, candidates=0).up("http")
    user_of = {hashed_home(["peer-1", "peer-2"], user): user for user in events.users}
    well, stuck = (f"/v1/users/{user_of[peer]}/recommendations" for peer in ("peer-1", "peer-2"))
    event = {"user": user_of["peer-2"], "item": listed.ids[0]}
    with site(cluster, "write") as client, ThreadPoolExecutor(48) as pool:
        assert items(client.get(stuck))
        with frozen(cluster, "peer-2"):
            waiting = [pool.submit(client.post, "/v1/events", json=[event]) for _ in range(40)]
            waiting += [pool.submit(client.get, stuck, params={"n": n}) for n in range(1, 9)]
            for _ in range(10):
                assert items(client.get(well))
            assert not all(request.done() for request in waiting)
        assert {request.result().status_code for request in waiting} <= {200, 503}
        with killed(cluster, "peer-2"):
            assert "peer-2 did not answer" in problem(client.get(stuck), 503)
            assert items(client.get(well))
        eventually(lambda: client.get(stuck).is_success)
