"""Tells a member's peers which items it offers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from trustveil.client.results import Stocked
from trustveil.client.routing import UserRouter
from trustveil.common.ids import require_text
from trustveil.errors import InvalidInput, Unavailable
from trustveil.formats.catalogue import Items, read_stock
from trustveil.formats.options import ReadOptions
from trustveil.transport.concurrency import fan_out
from trustveil.wire.v1 import peer_pb2 as pb

StockSource: TypeAlias = str | PathLike[str] | Items | Iterable[str]
_MESSAGE_BYTES = 2**20


def set_stock(
    router: UserRouter,
    source: StockSource | None,
    options: ReadOptions,
    attributes: tuple[str, ...],
    peer: str | None,
) -> Stocked:
    if isinstance(source, str | PathLike):
        items = read_stock(Path(source), options, attributes)
    else:
        items = source if isinstance(source, Items) else Items(list(source or ()), None, None)
    require_text(*items.ids)
    if source is not None and not items.ids:
        raise InvalidInput("the stock lists no items, so nothing could be recommended")
    messages = list(_messages(items))
    answers, missing = fan_out(
        router.chosen(peer), lambda name: router.stub(name).SetStock(iter(messages))
    )
    if missing:
        raise Unavailable(
            f"{', '.join(missing)} did not answer and may keep the earlier stock; giving the same "
            "stock again does no harm",
            "start-services",
        )
    answer = next(iter(answers.values()))
    return Stocked(answer.offered, answer.own, answer.aliases, str(items.summary or ""))


def _messages(items: Items) -> Iterator[pb.SetStockRequest]:
    aliases_of = defaultdict(list)
    for alias, item in items.aliases.items():
        aliases_of[item].append(alias)
    message, size = pb.SetStockRequest(), 0
    for at, item in enumerate(items.ids):
        title = items.titles[at] if items.titles else ""
        entry = message.items.add(id=item, title=title, aliases=aliases_of.get(item))
        for name, column in items.attributes.items():
            entry.attributes[name].values.extend(column[at])
        if (size := size + entry.ByteSize()) > _MESSAGE_BYTES:
            yield message
            message, size = pb.SetStockRequest(), 0
    yield message
