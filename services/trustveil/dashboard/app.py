"""The page, and the JSON behind it. Ids travel in queries and bodies, since they may hold `/`."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, TypeAlias

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from trustveil.client.client import Client, EngineName
from trustveil.common.validation import Validated
from trustveil.dashboard import network, tables, users
from trustveil.dashboard.guard import guard
from trustveil.errors import NotReady, TrustveilError, Unavailable
from trustveil.runtime.node import Node

Json: TypeAlias = dict[str, Any]
_STATUSES: dict[type[TrustveilError], int] = {NotReady: 409, Unavailable: 503}


class _Rating(Validated):
    user: str
    item: str
    rating: float
    private: bool = False


class _Question(Validated):
    user: str
    engine: EngineName
    trace: bool = False


def create_app(node: Node, client: Callable[[], Client], token: str) -> Flask:
    app = Flask(__name__)
    guard(app, token)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/network")
    def members() -> Json:
        return network.overview(node, client())

    @app.get("/api/users")
    def find_users() -> Json:
        return {"users": users.starting_with(client(), request.args.get("prefix", ""))}

    @app.get("/api/items")
    def find_items() -> Json:
        return {"items": users.items_like(node.catalogue, request.args.get("text", ""))}

    @app.get("/api/user")
    def user() -> Json:
        return users.profile(client(), node.catalogue, request.args["user"])

    @app.post("/api/rate")
    def rate() -> Json:
        given = _Rating.parse(request.get_json(), "the rating")
        item = users.item_named(node.catalogue, given.item)
        client().rate(given.user, item, given.rating, private=given.private)
        return {"item": item}

    @app.post("/api/recommend")
    def recommend() -> Json:
        asked = _Question.parse(request.get_json(), "the question")
        return users.recommendations(client(), asked.user, asked.engine, asked.trace)

    @app.get("/api/tables")
    def table_names() -> Json:
        return {"tables": tables.names(client())}

    @app.get("/api/table")
    def table() -> Json:
        return tables.overview(client().tables.at(request.args["owner"]), request.args["table"])

    @app.post("/api/audit")
    def audit() -> Json:
        return asdict(client().tables.at(request.args["owner"]).audit(request.args["table"]))

    @app.errorhandler(TrustveilError)
    def explain(error: TrustveilError) -> tuple[Json, int]:
        return {"error": str(error)}, _STATUSES.get(type(error), 400)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[Json, int]:
        return {"error": error.description}, error.code or 500

    return app
