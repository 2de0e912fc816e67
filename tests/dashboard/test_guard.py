import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

from tests.support.pages import address_of
from trustveil.dashboard.app import create_app

RATING = {"user": "guarded", "item": "film-002", "rating": 3}


@pytest.fixture(scope="module")
def ask(site):
    page = urlsplit(address_of(site))

    def send(path, body=None, **headers):
        token = page.query.removeprefix("token=")
        usual = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        headers = usual | {name.replace("_", "-"): value for name, value in headers.items()}
        with closing(HTTPConnection(page.hostname, page.port)) as connection:
            method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, path.replace("TOKEN", token), content, headers)
            response = connection.getresponse()
            return response.status, response.read().decode(), response.headers

    return send


def test_it_listens_on_loopback_at_the_address_that_the_command_prints(site):
    assert site.cli("dashboard").stdout.strip() == address_of(site)
    sockets = psutil.Process(site.pid("dashboard")).net_connections()
    hosts = {each.laddr.ip for each in sockets if each.status == "LISTEN"}
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}


@pytest.mark.parametrize("offered", ["", "Bearer wrong", "Bearer é"])
def test_every_route_but_the_static_files_needs_the_token(ask, offered):
    routes = [route for route in create_app(None, None, "").routes if route.path != "/static"]
    assert len(routes) > 5
    for route in routes:
        body = RATING if "POST" in route.methods else None
        assert ask(route.path, body, Authorization=offered)[0] == 401, route


def test_only_the_page_takes_the_token_from_the_address(ask):
    status, _, headers = ask("/?token=TOKEN", Authorization="")
    assert status == 200
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert headers["Cache-Control"] == "no-store"
    assert ask("/api/users?token=TOKEN", Authorization="")[0] == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
        {"Host": "elsewhere.example"},
        {"Host": "localhost.elsewhere.example"},
    ],
    ids=str,
)
def test_another_site_is_refused_even_with_the_token(site, ask, headers):
    assert ask("/api/user?user=user-1", **headers)[0] == 403
    assert ask("/api/rate", RATING, **headers)[0] == 403
    assert "guarded" not in site.client.users()


@pytest.mark.parametrize(
    ("path", "body", "expected", "cause"),
    [
        ("/api/user?user=nobody", None, 404, "no user 'nobody'"),
        ("/api/rate", RATING | {"rating": 99}, 422, "outside the network's scale"),
        ("/api/rate", RATING | {"rating": None}, 422, "rating"),
        ("/api/rate", RATING | {"item": "unheard of"}, 404, "no item"),
        ("/api/rate", [], 422, "dictionary"),
        ("/api/recommend", {"user": "user-1", "engine": "magic"}, 422, "neighbours"),
        ("/api/table?owner=owner&table=none", None, 404, "no table"),
    ],
)
def test_bad_input_is_named(ask, path, body, expected, cause):
    status, text, _ = ask(path, body)
    assert status == expected
    assert cause in json.loads(text)["detail"]
