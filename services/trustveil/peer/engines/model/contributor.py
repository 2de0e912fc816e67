"""A peer's answer to a round: the only place where anything of its users leaves in a sum."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.errors import InvalidInput
from trustveil.peer.engines.base import Peer
from trustveil.peer.engines.model.admission import Admission
from trustveil.peer.engines.model.budget import Budgets
from trustveil.peer.engines.model.messages import (
    counts_pairs,
    keys_of,
    unpack_pair_items,
    unpack_query,
)
from trustveil.peer.engines.model.pair_events import PairEvents
from trustveil.peer.engines.model.shares import ShareStore
from trustveil.privacy import masking
from trustveil.privacy.pair_counts import count_pairs
from trustveil.privacy.randomness import secure_generator
from trustveil.recommend.model.queries import among_items, clipped_sum, on_unit_scale
from trustveil.storage.erasures import Act, JournalEntry
from trustveil.wire.sums import parts_of
from trustveil.wire.v1 import model_pb2 as pb

_BLOCK_USERS = 2048
_SumAndCharge: TypeAlias = tuple[NDArray[np.int64], Callable[[], None]]
"""A true sum, and what charges its users in the transaction that stores the share."""


class Contributor:
    def __init__(
        self,
        peer: Peer,
        admission: Admission,
        shares: ShareStore,
        budgets: Budgets,
        pair_events: PairEvents,
    ) -> None:
        self._node = peer.node
        self._database = peer.database
        self._store = peer.store
        self._admission = admission
        self._shares = shares
        self._budgets = budgets
        self._pair_events = pair_events
        # Rounds take turns on this lock, so that the database's is free while a sum is worked out.
        self._answering = threading.Lock()
        self._store.journal.on(Act.ROUND, self._charge_again)

    def share(self, content: bytes, seal: bytes, part: int) -> masking.MaskedShare:
        """A part of the share for a serialised round. It and its charge are on disk by now."""
        asked, digest = self._admission.unseal(content, seal)
        self._node.require_latest()
        self._admission.require_grant(asked.training)
        with self._answering:
            share = self._shares.share(digest, part)
            if share is None and not part:
                self._answer(asked, digest)
                share = self._shares.share(digest, part)
        if share is None:
            raise InvalidInput(f"{self._node.name} holds no part {part} of this round")
        return share

    @contextmanager
    def finishing(self, trainings: Sequence[bytes]) -> Iterator[None]:
        """A transaction that also closes the model's open training, if it is among these."""
        with self._answering, self._database.transaction():
            yield
            answered = self._shares.open_training(pairs=False)
            if answered and answered.terms.id in trainings:
                self._budgets.finish_training()
                self._shares.close(pairs=False)

    def _answer(self, asked: pb.Round, digest: bytes) -> None:
        node, terms = self._node, asked.training
        so_far = self._shares.training(terms.id)
        self._admission.admit(asked, so_far)
        if counts_pairs(terms):
            total, charge = self._pair_sum(asked)
        else:
            total, charge = self._model_sum(asked, is_first=so_far is None)
        keys, rng, parts = keys_of(terms), secure_generator(), []
        for part, cells in enumerate(parts_of(len(total))):
            noised = masking.noised(total[cells], asked.mu_squared, len(keys), rng)
            parts.append(masking.masked(noised, node.name, node.agreement_key, keys, digest, part))
        del total
        with self._database.transaction():
            self._shares.add(asked, digest, parts)
            charge()

    def _record_round(self, asked: pb.Round, slots: Ints, clip_norms: Floats) -> None:
        """Only a training's first round names its users, in runs of one clip norm."""
        answered = self._shares.training(training := asked.training.id)
        assert answered is not None
        named = np.flatnonzero(clip_norms * (answered.rounds == 1))
        named = named[np.argsort(clip_norms[named])]
        norms, counts = np.unique(clip_norms[named], return_counts=True)
        self._store.journal.record(
            Act.ROUND,
            training.hex(),
            self._store.users.hashes_of(slots[named]),
            nonce=f"{training.hex()} {answered.rounds}",
            number=answered.rounds,
            pairs=counts_pairs(asked.training),
            cost=asked.mu_squared,
            clip_norms=norms.tolist(),
            counts=counts.tolist(),
        )

    def _charge_again(self, entry: JournalEntry) -> None:
        """Charge the users of a round that came after the backup, and never answer it again."""
        training, details = bytes.fromhex(entry.scope), entry.details
        with self._answering, self._database.transaction():
            so_far = self._shares.training(training)
            if so_far and so_far.rounds >= details["number"]:
                return
            self._shares.count_round(training, details["pairs"], details["cost"], None)
            first = self._store.journal.find(f"{entry.scope} 1") or entry
            slots = self._store.users.reserve(first.digests)
            counts = np.array(first.details["counts"], np.int64)
            clip_norms = np.repeat(first.details["clip_norms"], counts)
            self._budgets.charge(slots, clip_norms, details["cost"])

    def _model_sum(self, asked: pb.Round, is_first: bool) -> _SumAndCharge:
        query, terms, budgets = unpack_query(asked.query), asked.training, self._budgets
        slots = self._store.users.sharing("rows", "pairs", "sums")
        if not is_first:
            slots = slots[budgets.clip_norms(slots) > 0]
        clip_norms, sizes = budgets.clip_norms(slots), np.zeros(len(slots), np.int64)
        total, scale = np.zeros(query.size, np.int64), self._node.catalogue.scale
        for block in _blocks(slots):
            users = on_unit_scale(self._store.profiles(slots[block], shareable=True), scale)
            if is_first:
                sizes[block] = users.history.sizes
                clip_norms[block] = budgets.first_clip_norms(
                    slots[block], sizes[block], terms.mu_squared, terms.scheduled
                )
            total += clipped_sum(query, users, clip_norms[block])

        def charge() -> None:
            if is_first:
                still_here = np.isin(slots, self._store.users.slots())
                budgets.enrol(slots, clip_norms * still_here, sizes)
            budgets.charge(slots, clip_norms, asked.mu_squared)
            self._record_round(asked, slots, clip_norms)

        return total, charge

    def _pair_sum(self, asked: pb.Round) -> _SumAndCharge:
        """An event on an item that is not counted plays no part, so it stays unspent."""
        items = unpack_pair_items(asked.training, len(self._node.catalogue))
        slots, blocks = self._store.users.sharing("rows", "pairs"), [Rows.empty(0, len(items))]
        for block in _blocks(slots):
            history = self._store.profiles(slots[block], shareable=True).chosen
            blocks.append(among_items(self._pair_events.unspent(slots[block], history), items))
        events = Rows.stack(blocks)
        spent = Rows(events.starts, items[events.items], events.values, len(self._node.catalogue))

        def charge() -> None:
            self._pair_events.spend(slots, spent)
            if len(spent.items):
                self._store.journal.tally(Act.SPEND_EVENTS)
            self._record_round(asked, slots[:0], np.zeros(0))

        return count_pairs(events), charge


def _blocks(slots: Ints) -> Iterator[slice]:
    return (slice(start, start + _BLOCK_USERS) for start in range(0, len(slots), _BLOCK_USERS))
