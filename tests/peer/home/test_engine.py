"""The default engine on a real peer that has no partners."""

import json
from contextlib import closing

import pytest

from tests.support.clusters import Cluster, csv_rows, eventually
from tests.support.tastes import CIRCLE, ITEMS, circles
from trustveil.arrays.interactions import Interactions
from trustveil.client import home
from trustveil.common.interaction import Interaction
from trustveil.errors import TrustveilError
from trustveil.formats.catalogue import Items

IDS = [f"{item:03}" for item in range(ITEMS)]


def events(histories, prefix="u", **fields):
    return [
        Interaction(f"{prefix}{user}", item if isinstance(item, str) else IDS[item], **fields)
        for user, history in enumerate(histories)
        for item in history
    ]


def circles_in(entries):
    return {int(entry.item) // CIRCLE for entry in entries}


def follows(client, item, other):
    return client.similar(IDS[item], 1)[0].item == IDS[other]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Its tests use items that no other does."""
    titles = [f"circle{item // CIRCLE}" if item < 320 else "" for item in range(ITEMS)]
    history, root = Interactions.from_records(events(circles(160))), tmp_path_factory.mktemp("home")
    plan = {"peers": 1, "groups": 1, "candidates": 1, "owner": False, "dashboard": False}
    with closing(Cluster.create(root / "shop", history, Items(IDS, titles, None), **plan)) as shop:
        yield shop.up()


def test_lists_are_good_before_any_training_and_the_same_after_a_restart(shop):
    shop.client.train(network=False)
    before = shop.client.recommend("u2")
    assert circles_in(before) == {2} and "own users" in before.provenance.notes[0]
    shop.down()
    assert shop.up().client.recommend("u2") == before


def test_a_users_own_event_changes_their_list_at_once(shop):
    shop.client.record("newcomer", IDS[200])
    assert circles_in(shop.client.recommend("newcomer", 5)) == {5}


@pytest.mark.rule("R19")
def test_others_events_wait_for_a_batch_which_enters_by_itself(shop):
    client = shop.client
    client.train(network=False)
    client.record_many(events([[320, 321]] * 4, "first"))
    assert not follows(client, 320, 321)
    client.record_many(events([[1, 2]] * 6, "more"))
    eventually(lambda: follows(client, 320, 321), 60)


def test_a_training_that_the_network_refuses_fails_but_fits_the_home_model(shop):
    shop.client.record_many(events([[322, 323]] * 4, "trained"))
    with pytest.raises(TrustveilError, match="too small"):
        shop.client.train()
    assert follows(shop.client, 322, 323)


@pytest.mark.rule("R4", "R19")
@pytest.mark.parametrize("way", ["forget", "opt out", "remove", "private"])
def test_what_is_withdrawn_has_left_the_model_when_the_call_returns(shop, way):
    client, first = shop.client, 330 + 2 * ["forget", "opt out", "remove", "private"].index(way)
    client.record_many(events([[first, first + 1]] * 4, way))
    client.train(network=False)
    assert follows(client, first, first + 1)
    for user in (f"{way}{number}" for number in range(3)):
        {
            "forget": lambda u: client.forget(u),
            "opt out": lambda u: client.sharing.choose(u, "none"),
            "remove": lambda u: client.unrate(u, IDS[first + 1]),
            "private": lambda u: client.record(u, IDS[first + 1], private=True),
        }[way](user)
    assert not follows(client, first, first + 1)
    client.train(network=False)
    assert not follows(client, first, first + 1)


@pytest.mark.rule("R19")
def test_private_entries_and_users_who_opted_out_shape_their_own_lists(shop):
    client = shop.client
    client.sharing.choose("shy", "none")
    client.record("shy", IDS[120])
    client.record("discreet", IDS[240], private=True)
    assert circles_in(client.recommend("shy", 5)) == {3}
    assert circles_in(client.recommend("discreet", 5)) == {6}


@pytest.mark.rule("R19")
def test_an_operator_turns_learning_off_for_good_and_on_again(shop):
    client = shop.client
    client.record_many(events([[350, 351]] * 4, "switch"))
    assert csv_rows(shop.cli("home", "off").stdout) == [{"peer": "peer-1", "learning": "off"}]
    shop.down()
    shop.up()
    assert "is off" in client.train(network=False).provenance.notes[0]
    assert not follows(client, 350, 351) and not home.benefit(client.session)[0].rows
    assert home.learn_at_home(client.session, True) == {"peer-1": True}
    assert follows(client, 350, 351)


def test_benefit_gives_each_source_with_intervals(shop):
    result = shop.cli("benefit", "--json")
    (found,) = json.loads(result.stdout)
    rows = {row["name"]: row for row in found["rows"]}
    assert found["users"] >= 160 and list(rows) == ["popularity", "alone", "text", "all"]
    assert rows["popularity"]["high"] < rows["alone"]["low"] < rows["alone"]["ndcg"]
    assert "too small" in result.stderr
    assert [row["source"] for row in csv_rows(shop.cli("benefit").stdout)] == list(rows)


def test_own_items_are_learned_and_keep_their_meaning_while_the_catalogue_grows(shop):
    client = shop.client
    client.stock(Items([*IDS, "mug", "pot"], [""] * (ITEMS + 2), None))
    assert len(client.similar(IDS[0], 1000)) == ITEMS + 1
    client.record_many(events([["mug", "pot"]] * 4, "tea"))
    client.train(network=False)
    client.admin.add_items(["new-1", "new-2"], ["circle7", "circle7"])
    assert client.similar("mug", 1)[0].item == "pot"
    eventually(lambda: circles_in(client.similar("new-1", 3)) == {7})
    assert client.similar("mug", 1)[0].item == "pot"
