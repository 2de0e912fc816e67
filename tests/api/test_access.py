"""Every HTTP call, as the service itself lists them, with every wrong token."""

import json
import re
import socket
import ssl
from datetime import timedelta

import httpx
import pytest

import trustveil
from tests.support.clusters import csv_rows, eventually
from tests.support.http import problem, site
from trustveil.api.protocol import MAX_HEADER_BYTES
from trustveil.errors import InvalidInput, Refused
from trustveil.network.certificates import Issuer, new_key, signing_request
from trustveil.network.config import read_http_config, write_http_config
from trustveil.network.roster import Role, Scope
from trustveil.network.tokens import issue_token

# The least scope of each call, and a body that it accepts. A new call must be entered here.
CALLS = {
    "GET /v1/users/{user}/recommendations": ("recommend", None),
    "POST /v1/recommendations": ("recommend", {"basket": []}),
    "GET /v1/items/{item}/similar": ("recommend", None),
    "POST /v1/events": ("write", [{"user": "probe", "item": "probe"}]),
    "PUT /v1/users/{user}/sharing": ("write", {"share": "none"}),
    "DELETE /v1/users/{user}": ("write", None),
    "GET /v1/users/{user}": ("admin", None),
    "GET /v1/users": ("admin", None),
}
OPEN = {"GET /v1/health", "GET /v1/openapi.json"}


def statuses(client, **options):
    found = {}
    for call, (_, body) in CALLS.items():
        method, path = re.sub(r"\{\w+\}", "probe", call).split()
        found[call] = client.request(method, path, json=body, **options).status_code
    return found


def test_every_call_is_listed_here_and_only_two_are_open(admin):
    with httpx.Client(base_url=admin.base_url, trust_env=False) as anonymous:
        paths = anonymous.get("/v1/openapi.json").json()["paths"]
        assert anonymous.get("/v1/health").status_code == 200
        assert set(statuses(anonymous).values()) == {401}
        assert anonymous.get("/v1/users").headers["www-authenticate"] == "Bearer"
    stated = {f"{m.upper()} {p}": call["x-scope"] for p in paths for m, call in paths[p].items()}
    assert stated == {call: s for call, (s, _) in CALLS.items()} | dict.fromkeys(OPEN, "none")


@pytest.mark.rule("R15")
def test_headers_that_never_end_are_refused(admin):
    with socket.create_connection((admin.base_url.host, admin.base_url.port), 30) as connection:
        start = b"GET /v1/health HTTP/1.1\r\nx-long: "
        connection.sendall(start.ljust(MAX_HEADER_BYTES + 1, b"x"))
        assert connection.recv(100).startswith(b"HTTP/1.1 431 ")
    assert admin.get("/v1/health", headers={"x-long": "x" * 100_000}).status_code == 200


@pytest.mark.parametrize("scope", Scope)
def test_a_scope_reaches_its_own_calls_and_no_others(shop, scope):
    with site(shop, scope) as client:
        found = statuses(client)
    for call, (needed, _) in CALLS.items():
        assert found[call] in ((200, 204, 404) if scope.includes(needed) else (403,)), call


def test_forged_expired_and_revoked_tokens_are_refused(shop, admin):
    operations = shop.client.operations
    weak = operations.issue_credential("weak", scope="recommend")
    strong = operations.issue_credential("leaked", scope="admin")
    operations.revoke_credential("leaked")
    for token in (
        strong.token,
        operations.issue_credential("old", timedelta(minutes=-1), scope="admin").token,
        issue_token(weak.holder, Issuer.create("Trustveil member CA")),
        f"{strong.token.rpartition('.')[0]}.{weak.token.rpartition('.')[2]}",
        weak.token[:-1],
        "nonsense",
    ):
        assert set(statuses(admin, headers={"Authorization": f"Bearer {token}"}).values()) == {401}
        empty = admin.post("/v1/events", json=[], headers={"Authorization": f"Bearer {token}"})
        problem(empty, 401)


def test_a_credential_is_listed_without_its_token_and_has_one_scope_in_both_interfaces(
    shop, tmp_path
):
    shop.cli("credential", "till", "--out", tmp_path / "till.json")
    token = json.loads((tmp_path / "till.json").read_text())["token"]
    listed = csv_rows(shop.cli("credential", "till", "--list").stdout)
    assert [(row["name"], row["scope"]) for row in listed] == [("till", "write")]
    signature = token.rpartition(".")[2].encode()
    assert not any(signature in f.read_bytes() for f in shop.root.rglob("*") if f.is_file())
    with trustveil.connect(tmp_path / "till.json") as till:
        till.record("by-grpc", "probe")
        with pytest.raises(Refused, match="scope admin"):
            till.users()


@pytest.mark.rule("R14")
def test_the_log_holds_no_user_id(shop, admin):
    refusal = admin.get("/v1/users/private-name")
    problem(refusal, 404)
    log = shop.root / "logs/http.log"
    eventually(lambda: refusal.headers["x-request-id"] in log.read_text())
    assert "private-name" not in log.read_text()


def test_other_machines_are_served_only_with_tls(tmp_path):
    write_http_config(tmp_path / "config.toml", listen="0.0.0.0:8000")
    with pytest.raises(InvalidInput, match="needs TLS"):
        read_http_config(tmp_path / "config.toml")


def test_tls_with_a_renewed_certificate_a_rate_limit_and_a_revocation_while_down(start_cluster):
    def certify():
        ca, key = Issuer.create("site"), new_key()
        certificate = ca.issue(signing_request(key), "site", Role.PEER, "127.0.0.1:1")
        (folder / "site.pem").write_text(certificate)
        (folder / "site.key").write_text(key)
        return ssl.create_default_context(cadata=ca.certificate)

    def is_trusted(context):
        try:
            url = client.base_url.join("/v1/health")
            return httpx.get(url, verify=context, trust_env=False).is_success
        except httpx.ConnectError:
            return False

    cluster = start_cluster(peers=1, candidates=0)
    folder = cluster.root / "http"
    tls = {"certificate": "site.pem", "key": "site.key"}
    write_http_config(folder / "config.toml", calls_per_second=0.001, **tls)
    with site(cluster, "admin", verify=certify()) as client:
        cluster.down()
        assert "only once told" in cluster.cli("credential", "admin", "--revoke", ok=False).stderr
        cluster.up("peer-1", "http")
        assert client.base_url.scheme == "https"
        assert "revoked" in problem(client.get("/v1/users"), 401)
        limited = client.get("/v1/users")
        assert "calls a second" in problem(limited, 429)
        assert limited.headers["retry-after"]
        renewed = certify()
        eventually(lambda: is_trusted(renewed))
