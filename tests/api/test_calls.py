"""Each HTTP call does what the same verb of the Python client does."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.support.http import items, problem
from trustveil.api.guard import MAX_BODY_BYTES
from trustveil.network.membership import Membership

JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def catalogue(shop):
    return Membership(shop.root).directory().catalogue


def ids(recommendations):
    return [entry.item for entry in recommendations]


def test_requests_that_share_a_call_each_get_their_own_list(shop, admin):
    asked = [(user, 3 + at % 2) for at, user in enumerate(shop.ratings.users[:40])] * 2

    def fetch(pair):
        return items(admin.get(f"/v1/users/{pair[0]}/recommendations", params={"n": pair[1]}))

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(fetch, asked))
    assert answers == [ids(shop.client.recommend(user, n)) for user, n in asked]
    assert len(set(map(tuple, answers))) > 10


def test_filters_exclusions_and_pages(shop, admin, catalogue):
    path = f"/v1/users/{shop.ratings.users[0]}/recommendations"
    best = items(admin.get(path))
    assert len(best) == 10
    assert items(admin.get(path, params={"n": 4, "offset": 3})) == best[3:7]
    assert items(admin.get(path, params={"n": 3, "exclude": best[:2]})) == best[2:5]
    genres = dict(zip(catalogue.items, catalogue.attributes["genres"], strict=True))
    genre = genres[best[-1]][0]
    filtered = items(admin.get(path, params={"where": f"genres:{genre}"}))
    assert filtered
    assert all(genre in genres[item] for item in filtered)


def test_strangers_baskets_and_similar_items(shop, admin, catalogue):
    stranger = admin.get("/v1/users/nobody/recommendations")
    assert stranger.json()["unknown_user"]
    assert len(items(stranger)) == 10
    basket = list(catalogue.items[:2])
    answer = admin.post("/v1/recommendations", json={"basket": basket, "n": 5})
    assert items(answer) == ids(shop.client.recommend_for(basket, 5))
    assert set(answer.json()["items"][0]) == {"item", "title", "score"}
    assert items(admin.get(f"/v1/items/{basket[0]}/similar")) == ids(shop.client.similar(basket[0]))
    assert "no item" in problem(admin.get("/v1/items/nothing/similar"), 404)


@pytest.mark.rule("R4")
@pytest.mark.parametrize(
    "user", ["a/b", "x/recommendations", "50% off?#&", "%2F", "Zoë 🎬+", "a/../b", "<b>'\";"]
)
def test_a_user_with_an_odd_id_is_recorded_served_exported_and_erased(admin, catalogue, user):
    liked, rated = catalogue.items[:2]
    events = [{"user": user, "item": liked}, {"user": user, "item": rated, "rating": 4}]
    stored = admin.post("/v1/events", json=events).json()
    assert (stored["events"], stored["ratings"]) == (1, 1)
    path = f"/v1/users/{quote(user, safe='')}"
    answer = admin.get(f"{path}/recommendations", params={"n": 60})
    assert "unknown_user" not in answer.json()
    assert not {liked, rated} & set(items(answer))
    assert admin.put(f"{path}/sharing", json={"share": "none"}).status_code == 200
    held = admin.get(path).json()
    assert (held["user"], held["share"], held["ratings"][0]["rating"]) == (user, "none", 4)
    assert [admin.delete(path).status_code for _ in range(2)] == [204, 204]
    problem(admin.get(path), 404)


def test_a_number_names_the_same_user_as_its_digits(admin, catalogue):
    admin.post("/v1/events", json=[{"user": 707, "item": catalogue.items[0]}])
    assert len(admin.get("/v1/users/707").json()["events"]) == 1


def test_a_retried_write_counts_once(admin, catalogue):
    def send(item):
        events = [{"user": f"retrier-{n}", "item": item, "kind": "purchase"} for n in range(6)]
        return admin.post("/v1/events", json=events, headers={"Idempotency-Key": "order-1"})

    assert send(catalogue.items[0]).json() == send(catalogue.items[0]).json()
    problem(send(catalogue.items[1]), 409)
    for n in range(6):
        assert [e["count"] for e in admin.get(f"/v1/users/retrier-{n}").json()["events"]] == [1]


def test_pages_of_users_add_up_to_all(shop, admin):
    users, after = [], ""
    while after is not None:
        page = admin.get("/v1/users", params={"after": after, "limit": 40}).json()
        users, after = users + page["users"], page["next"]
    assert users == shop.client.users()


@pytest.mark.rule("R14", "R15")
@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"[{", 400, "not JSON"),
        (b'[{"user": "\xff"}]', 400, "body"),
        (b"[" * 100_000, 400, "body"),
        (b'{"user": "u", "item": "i"}', 422, "list"),
        (b'[{"user": "u", "item": "i"}, {"user": "u"}]', 422, "body.1.item"),
        (b'[{"user": "u", "item": "i", "ratting": 4}]', 422, "ratting"),
        (b'[{"user": "u", "item": "i", "rating": NaN}]', 422, "finite"),
        (b'[{"user": "u", "item": "i", "rating": true}]', 422, "rating"),
        (b'[{"user": "u", "item": "i"}, {"user": "v", "item": "i", "rating": 99}]', 422, "scale"),
        (b'[{"user": "u", "item": "i", "time": "soon"}]', 422, "ISO 8601"),
        (b'[{"user": "u", "item": "\\ud800"}]', 422, "item"),
        (b'[{"user": "u", "item": "a\\u0000"}]', 422, "control"),
        (b"[" + b",".join([b'{"user": "u", "item": "i"}'] * 10_001) + b"]", 422, "10000"),
        (b" " * (MAX_BODY_BYTES + 1), 413, "4 MiB"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_bad_batch_is_refused_whole_and_says_why(admin, body, status, cause):
    assert cause in problem(admin.post("/v1/events", content=body, headers=JSON), status)
    problem(admin.get("/v1/users/u"), 404)


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/v1/users/u/recommendations?n=0", 422, "query.n"),
        ("/v1/users/u/recommendations?n=2.5", 422, "query.n"),
        ("/v1/users/u/recommendations?n=600&offset=600", 422, "1,000"),
        ("/v1/users/u/recommendations?wher=genres:Comedy", 422, "wher"),
        ("/v1/users/u/recommendations?where=Comedy", 422, "where"),
        ("/v1/users/u/recommendations?where=colour:red", 422, "colour"),
        ("/v1/users/u/recommendations?engine=magic", 422, "magic"),
        ("/v1/users/%FF/recommendations", 422, "UTF-8"),
        ("/v1/events", 405, "POST"),
        ("/docs", 404, "openapi.json"),
    ],
)
def test_a_bad_request_says_why(admin, path, status, cause):
    assert cause in problem(admin.get(path), status)


def test_a_form_is_not_taken_for_json(admin):
    assert "Content-Type" in problem(admin.post("/v1/events", data={"user": "u"}), 415)
