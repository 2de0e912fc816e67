"""The HTTP service, as a site would call it."""

import httpx


def site(cluster, scope, name=None, **options):
    """A client with a new token. It goes straight to loopback, whatever proxy is configured."""
    credential = cluster.client.operations.issue_credential(name or scope, scope=scope)
    headers = {"Authorization": f"Bearer {credential.token}"}
    return httpx.Client(
        base_url=credential.url, headers=headers, trust_env=False, timeout=60, **options
    )


def items(response):
    assert response.status_code == 200, response.text
    return [entry["item"] for entry in response.json()["items"]]


def problem(response, status):
    """The detail of a well-formed problem with this status."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert (body["status"], body["request_id"]) == (status, response.headers["x-request-id"])
    return body["detail"]
