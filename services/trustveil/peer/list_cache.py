"""Lists that were given before, kept for as long as ranking again would give the same."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Protocol, TypeAlias, runtime_checkable

from trustveil.arrays.rows import Ints
from trustveil.common.list_options import ListOptions
from trustveil.peer.engines.base import Peer
from trustveil.recommend.engines import engine_named
from trustveil.transport.concurrency import in_background
from trustveil.wire.v1.peer_pb2 import RecommendResponse

MAX_BYTES = 16 * 2**20
_ENTRY_BYTES, _ID_BYTES = 600, 100
"""Roughly what Python spends on an entry besides its list, and on each id in its options."""
_MISSES, _SHORT, _SMALL_PEER = 8, 20, 10_000
"""After so many misses of lists so short, a peer whose lists all fit ranks everyone ahead."""
_USERS_IN_A_STEP = 64
_Rank: TypeAlias = Callable[[Ints], list[RecommendResponse]]
_Lists: TypeAlias = dict[ListOptions, bytes]


@runtime_checkable
class AnswersFromModel(Protocol):
    """An engine whose lists depend on nothing but its model, the items and the user's history."""

    @property
    def model_in_use(self) -> object:
        """An object that is replaced whenever the model changes."""


class ListCache:
    """Ranking costs several times as much as the rest of a request, and users come back."""

    def __init__(self, peer: Peer) -> None:
        self._store = peer.store
        self._engines = {n: e for n, e in peer.engines.items() if isinstance(e, AnswersFromModel)}
        self._lock = threading.Lock()
        self._of_user: OrderedDict[int, _Lists] = OrderedDict()
        """By slot, the least recently used first."""
        self._basis: Sequence[object] = ()
        self._bytes = 0
        self._misses = count(1)
        for listen in (peer.store.on_change, peer.store.on_forget):
            listen(lambda slots: peer.database.after_commit(partial(self._drop, slots)))
        # Also while nobody asks, since an old model may hold someone who has been forgotten.
        peer.node.every(1, self._follow_basis)

    def lists(self, slots: Ints, options: ListOptions, rank: _Rank) -> list[RecommendResponse]:
        """Each user's list. `rank` is asked for those that are not kept."""
        if engine_named(options.engine).name not in self._engines:
            return rank(slots)
        contents, missed = self._kept(slots, options, rank)
        plain = missed and options == ListOptions(options.count, options.engine)
        if plain and options.count <= _SHORT and next(self._misses) == _MISSES:
            in_background(partial(self._rank_ahead, self._basis, options, rank))
        return list(map(RecommendResponse.FromString, contents))

    def _kept(self, slots: Ints, options: ListOptions, rank: _Rank) -> tuple[list[bytes], bool]:
        """Each user's list, and whether any had to be ranked."""
        self._follow_basis()
        users = slots.tolist()
        with self._lock:
            entries = [self._entry(slot) for slot in users]
            found = [entry.get(options) for entry in entries]
        if absent := [at for at, content in enumerate(found) if content is None]:
            ranked = rank(slots[absent])
            with self._lock:
                for at, answer in zip(absent, ranked, strict=True):
                    found[at] = content = answer.SerializeToString()
                    # A change made meanwhile has dropped the user's entry, so this is not kept.
                    if self._of_user.get(users[at]) is entries[at] and options not in entries[at]:
                        entries[at][options] = content
                        self._bytes += _size(options, content)
                while self._bytes > MAX_BYTES:
                    self._remove(next(iter(self._of_user)))
        return [content or b"" for content in found], bool(absent)

    def _rank_ahead(self, basis: Sequence[object], options: ListOptions, rank: _Rank) -> None:
        """Users who are ranked together cost a fraction of what each would when they ask."""
        if self._store.users.count() <= _SMALL_PEER:
            slots = self._store.users.slots()
            for start in range(0, len(slots), _USERS_IN_A_STEP):
                if self._basis is not basis:
                    return
                self._kept(slots[start : start + _USERS_IN_A_STEP], options, rank)

    def _follow_basis(self) -> None:
        with self._lock:
            basis = [self._store.items, *(e.model_in_use for e in self._engines.values())]
            if list(map(id, basis)) != list(map(id, self._basis)):
                self._basis, self._of_user, self._bytes = basis, OrderedDict(), 0
                self._misses = count(1)

    def _entry(self, slot: int) -> _Lists:
        lists = self._of_user.setdefault(slot, {})
        self._of_user.move_to_end(slot)
        return lists

    def _drop(self, slots: Ints) -> None:
        with self._lock:
            for slot in self._of_user.keys() & slots.tolist():
                self._remove(slot)

    def _remove(self, slot: int) -> None:
        self._bytes -= sum(_size(*kept) for kept in self._of_user.pop(slot).items())


def _size(options: ListOptions, content: bytes) -> int:
    texts = [*options.exclude, *(text for condition in options.where for text in condition)]
    return _ENTRY_BYTES + len(content) + sum(_ID_BYTES + len(text) for text in texts)
