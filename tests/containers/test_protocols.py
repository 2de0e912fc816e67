"""Each protocol across the containers of docker-compose.yml."""

from collections import Counter

import pytest

from tests.support.clusters import csv_rows
from trustveil.cluster.generated import TABLE_POLICY, generate_ratings, generate_table

pytestmark = pytest.mark.containers

PEERS = [f"peer-{number}" for number in range(1, 5)]
SUPERPEERS = ["superpeer-1a", "superpeer-1b", "superpeer-2a", "superpeer-2b"]
RATINGS, _ = generate_ratings()
USER = RATINGS.users[0]
RATED = {RATINGS.items[item] for item in RATINGS.item_index[RATINGS.user_index == 0]}


def served(project, services, method):
    return [
        call
        for service in services
        for call in project.calls(service)
        if call["method"] == method and call["status"] == "OK"
    ]


def assert_recommends(project, engine):
    items = [row["item"] for row in csv_rows(project.cli("recommend", USER, "--engine", engine)[0])]
    assert len(set(items) - RATED) == 10


def test_the_demo_shows_every_protocol(project):
    demo = project.container("demo")
    shown = demo.logs().decode().lower()
    assert demo.attrs["State"]["ExitCode"] == 0, shown
    for word in ("disguise", "handshake", "local", "global", "masked", "level"):
        assert word in shown


def test_a_disguised_row_has_decoys_and_never_changes(project):
    row = csv_rows(project.cli("disclosed", USER)[0])
    assert {cell["item"] for cell in row} > RATED
    assert len({cell["value"] for cell in row}) > 5 * 2
    assert csv_rows(project.cli("disclosed", USER)[0]) == row


def test_every_two_peers_shake_hands(project):
    project.cli("train", "--engine", "trust")
    handshakes = served(project, PEERS, "TrustService/Handshake")
    assert len({frozenset((call["caller"], call["service"])) for call in handshakes}) == 6
    assert_recommends(project, "trust")


def test_one_request_is_aggregated_in_each_group_and_then_at_home(project):
    project.cli("train", "--engine", "neighbours")
    assert_recommends(project, "neighbours")
    asked = max(served(project, PEERS, "PeerService/Recommend"), key=lambda call: call["time"])

    def part_of_it(services, method):
        calls = served(project, services, method)
        return {call["service"] for call in calls if call["request_id"] == asked["request_id"]}

    elected = part_of_it(SUPERPEERS, "GroupService/AskGroup")
    assert sorted(name[:-1] for name in elected) == ["superpeer-1", "superpeer-2"]
    assert part_of_it(PEERS, "MemberService/FindNearest") == set(PEERS)


def test_the_model_is_trained_through_masked_sums(project):
    # The demo has trained it.
    shares = served(project, PEERS, "ModelService/Contribute")
    # The trainer adds its own share last, so that no super-peer sees a total.
    assert len({call["service"] for call in shares}) == len(PEERS) - 1
    assert {call["caller"] for call in shares} <= set(SUPERPEERS)
    assert_recommends(project, "model")


def test_each_recipient_gets_one_copy_at_their_own_level(project):
    table = generate_table(600, seed=7)
    rows = [
        table.column_names,
        *([f"X{n}", *list(r.values())[1:]] for n, r in enumerate(table.to_pylist())),
    ]
    project.write("/tmp/people.csv", "".join(",".join(map(str, row)) + "\n" for row in rows))
    project.write("/tmp/policy.toml", TABLE_POLICY)
    project.cli("table", "add", "people", "/tmp/people.csv", "--policy", "/tmp/policy.toml")

    def fetch(recipient, *options, ok=True):
        return project.cli("table", "fetch", "people", "--as", recipient, *options, ok=ok)

    for recipient, level, k in (("clinic", "auditor", 5), ("press", "vendor", 50)):
        project.cli("table", "grant", "people", recipient, "--level", level)
        copy = csv_rows(fetch(recipient)[0])
        assert len(copy) == 600
        assert "member" not in copy[0]
        assert min(Counter((r["age"], r["region"], r["job"]) for r in copy).values()) >= k
        assert csv_rows(fetch(recipient)[0]) == copy
    assert "only at 'vendor'" in fetch("press", "--level", "auditor", ok=False)[1]
    assert {"clinic", "press"} <= {
        call["caller"] for call in served(project, ["owner"], "OwnerService/FetchCopy")
    }
