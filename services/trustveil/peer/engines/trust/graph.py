"""A peer's lists from all of its handshakes, merged, over everyone whom it has met."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trustveil.arrays.lookup import positions
from trustveil.arrays.rows import Ints, Rows
from trustveil.recommend.rows.groups import Tie
from trustveil.recommend.rows.shortlist import Shortlist
from trustveil.recommend.rows.trust import TrustSettings
from trustveil.recommend.rows.trust_lists import HandshakeResult


@dataclass(frozen=True, eq=False)
class TrustGraph:
    """Users are numbered peer after peer, and this peer's own come first."""

    pseudonyms: Ints
    spans: dict[str, slice]
    like_minded: Shortlist
    trustees: Shortlist

    @classmethod
    def of(
        cls,
        own: Ints,
        handshakes: Iterable[tuple[str, HandshakeResult]],
        settings: TrustSettings,
    ) -> "TrustGraph":
        """`own` are the pseudonyms of the first handshake's peer, which is this peer itself."""
        pseudonyms, spans = own[:0], {}
        like_minded = trustees = Shortlist.empty(len(own))
        for name, met in handshakes:
            start, sources = len(pseudonyms), positions(met.own.pseudonyms, own)
            pseudonyms = np.append(pseudonyms, met.their.pseudonyms)
            spans[name] = slice(start, len(pseudonyms))
            first, last = (met.lists[end].entries.of_askers(sources, start) for end in (0, -1))
            like_minded = Shortlist.joined([like_minded, first]).best(settings.like_minded)
            trustees = Shortlist.joined([trustees, last]).best(settings.trustees)
        return cls(pseudonyms, spans, like_minded, trustees)

    @property
    def own(self) -> Ints:
        return self.pseudonyms[: len(self.trustees)]

    def numbers(self, pseudonyms: Ints) -> Ints:
        """Each user's number, or -1 for one whom this peer has not met."""
        order, ascending = self._ascending
        return np.append(order, -1)[positions(ascending, pseudonyms)]

    def share_of(self, peer: str, picks: Rows) -> tuple[Ints, Rows]:
        """The pseudonyms of the picked users on one peer, and the picks as positions in those."""
        span = self.spans.get(peer, slice(0, 0))
        there = picks.where((picks.items >= span.start) & (picks.items < span.stop))
        picked = there.item_sizes() > 0
        places = (np.cumsum(picked) - 1)[there.items]
        count = int(picked.sum())
        return self.pseudonyms[picked], Rows.from_sizes(there.sizes, places, there.values, count)

    @cached_property
    def ties(self) -> dict[str, Tie]:
        lists = self.like_minded
        received = np.bincount(lists.users.ravel(), lists.weights.ravel(), len(self.pseudonyms))
        ties: dict[str, Tie] = {}
        for name, span in self.spans.items():
            others = span.stop - span.start - (not ties)  # At home, a user is not their own peer.
            ties[name] = Tie(float(received[span].sum()), len(lists) * max(others, 0))
        return ties

    @cached_property
    def edition(self) -> str:
        """Changes whenever the trust lists do."""
        arrays = self.pseudonyms, self.trustees.users, self.trustees.weights
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()

    @cached_property
    def _ascending(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.pseudonyms, kind="stable")
        return order, self.pseudonyms[order]
