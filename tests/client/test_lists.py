"""Filters, pages, strangers, baskets and stock, which are the same for every engine."""

import json

import pytest

from tests.support.clusters import csv_rows
from tests.support.files import saved
from trustveil.errors import InvalidInput, LimitExceeded, NotFound


def ids(entries):
    return [entry.item for entry in entries]


def having(shop, attribute, value):
    cells = zip(shop.items.ids, shop.items.attributes[attribute], strict=True)
    return {item for item, values in cells if value in values}


def seen_by(shop, user):
    return {event.item for event in shop.client.user(user).latest_events}


@pytest.fixture
def stock(shop):
    yield shop.client.stock
    shop.client.stock(None)


def test_a_filter_gives_every_item_that_passes_it(shop):
    client, new = shop.client, set(shop.items.ids) - seen_by(shop, "user-1")
    comedies, dramas = (having(shop, "genres", genre) & new for genre in ("Comedy", "Drama"))
    assert set(ids(client.recommend("user-1", 80, where={"genres": "comedy"}))) == comedies
    assert len(client.recommend("user-1", 3, where={"genres": "Comedy"})) == 3
    either = client.recommend("user-1", 80, where={"genres": "Comedy|Drama"})
    assert set(ids(either)) == comedies | dramas
    both = client.recommend("user-1", 80, where=[("genres", "Comedy"), ("genres", "Drama")])
    assert set(ids(both)) == comedies & dramas
    assert not client.recommend("user-1", where={"genres": "Opera"})
    with pytest.raises(InvalidInput, match=r"'colour'.*'genres'"):
        client.recommend("user-1", where={"colour": "red"})
    everyone = client.recommend_all(2, where={"decade": "1990s"})
    assert {row["item"] for row in everyone} <= having(shop, "decade", "1990s")


def test_pages_and_exclusions_are_parts_of_one_list(shop):
    client = shop.client
    whole = ids(client.recommend("user-2", 12))
    pages = [ids(client.recommend("user-2", 4, offset=offset)) for offset in (0, 4, 8)]
    assert [item for page in pages for item in page] == whole
    assert ids(client.recommend("user-2", exclude=[*whole[:2], "no such item"])) == whole[2:]
    assert ids(client.recommend("user-2", 11, exclude=whole[0])) == whole[1:]
    later = [row for row in client.recommend_all(2, offset=4) if row["user"] == "user-2"]
    assert [(row["rank"], row["item"]) for row in later] == [(5, whole[4]), (6, whole[5])]


def test_a_stranger_gets_popular_items_and_is_not_stored(shop):
    best = shop.client.recommend("a stranger")
    assert best.unknown_user
    assert "not known" in best.provenance.notes[-1]
    home = shop.client.session.home_of("a stranger")
    assert ids(best) == ids(shop.client.recommend_for([], peer=home))
    popular = {shop.items.ids[at] for at in shop.items.popularity.argsort()[-20:]}
    assert len(popular.intersection(ids(best))) >= 7
    assert "a stranger" not in shop.client.users()


def test_many_lists_at_once_are_those_of_single_calls(shop):
    client = shop.client
    (away,) = set(client.session.router.peers) - {client.session.home_of("away")}
    client.record("away", "film-001", peer=away)
    users = ["user-3", "nobody", "away", "user-4", "user-3"]
    many = client.recommend_many(users, 5)
    assert [each.unknown_user for each in many] == [False, True, False, False, False]
    assert list(map(ids, many)) == [ids(client.recommend(user, 5)) for user in users]


def test_a_basket_is_answered_like_a_user_with_those_items(shop):
    client, basket, users = shop.client, ["film-001", "film-002"], shop.client.users()
    best = client.recommend_for([*basket, "no such item"], 78, "peer-1", reasons=2)
    assert set(ids(best)) == set(shop.items.ids) - set(basket)
    assert {item.id for entry in best for item in entry.because} <= set(basket)
    assert "no such item" in best.provenance.notes[-1]
    assert client.users() == users
    assert ids(client.similar("film-001")) == ids(client.recommend_for(["film-001"]))
    with pytest.raises(NotFound, match="no such item"):
        client.similar("no such item")


def test_only_stocked_items_are_recommended_and_by_the_members_own_ids(shop, stock, tmp_path):
    client = shop.client
    assert not client.record("early bird", "SKU-10")
    rows = "item,alias\nfilm-010,SKU-10\nfilm-011,SKU-11\nfilm-011,OLD-11\nfilm-012,\n"
    done = stock(saved(tmp_path, rows))
    assert (done.offered, done.own, done.aliases) == (3, 0, 3)
    assert set(ids(client.recommend("early bird"))) == {"SKU-11", "film-012"}
    assert set(ids(client.similar("OLD-11"))) == {"SKU-10", "film-012"}
    stock(["SKU-10"])
    assert {row["item"] for row in client.recommend_all()} == {"SKU-10"}
    with pytest.raises(InvalidInput, match="no items"):
        stock([])


def test_the_commands_give_lists(shop):
    first = csv_rows(shop.cli("recommend", "--basket", "film-001", "film-002", "--explain").stdout)
    assert list(first[0]) == ["rank", "item", "score", "title", "because"]
    asked = ["--where", "genres=Drama", "--exclude", first[0]["item"], "--offset", 1, "--json"]
    listed = json.loads(shop.cli("similar", "film-001", "-n", 3, *asked).stdout)
    assert [entry["rank"] for entry in listed] == [2, 3, 4]
    assert {entry["item"] for entry in listed} <= having(shop, "genres", "Drama")
    assert "--attribute" in shop.cli("recommend", "user-1", "--where", "a=b", ok=False).stderr


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda client: client.recommend("u", n=2.5), InvalidInput),
        (lambda client: client.recommend("u", n=0), InvalidInput),
        (lambda client: client.recommend("u", offset=-1), InvalidInput),
        (lambda client: client.recommend("u", offset=995), LimitExceeded),
        (lambda client: client.recommend("u", where="genres=Comedy"), InvalidInput),
        (lambda client: client.recommend("u", where={"year": 1999}), InvalidInput),
        (lambda client: client.recommend("u", engine="best"), InvalidInput),
        (lambda client: client.recommend_for([7]), InvalidInput),
        (lambda client: client.recommend_for(["film-001"], peer="peer-9"), NotFound),
        (lambda client: client.users(limit=-1), InvalidInput),
    ],
)
def test_a_malformed_request_is_refused(shop, call, error):
    with pytest.raises(error):
        call(shop.client)


def test_an_own_item_is_recommended_and_stays_out_of_the_catalogue(shop, stock, tmp_path):
    client, title = shop.client, shop.items.titles[0]
    genres = "|".join(shop.items.attributes["genres"][0])
    rows = f"item,title,genres\nown,{title} Again,{genres}|Local\nfilm-002,,\n"
    assert stock(saved(tmp_path, rows), attributes=["genres"]).own == 1
    assert client.record("local", "own")
    assert set(ids(client.similar("film-001"))) == {"own", "film-002"}
    assert ids(client.recommend("local")) == ["film-002"]
    (entry,) = client.recommend("nobody", where={"genres": "Local"})
    assert (entry.item, entry.title) == ("own", f"{title} Again")
    assert f"{title} Again" not in shop.cli("catalogue", "list").stdout
    stock(["film-002"])
    assert ids(client.similar("own")) == ["film-002"]
