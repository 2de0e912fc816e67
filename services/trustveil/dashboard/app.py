"""The page, and the JSON behind it. Ids travel in queries and bodies, since they may hold `/`."""

from collections.abc import Callable
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from trustveil.api.problems import problem_of
from trustveil.client.client import Client
from trustveil.common.validation import Validated
from trustveil.dashboard import network, tables, users
from trustveil.dashboard.guard import guard
from trustveil.errors import TrustveilError
from trustveil.recommend.engines import ENGINES
from trustveil.runtime.node import Node

_STATIC = Path(__file__).with_name("static")


class _NewRating(Validated):
    user: str
    item: str
    rating: float
    private: bool = False


class _Question(Validated):
    user: str
    engine: str
    trace: bool = False


def create_app(node: Node, client: Callable[[], Client], token: str) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.mount("/static", StaticFiles(directory=_STATIC))
    guard(app, token)

    @app.get("/")
    def page() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.get("/api/network")
    def members() -> Response:
        return _json(network.overview(node, client()))

    @app.get("/api/engines")
    def engines() -> Response:
        return _json([{"name": spec.name, "summary": spec.summary} for spec in ENGINES.values()])

    @app.get("/api/users")
    def find_users(prefix: str = "") -> Response:
        return _json({"users": users.starting_with(client(), prefix)})

    @app.get("/api/items")
    def find_items(text: str = "") -> Response:
        return _json({"items": users.items_like(node.catalogue, text)})

    @app.get("/api/user")
    def profile(user: str) -> Response:
        return _json(users.profile(client(), node.catalogue, user))

    @app.post("/api/rate")
    def rate(given: _NewRating) -> Response:
        item = users.item_named(node.catalogue, given.item)
        client().rate(given.user, item, given.rating, private=given.private)
        return _json({"item": item})

    @app.post("/api/recommend")
    def recommend(asked: _Question) -> Response:
        return _json(users.recommendations(client(), asked.user, asked.engine, asked.trace))

    @app.post("/api/benefit")
    def benefit() -> Response:
        return _json(client().benefit())

    @app.get("/api/tables")
    def table_names() -> Response:
        return _json({"tables": tables.names(client())})

    @app.get("/api/table")
    def overview(owner: str, table: str) -> Response:
        return _json(tables.overview(client().tables.at(owner), table))

    @app.post("/api/audit")
    def audit(owner: str, table: str) -> Response:
        return _json(client().tables.at(owner).audit(table))

    @app.post("/api/report")
    def report(owner: str, table: str) -> Response:
        return _json(client().tables.at(owner).report(table))

    for kind in (TrustveilError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    return app


def _json(value: object) -> Response:
    """A figure that is not finite becomes null, since JSON has no word for it."""
    return Response(to_json(value, inf_nan_mode="null"), media_type="application/json")


def _explain(request: Request, error: Exception) -> Response:
    return problem_of(error)
