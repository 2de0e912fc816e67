"""The HTTP service's calls to the peers, made off the event loop."""

import asyncio
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, TypeVar

from trustveil.client import lists
from trustveil.client.client import Client
from trustveil.client.results import Recommendations
from trustveil.common.list_options import MAX_ENTRIES_IN_A_CALL, MAX_USERS_IN_A_CALL, ListOptions
from trustveil.errors import Unavailable
from trustveil.transport.requests import current_request
from trustveil.wire.peer_messages import pack_options
from trustveil.wire.v1 import peer_pb2 as pb

# Together fewer than the calls that a peer takes at once from one caller.
_READERS, _WRITERS = 32, 16
_CORES = max(os.cpu_count() or 0, 2)
_FRESH_SECONDS = 0.01
"""After this a call stops holding others back, so that a slow peer delays only its own users."""
Result = TypeVar("Result")
_Batch: TypeAlias = tuple[str, str | None, ListOptions]
"""Requests that can share a call: they have the same peer, token and options."""


@dataclass(frozen=True)
class _Waiting:
    user: str
    context: Context
    answer: asyncio.Future[pb.RecommendResponse]


class Peers:
    """Writes have threads of their own, so those that wait behind an import delay no read (R21)."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._readers = ThreadPoolExecutor(_READERS)
        self._writers = ThreadPoolExecutor(_WRITERS)
        self._queues: dict[_Batch, list[_Waiting]] = {}
        self._turns: deque[_Batch] = deque()
        """The queues that have requests, and no call under way."""
        self._fresh_calls: dict[object, asyncio.TimerHandle] = {}

    async def read(self, call: Callable[[Client], Result]) -> Result:
        return await self._run(self._readers, copy_context(), call)

    async def write(self, call: Callable[[Client], Result]) -> Result:
        return await self._run(self._writers, copy_context(), call)

    async def recommend(self, user: str, options: ListOptions) -> Recommendations:
        """Requests that arrive while a call is under way share the next one."""
        router, request = self.client.session.router, current_request.get()
        batch = (router.likely_home(user), request.token if request else None, options)
        waiting = _Waiting(user, copy_context(), asyncio.get_running_loop().create_future())
        if batch not in self._queues:
            self._queues[batch] = []
            self._turns.append(batch)
        self._queues[batch].append(waiting)
        self._send_due()
        try:
            answer = await waiting.answer
            if not answer.unknown_user or len(router.peers) == 1:
                return Recommendations.of(answer)
        except Unavailable:
            if len(router.peers) == 1:
                raise
        # The user may live on another peer than their id hashes to.
        return await self.read(lambda client: lists.for_user(client.session.router, user, options))

    def _send_due(self) -> None:
        """More calls than cores would finish no sooner, and each would carry fewer requests."""
        while self._turns and len(self._fresh_calls) < _CORES:
            batch = self._turns.popleft()
            peer, _, options = batch
            size = min(MAX_USERS_IN_A_CALL, MAX_ENTRIES_IN_A_CALL // options.count)
            queue = self._queues[batch]
            sent, queue[:size] = queue[:size], []
            users = [waiting.user for waiting in sent]
            request = pb.RecommendManyRequest(users=users, request=pack_options(options))
            call = self._run(self._readers, sent[0].context, partial(_ask, peer, request))
            loop = asyncio.get_running_loop()
            self._fresh_calls[call] = loop.call_later(_FRESH_SECONDS, self._make_room, call)
            call.add_done_callback(partial(self._deliver, batch, sent))

    def _make_room(self, call: object) -> None:
        if timer := self._fresh_calls.pop(call, None):
            timer.cancel()
        self._send_due()

    def _deliver(
        self, batch: _Batch, sent: list[_Waiting], call: asyncio.Future[pb.RecommendManyResponse]
    ) -> None:
        if self._queues[batch]:
            self._turns.append(batch)
        else:
            del self._queues[batch]
        self._make_room(call)
        error = call.exception()
        for at, waiting in enumerate(sent):
            if waiting.answer.cancelled():
                continue
            if error:
                waiting.answer.set_exception(error)
            else:
                waiting.answer.set_result(call.result().lists[at])

    def _run(
        self, threads: ThreadPoolExecutor, context: Context, call: Callable[[Client], Result]
    ) -> asyncio.Future[Result]:
        return asyncio.get_running_loop().run_in_executor(threads, context.run, call, self.client)


def _ask(peer: str, request: pb.RecommendManyRequest, client: Client) -> pb.RecommendManyResponse:
    return client.session.router.stub(peer).RecommendMany(request)
