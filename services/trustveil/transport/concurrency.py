"""Work on other threads that still belongs to the current request."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from typing import TypeVar

from trustveil.common.progress import Progress
from trustveil.errors import Unavailable
from trustveil.wire.v1 import common_pb2

Result = TypeVar("Result")


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """A thread for each piece of work: a shared pool would deadlock when calls nest."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return future


def fan_out(
    names: Iterable[str],
    call: Callable[[str], Result],
    absent: type[Exception] | tuple[type[Exception], ...] = Unavailable,
) -> tuple[dict[str, Result], list[str]]:
    """Call every service at once. Gives the answers, and the names that raised `absent`."""
    return _outcomes({name: in_background(partial(call, name)) for name in names}, absent)


def fan_out_to_any(
    names: Iterable[str], call: Callable[[str], Result]
) -> tuple[dict[str, Result], list[str]]:
    """As `fan_out`, for a caller who needs at least one answer."""
    futures = {name: in_background(partial(call, name)) for name in names}
    answers, missing = _outcomes(futures, Unavailable)
    if not answers:
        raise _all_failed([futures[name].exception() for name in missing])
    return answers, missing


def first_answer(names: Sequence[str], call: Callable[[str], Result]) -> Result:
    """Ask stand-ins in turn. In a rolling restart the first is back once the last is down."""
    failures = {}
    for name in (*names, *names[:-1]):
        try:
            return call(name)
        except Unavailable as failure:
            failures[name] = failure
    raise _all_failed(list(failures.values()))


def with_progress(work: Callable[[Progress], Result]) -> Iterator[common_pb2.Progress | Result]:
    """Each progress report of `work`, then its result. It runs on if the caller goes away."""
    reports: queue.SimpleQueue[common_pb2.Progress | None] = queue.SimpleQueue()

    def report(stage: str, done: int, total: int) -> None:
        reports.put(common_pb2.Progress(stage=stage, done=done, total=total))

    future = in_background(lambda: work(report))
    future.add_done_callback(lambda _: reports.put(None))
    yield from iter(reports.get, None)
    yield future.result()


def _outcomes(
    futures: dict[str, Future[Result]], absent: type[Exception] | tuple[type[Exception], ...]
) -> tuple[dict[str, Result], list[str]]:
    missing = [name for name, future in futures.items() if isinstance(future.exception(), absent)]
    return {name: f.result() for name, f in futures.items() if name not in missing}, missing


def _all_failed(failures: Sequence[BaseException | None]) -> Unavailable:
    """With the first two causes, as the rest are usually alike."""
    if not failures:
        return Unavailable("there is no service to ask")
    rest = f"; nor did {len(failures) - 2} more answer" if len(failures) > 2 else ""
    return Unavailable("; ".join(map(str, failures[:2])) + rest, getattr(failures[0], "remedy", ""))
