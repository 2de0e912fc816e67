"""The demo's chapters, in order."""

import click

from trustveil.cli.demo import lists, rows, tables
from trustveil.cli.demo.printing import (
    heading,
    narrate,
    show_table,
)
from trustveil.client.client import Client


def walk_through(
    client: Client, is_generated: bool, may_train: bool, url: str | None = None
) -> None:
    """Real users' ids and histories are never shown, since a demo's output ends up in logs."""
    services = client.status()
    heading("The network", "Each service is a process of its own; every link is mutual TLS.")
    show_table(services, "name", "role", "group", "address", "pid", "users")
    is_trained = any(service.get("model_trainings") for service in services)
    if may_train or is_trained:
        lists.show_masked_sums(client, is_trained)
    else:
        narrate("The demo spends none of your users' budget; `trustveil train` trains the network.")
    if any(service.get("users") for service in services):
        lists.show_benefit(client)
        if is_generated:
            lists.show_new_event(client, client.users(limit=1)[0])
        lists.show_http(client, url)
    if is_generated and client.sharing.disclosed(client.users(limit=1)[0]):
        rows.show_row_engines(client)
    tables.show_release(client)
    for page in filter(None, (service.get("page") for service in services)):
        click.echo(f"Dashboard: {page}")
