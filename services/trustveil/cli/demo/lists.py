"""The demo's chapters on the default engine."""

import json
import urllib.request
from datetime import timedelta
from urllib.parse import quote

import click

from trustveil.cli.demo.printing import (
    SHOWN,
    heading,
    narrate,
    show_best,
    show_table,
    show_traffic,
    train,
)
from trustveil.client.client import Client
from trustveil.errors import NotReady
from trustveil.transport.requests import traced

_CREDENTIAL = "demo"


def show_masked_sums(client: Client, is_trained: bool) -> None:
    heading(
        "Masked sums",
        "No history leaves its peer. Each peer sends clipped, noised and masked sums, and only "
        "the network's total can be read.",
    )
    if is_trained:
        narrate("The network has a model already, so no more budget is spent on it.")
        return
    try:
        with traced() as request:
            train(client, "model")
    except NotReady as refusal:
        narrate(f"The network's part was left out: {refusal}.")
        return
    show_traffic(client, request, "Contribute")
    budget = next(service["budget"] for service in client.status() if "budget" in service)
    narrate(
        f"A user has spent epsilon {budget['epsilon_spent']:.3g} at most, of "
        f"{budget['epsilon_lifetime']:.3g} for life (delta {budget['delta']:g})."
    )


def show_benefit(client: Client) -> None:
    heading(
        "Learning at home",
        "Each peer ranks from its own users, the items' text and the network's sums, and weighs "
        "them on histories that it holds out. This is what each source is worth to one peer.",
    )
    [benefit] = client.benefit(client.session.router.peers[0])
    if not benefit.rows:
        narrate("; ".join(benefit.notes))
    else:
        show_table([{"ranking from": row.description, "nDCG@10": row.ndcg} for row in benefit.rows])


def show_new_event(client: Client, user: str) -> None:
    show_best(client, user, "model")
    best = client.recommend(user, 1)[0]
    narrate(f"Now {user} buys {best.title}, and the list changes at once.")
    client.record(user, best.item, kind="purchase")
    show_best(client, user, "model")


def show_http(client: Client, url: str | None) -> None:
    heading("A shop asks over HTTP", "Its token allows it to ask for lists, and nothing else.")
    popular = client.recommend_for([], 1)[0]
    issued = client.operations.issue_credential(
        _CREDENTIAL, timedelta(minutes=10), scope="recommend", url=url
    )
    path = f"/v1/items/{quote(popular.item, safe='')}/similar?n={SHOWN}"
    request = urllib.request.Request(
        f"{issued.url}{path}", headers={"Authorization": f"Bearer {issued.token}"}
    )
    # Directly, so that no proxy that the environment names sees the token.
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        entries = json.load(answer)["items"]
    click.echo(f"GET {path}")
    label = f"goes with {popular.title or popular.item}"
    show_table([{label: entry["title"] or entry["item"]} for entry in entries])
