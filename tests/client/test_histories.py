"""Storing, exporting and erasing events, through the client and the commands."""

import json
from datetime import UTC, datetime

import pytest

from tests.support.files import saved
from trustveil.client import bulk
from trustveil.client import client as client_module
from trustveil.common.interaction import Interaction
from trustveil.errors import Conflict, InvalidInput, NotFound, TrustveilError


def events_of(shop, user):
    return [
        (e["item"], e["kind"], e["count"], e["time"]) for e in shop.client.export(user)["events"]
    ]


def test_a_file_of_events_can_be_imported_twice(shop, tmp_path):
    rows = "ann,film-001,view,2,2024-03-01\n" * 2 + "ann,film-002,Purchase,,2024-03-02\n"
    file = saved(tmp_path, "customer_id,product_id,kind,count,time\n" + rows)
    said = shop.cli("import", "--events", file).stderr
    assert "3 rows" in said
    assert "customer_id" in said
    assert "3 events by 1 user." in said
    shop.client.import_events(file)
    assert events_of(shop, "ann") == [
        ("film-001", "view", 4, "2024-03-01T00:00:00+00:00"),
        ("film-002", "purchase", 1, "2024-03-02T00:00:00+00:00"),
    ]


def test_repeats_add_up_across_the_messages_of_one_import(shop, monkeypatch):
    monkeypatch.setattr(bulk, "_MESSAGE_BYTES", 1)
    rows = [("bob", "film-001")] * 5 + [Interaction("bob", "film-002", 4, private=True)]
    done = shop.client.import_events(rows)
    assert (done.events, done.ratings, done.users) == (5, 1, 1)
    assert events_of(shop, "bob") == [("film-001", "", 5, None)]
    assert [(r.rating, r.private) for r in shop.client.user("bob").ratings] == [(4, True)]


def test_a_file_with_users_and_items_swapped_is_refused(shop, tmp_path):
    with pytest.raises(InvalidInput, match="swapped"):
        shop.client.import_events(saved(tmp_path, "film-001,ann\nfilm-002,bob\n"))


def test_an_event_changes_the_list_at_once_and_the_export_shows_it(shop):
    first = shop.client.recommend("user-7")[0].item
    shop.cli(
        "record", "user-7", first, "--kind", "cart", "--time", "2030-01-01T12:00+01:00", "--private"
    )
    assert first not in [entry.item for entry in shop.client.recommend("user-7")]
    latest = shop.client.user("user-7").latest_events[0]
    assert (latest.time, latest.private) == (datetime(2030, 1, 1, 11, tzinfo=UTC), True)
    exported = json.loads(shop.cli("export", "user-7").stdout)
    assert exported["events"][-1]["item"] == first
    assert set(exported) >= {"ratings", "share", "disclosed"}


def test_a_retried_write_counts_once_on_every_peer(shop):
    users = [f"buyer-{number}" for number in range(6)]
    assert len(set(shop.client.session.router.place(users))) == 2
    order = [Interaction(user, "film-001") for user in users]
    assert shop.client.record_many(order, key="1") == shop.client.record_many(order, key="1")
    for _ in range(2):
        shop.client.record("first-timer", "film-001", key="2")
    for user in (*users, "first-timer"):
        assert [count for _, _, count, _ in events_of(shop, user)] == [1]
    with pytest.raises(Conflict):
        shop.client.record("first-timer", "film-002", key="2")


def test_no_peer_stores_its_part_of_a_batch_with_a_bad_row(shop):
    batch = [Interaction(f"rater-{number}", "film-001", number) for number in range(1, 8)]
    with pytest.raises(InvalidInput, match="scale"):
        shop.client.record_many(batch)
    assert not [user for user in shop.client.users() if user.startswith("rater-")]


@pytest.mark.rule("R4")
def test_an_erasure_outlasts_an_import_until_the_user_returns(shop, tmp_path):
    client, file = (
        shop.client,
        saved(tmp_path, "user,item\ncy,film-001\ncy,film-002\ndi,film-001\n"),
    )
    client.import_events(file)
    client.forget("cy")
    shop.cli("forget", "cy")
    assert "Skipped 2 rows" in shop.cli("import", "--events", file).stderr
    assert client.import_ratings([("cy", "film-001", 3)]).skipped == 1
    with pytest.raises(NotFound):
        client.export("cy")
    client.record("cy", "film-003")
    assert client.import_events(file).skipped == 0
    with pytest.raises(NotFound):
        client.forget("never held")


def test_users_gives_everyone(shop, monkeypatch):
    everyone = shop.client.users()
    assert set(shop.ratings.users) <= set(everyone)
    monkeypatch.setattr(client_module, "_USERS_IN_A_PAGE", 7)
    assert shop.client.users() == everyone
    assert shop.client.users(everyone[4], 30) == everyone[5:35]
    assert shop.client.users(limit=0) == []


def test_train_fails_with_the_networks_part_and_still_trains_at_home(shop):
    with pytest.raises(TrustveilError, match="peer-1, peer-2 trained at home, but"):
        shop.client.train()


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.rate("u", "film-001", 10**400),
        lambda client: client.rate("u", "film-001", None),
        lambda client: client.rate("u\x1b[2J", "film-001", 3),
        lambda client: client.record("u", "film-001", count=0),
        lambda client: client.record("u", "film-001", time=1_700_000_000_000),
        lambda client: client.record("u", "film-001", time="yesterday"),
        lambda client: client.record("u", "film-001", kind=3),
        lambda client: client.record_many([("u", "film-001")]),
        lambda client: client.import_events(["ab"]),
        lambda client: client.import_ratings([("u", "film-001", float("nan"))]),
    ],
)
def test_a_malformed_write_is_refused(shop, call):
    with pytest.raises(InvalidInput):
        call(shop.client)
    assert "u" not in shop.client.users()
