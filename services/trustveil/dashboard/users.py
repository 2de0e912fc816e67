"""One user: what stays at home, what others see, and what they are recommended."""

import time
from dataclasses import asdict
from itertools import islice
from typing import Any

from google.protobuf.json_format import MessageToDict

from trustveil.client.client import Client
from trustveil.errors import InvalidInput, NotFound
from trustveil.network.catalogue import Catalogue
from trustveil.transport.requests import traced

_SUGGESTIONS = 20
_RECOMMENDATIONS = 5


def starting_with(client: Client, prefix: str) -> list[str]:
    return [user for user in client.users(prefix, _SUGGESTIONS) if user.startswith(prefix)]


def items_like(catalogue: Catalogue, text: str) -> list[dict[str, str]]:
    wanted = text.casefold()
    found = (
        {"item": item, "title": title}
        for item, title in zip(catalogue.items, catalogue.titles, strict=True)
        if wanted in title.casefold() or wanted in item.casefold()
    )
    return list(islice(found, _SUGGESTIONS))


def item_named(catalogue: Catalogue, text: str) -> str:
    """The item with this id or, failing that, this title."""
    if text in catalogue.items:
        return text
    pairs = zip(catalogue.items, catalogue.titles, strict=True)
    titled = [item for item, title in pairs if title and title.casefold() == text.casefold()]
    if not titled:
        raise NotFound(f"the catalogue has no item with the id or title {text!r}")
    if len(titled) > 1:
        raise InvalidInput(f"several items have that title; give one of {', '.join(titled[:9])}")
    return titled[0]


def profile(client: Client, catalogue: Catalogue, name: str) -> dict[str, Any]:
    user, disclosed = client.user(name), client.sharing.disclosed(name)
    cells = {
        cell["item"]: {"item": cell["item"], "title": cell["title"], "seen": cell["value"]}
        for cell in disclosed
    }
    for event in user.latest_events:
        cell = cells.setdefault(event.item, {"item": event.item, "title": event.title})
        cell["events"] = cell.get("events", 0) + event.count
        cell["private"] = event.private
    for rating in user.ratings:
        cells.setdefault(rating.item, {}).update(rating._asdict())
    return {
        "peer": user.peer,
        "share": user.share,
        "extra_noise": user.extra_noise,
        "scale": asdict(catalogue.scale),
        "cells": sorted(cells.values(), key=lambda cell: (cell["title"], cell["item"])),
        "notes": disclosed.provenance.notes,
        "budget": asdict(client.budget(name)),
    }


def recommendations(client: Client, user: str, engine: str, trace: bool) -> dict[str, Any]:
    """With `trace`, also every call that the operator's services answered for this request."""
    with traced() as request_id:
        began = time.monotonic()
        best = client.recommend(user, _RECOMMENDATIONS, engine)
        seconds = time.monotonic() - began
    spans = client.operations.spans(request_id) if trace else []
    return {
        "items": [{"item": entry.item, "title": entry.title} for entry in best],
        "request": request_id,
        "seconds": seconds,
        "calls": [
            MessageToDict(
                span, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
            )
            for span in spans
        ],
        **asdict(best.provenance),
    }
