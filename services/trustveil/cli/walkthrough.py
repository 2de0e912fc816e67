"""The demo's story. Every figure in it comes from the running services."""

import textwrap
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

import click
import pyarrow as pa

from trustveil.cli.output import draw, progress_bar
from trustveil.client.client import Client, EngineName
from trustveil.client.results import Training
from trustveil.cluster.generated import TABLE_POLICY, generate_table
from trustveil.errors import NotReady
from trustveil.transport.requests import traced

_TABLE = "demo-members"
_SHOWN = 3


def walk_through(client: Client) -> None:
    services = client.status()
    _heading("The network", "Each service is a process of its own; every link is mutual TLS.")
    _show(services, "name", "role", "group", "address", "pid", "users")
    user = _show_disguise(client)
    _show_handshake(client, user)
    _show_aggregation(client, user)
    _show_masked_sums(client, user, any(service.get("model_trainings") for service in services))
    _show_release(client)
    for page in filter(None, (service.get("page") for service in services)):
        click.echo(f"Dashboard: {page}")


def _show_disguise(client: Client) -> str:
    for user in client.users():
        if cells := list(client.sharing.disclosed(user)):
            break
    else:
        notes = "; ".join(client.sharing.disclosed().provenance.notes)
        raise NotReady(f"no user has a disguised row to show: {notes or 'import some ratings'}")
    held = client.user(user)
    true = {rating.item: rating.rating for rating in held.ratings}
    real = [cell for cell in cells if cell["item"] in true]
    decoys = [cell for cell in cells if cell["item"] not in true]
    _heading(
        "Disguise",
        f"The true ratings of {user} stay on {held.peer}. Peers that were granted rows see "
        f"{len(cells)} noisy z-scores under a pseudonym, and are not told which {len(decoys)} are "
        "decoys. Each cell is drawn once, so asking again gains nothing.",
    )
    rows = [
        {
            "item": cell["title"] or cell["item"],
            "true rating": f"{true[cell['item']]:g}" if cell["item"] in true else "none: a decoy",
            "what others see": round(cell["value"], 2),
        }
        for cell in real[:_SHOWN] + decoys[:2]
    ]
    _show(rows)
    return user


def _show_handshake(client: Client, user: str) -> None:
    _heading(
        "Trust handshake",
        "Each two peers split the catalogue, swap the halves of their disguised rows that they "
        "will not work on, and add their sub-results. Both get the same trust.",
    )
    with traced() as request:
        training = _train(client, "trust")
    _show([{"peer": peer, **figures} for peer, figures in training.figures.items()])
    _show_traffic(client, request, "Handshake")
    _show_best(client, user, "trust")


def _show_aggregation(client: Client, user: str) -> None:
    _heading(
        "Local and global aggregation",
        "Each group elects a super-peer for this request, which forms a local recommendation from "
        f"the group's nearest neighbours of {user}.",
    )
    _train(client, "neighbours")
    with traced() as request:
        groups = client.recommend(user, _SHOWN, "neighbours").provenance.groups
    _show([vars(group) for group in groups])
    _show_traffic(client, request, "")
    _say("The asking peer weights the local recommendations into the global one.")
    _show_best(client, user, "neighbours")


def _show_masked_sums(client: Client, user: str, trained: bool) -> None:
    _heading(
        "Masked sums: the default engine",
        "No row leaves. Each peer sends clipped, noised and masked sums, and only the network's "
        "total can be read. Recommendations are then made at home.",
    )
    if trained:
        _say("The network has a model already, so no more budget is spent on it.")
    else:
        with traced() as request:
            _train(client, "model")
        _show_traffic(client, request, "Contribute")
    home = client.session.home_of(user)
    budget = next(service["budget"] for service in client.status() if service["name"] == home)
    _say(
        f"Users on {home} have spent epsilon {budget['epsilon_spent']:.3g} at most, of "
        f"{budget['epsilon_lifetime']:.3g} for life (delta {budget['delta']:g})."
    )
    _show_best(client, user, "model")


def _show_release(client: Client) -> None:
    tables, policy = client.tables, tomllib.loads(TABLE_POLICY)
    if _TABLE not in [table.name for table in tables.list()]:
        tables.add(_TABLE, generate_table(), policy)
    _heading(
        "Trust-level release",
        "The data owner holds a generated table. Three recipients each fetch the copy that their "
        "certificate entitles them to. Here is one person in each.",
    )
    rows = [{"copy": "the truth", **tables.preview(_TABLE, 1).truth.to_pylist()[0]}]
    for level in policy["levels"]:
        tables.grant(_TABLE, f"demo-{level}", level)
        rows.append(
            {"copy": level, **tables.read(_TABLE, f"demo-{level}").slice(0, 1).to_pylist()[0]}
        )
    _show([{key: str(row[key]) for key in rows[-1]} for row in rows])
    _show_pooling(client)


def _show_pooling(client: Client) -> None:
    _heading(
        "The pooling attack fails",
        "The recipients pool their copies to reconstruct the numbers; an error of 1 means "
        "they learn nothing. Together they do no better than the auditor alone. Had the noise "
        "been independent, they would have.",
    )
    with progress_bar() as progress:
        audit = client.tables.audit(_TABLE, progress=progress)
    rows = [
        {"copies": row.level, "smallest class": row.smallest_class, "error": row.linear_error}
        for row in audit.rows
    ]
    rows[-1]["error with independent noise"] = audit.rows[-1].independent_linear_error
    _show(rows)


def _train(client: Client, engine: EngineName) -> Training:
    with progress_bar() as progress:
        training = client.train(engine, progress=progress)
    for note in training.provenance.notes:
        _say(note)
    return training


def _show_best(client: Client, user: str, engine: EngineName) -> None:
    rows = [
        {f"for {user}, from `{engine}`": entry.title or entry.item, "score": entry.score}
        | ({"because of": entry.because[0].title or entry.because[0].id} if entry.because else {})
        for entry in client.recommend(user, _SHOWN, engine, reasons=1)
    ]
    _show(rows)


def _show_traffic(client: Client, request: str, method: str) -> None:
    spans = [
        span
        for span in client.operations.spans(request)
        if span.method.endswith(method) and span.caller in client.session.services
    ]
    kilobytes = sum(span.bytes_in + span.bytes_out for span in spans) / 1000
    _say(f"That took {len(spans)} calls between services, carrying {kilobytes:,.0f} kB.")


def _heading(title: str, text: str) -> None:
    click.secho(f"== {title}", bold=True)
    _say(text)


def _say(text: str) -> None:
    click.echo(textwrap.fill(text, 96))


def _show(rows: Sequence[Mapping[str, Any]], *columns: str) -> None:
    keys = columns or dict.fromkeys(key for row in rows for key in row)
    filled = [key for key in keys if any(row.get(key) is not None for row in rows)]
    click.echo()
    draw(pa.table({key.replace("_", " "): [row.get(key) for row in rows] for key in filled}))
    click.echo()
