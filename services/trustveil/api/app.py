"""The routes. Each only translates between JSON and a call of the client."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Body, FastAPI, Header, Path, Query, Request, Response
from pydantic_core import to_json
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException

from trustveil.api import schemas
from trustveil.api.guard import Guard, GuardedRoute, needs
from trustveil.api.peers import Peers
from trustveil.api.problems import MEDIA_TYPE, problem_of
from trustveil.api.queries import described, options_in
from trustveil.api.schemas import path_id
from trustveil.client import lists
from trustveil.client.client import Client
from trustveil.client.results import Recommendations
from trustveil.common.interaction import MAX_KEY_LENGTH, MAX_RECORDS
from trustveil.common.list_options import ListOptions
from trustveil.errors import Unavailable
from trustveil.network.roster import Scope

_ID = "The id, percent-encoded."
InPath = Annotated[str, Path(description=_ID, min_length=1)]
_PROBLEM = {
    "description": "A problem, whose `detail` says what went wrong.",
    "content": {MEDIA_TYPE: {"schema": schemas.Problem.model_json_schema()}},
}


class _WholeUser(PathConvertor):
    """An id may hold plain slashes, unless it would then read as one of the user's routes."""

    regex = r"(?!.*/(?:recommendations|sharing)$).+"


register_url_convertor("user", _WholeUser())


def create_app(peers: Peers, guard: Guard) -> FastAPI:
    app = FastAPI(
        title="Trustveil",
        version=version("trustveil"),
        description="Recommendations for one member's site. `x-scope` is the scope a call needs.",
        openapi_url=None,
        redirect_slashes=False,
        responses={"4XX": _PROBLEM, "5XX": _PROBLEM},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _unrouted},
    )
    app.router.route_class, app.state.guard = GuardedRoute, guard
    _add_lists(app, peers)
    _add_users(app, peers)

    @app.get("/v1/health", openapi_extra=needs(None))
    async def health() -> schemas.Health:
        """Whether the HTTP service itself is up. It asks no peer."""
        return schemas.Health()

    @app.get("/v1/openapi.json", openapi_extra=needs(None))
    async def openapi() -> dict[str, Any]:
        """This description."""
        described = app.openapi()
        described["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return described

    return app


def _add_lists(app: FastAPI, peers: Peers) -> None:
    def gives_list(*parameters: dict[str, Any]) -> dict[str, Any]:
        extra = needs(Scope.RECOMMEND) | ({"parameters": list(parameters)} if parameters else {})
        return {"response_model": schemas.ItemList, "openapi_extra": extra}

    def about(name: str, query: type[schemas.ListQuery]) -> dict[str, Any]:
        schema = {"type": "string", "minLength": 1}
        in_path = {"name": name, "in": "path", "required": True, "description": _ID}
        return gives_list(in_path | {"schema": schema}, *described(query))

    @app.get("/v1/users/{user:path}/recommendations", **about("user", schemas.UserListQuery))
    async def recommend(request: Request) -> Response:
        """The best items that are new to a user. An unknown user gets popular items."""
        options = options_in(request["query_string"], schemas.UserListQuery)
        return _listed(await peers.recommend(path_id(request.path_params["user"]), options))

    @app.post("/v1/recommendations", **gives_list())
    async def recommend_for_basket(asked: schemas.BasketRequest) -> Response:
        """For a visitor with no account. Nothing is stored, and unknown items are passed over."""
        return await for_basket(asked.basket, asked.options(), strict=False)

    @app.get("/v1/items/{item:path}/similar", **about("item", schemas.ListQuery))
    async def similar(request: Request) -> Response:
        """The items that go best with this one: "customers also bought"."""
        options = options_in(request["query_string"], schemas.ListQuery)
        return await for_basket([path_id(request.path_params["item"])], options, strict=True)

    async def for_basket(items: list[str], options: ListOptions, strict: bool) -> Response:
        return _listed(
            await peers.read(
                lambda client: lists.for_basket(client.session.router, items, options, None, strict)
            )
        )


def _add_users(app: FastAPI, peers: Peers) -> None:
    @app.post("/v1/events", openapi_extra=needs(Scope.WRITE))
    async def record(
        events: Annotated[list[schemas.Event], Body(max_length=MAX_RECORDS)],
        idempotency_key: Annotated[
            str,
            Header(
                max_length=MAX_KEY_LENGTH,
                description="Requests with the same key within 24 hours count once.",
            ),
        ] = "",
    ) -> schemas.Recorded:
        """Store ratings and events, durably. One bad entry refuses them all."""
        given = (event.interaction() for event in events)
        stored = await peers.write(lambda client: client.record_many(given, key=idempotency_key))
        return schemas.Recorded(**asdict(stored))

    @app.put("/v1/users/{user:path}/sharing", openapi_extra=needs(Scope.WRITE))
    async def choose_sharing(user: InPath, choice: schemas.SharingChoice) -> schemas.SharingChoice:
        """Record how much a user lets leave the peer. They get recommendations either way."""
        await peers.write(lambda client: client.sharing.choose(path_id(user), choice.share))
        return choice

    @app.delete("/v1/users/{user:user}", status_code=204, openapi_extra=needs(Scope.WRITE))
    async def forget(user: InPath) -> None:
        """Erase a user. This can be repeated."""
        await peers.write(lambda client: client.forget(path_id(user)))

    @app.get("/v1/users/{user:user}", openapi_extra=needs(Scope.ADMIN))
    async def export(user: InPath) -> schemas.UserExport:
        """All that is held about a user, and what has left their peer."""
        return schemas.UserExport(**await peers.read(lambda client: client.export(path_id(user))))

    @app.get("/v1/users", openapi_extra=needs(Scope.ADMIN))
    async def list_users(page: Annotated[schemas.PageQuery, Query()]) -> schemas.UserPage:
        """The users' ids in ascending order, a page at a time."""

        def read(client: Client) -> list[str]:
            if missing := client.session.router.locate([]).missing:
                raise Unavailable(f"{', '.join(missing)} did not answer")
            return client.users(page.after, page.limit)

        users = await peers.read(read)
        return schemas.UserPage(users=users, next=users[-1] if len(users) == page.limit else None)


def _listed(found: Recommendations) -> Response:
    """A `schemas.ItemList`, written directly since checking it again would slow every call."""
    items = []
    for item, title, score, because in found.items:
        # Scores are single precision, whose last digits would only lengthen the answer.
        entry: dict[str, object] = {"item": item, "title": title, "score": float(f"{score:.7g}")}
        if because:
            entry["because"] = [{"item": own.id, "title": own.title} for own in because]
        items.append(entry)
    about = {
        "unknown_user": found.unknown_user,
        "missing": found.provenance.missing,
        "notes": found.provenance.notes,
    }
    content = {"items": items} | {key: value for key, value in about.items() if value}
    return Response(to_json(content), media_type="application/json")


async def _unrouted(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    detail, headers = "there is no such call; /v1/openapi.json lists them", {}
    if error.status_code == 405:
        routes = (route for route in request.app.routes if route.path_regex.match(request["path"]))
        headers = {"Allow": ", ".join(sorted(method for r in routes for method in r.methods))}
        detail = f"this path takes {headers['Allow']}"
    return problem_of(HTTPException(error.status_code, detail, headers))
