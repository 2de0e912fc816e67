"""Two years with nobody watching. libfaketime moves the clock of every process, TLS included."""

import json
import os
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest

from tests.faults.rpcs import logged_errors
from tests.support.clusters import Cluster, eventually
from tests.support.environments import ROOT
from tests.support.http import items
from trustveil.cluster.generated import generate_events
from trustveil.network.membership import Membership
from trustveil.network.ports import free_address
from trustveil.network.roster import Role

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
STEP, STEPS = 61, 12
pytestmark = [
    pytest.mark.extended,
    pytest.mark.skipif(not LIBRARY, reason="needs Debian's faketime"),
]


def test_two_years_unattended(tmp_path):
    events, listed = generate_events(80, 40)
    plan = {"peers": 1, "groups": 1, "candidates": 0, "owner": False, "dashboard": False}
    admin, shop = (
        Cluster.create(tmp_path / "admin", None, listed, **plan),
        Cluster(tmp_path / "shop"),
    )
    folder = Membership(shop.root)
    folder.accept(admin.client.admin.add_member(folder.request("shop", Role.PEER, free_address())))
    credential = shop.client.operations.issue_credential("site", scope="write")
    clock = tmp_path / "clock"
    clock.write_text("+0d")
    shifted = os.environ | {
        "PYTHONPATH": str(ROOT / "tests/support/faketime"),
        "LD_PRELOAD": str(LIBRARY),
        "FAKETIME_TIMESTAMP_FILE": str(clock),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }

    def report(member):
        return json.loads(member.cli("status", "--json", env=shifted).stdout)["services"][0]

    def is_current(member, now):
        expires = report(member).get("certificate_expires")
        return expires and datetime.fromisoformat(expires) - now > timedelta(days=180)

    def stored_bytes():
        files = (path for member in (admin, shop) for path in member.root.rglob("*"))
        return sum(path.stat().st_size for path in files if path.is_file())

    with ExitStack() as stack:
        for member in (admin, shop):
            stack.callback(member.close)
            member.cli("up", env=shifted)
        shop.client.import_events(events)
        pids, first_size = [admin.pid("peer-1"), shop.pid("shop")], stored_bytes()
        headers = {"Authorization": f"Bearer {credential.token}"}
        site = httpx.Client(base_url=credential.url, headers=headers, trust_env=False, timeout=60)
        stack.enter_context(site)
        for step in range(1, STEPS + 1):
            clock.with_suffix(".next").write_text(f"+{step * STEP}d")
            clock.with_suffix(".next").replace(clock)
            now = datetime.now(UTC) + timedelta(days=step * STEP)
            eventually(lambda now=now: is_current(shop, now), 60)
            visitors = [{"user": f"visitor-{step}-{n}", "item": listed.ids[n]} for n in range(10)]
            eventually(lambda batch=visitors: site.post("/v1/events", json=batch).is_success)
            assert len(items(site.get(f"/v1/users/visitor-{step}-0/recommendations"))) == 10
        everyone = len(events.users) + 10 * STEPS
        eventually(lambda: report(shop)["home_users"] == everyone, 60)
        assert is_current(admin, now)
        assert [admin.pid("peer-1"), shop.pid("shop")] == pids
        assert not any("certificate" in warning for warning in report(shop)["warnings"])
        assert stored_bytes() < first_size + 8 * 2**20
        assert logged_errors(admin) == logged_errors(shop) == []
