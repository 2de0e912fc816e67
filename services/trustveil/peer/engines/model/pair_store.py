"""The total of the pair counts, which a trainer hands only to those who added to it, and what each
of them keeps: the total less its own part and its own noise, merged with earlier trainings."""

import threading

import numpy as np

from trustveil.arrays.rows import Floats
from trustveil.errors import NotFound, Refused
from trustveil.peer.engines.model.messages import keys_of, unpack_pair_items
from trustveil.peer.engines.model.shares import ShareStore
from trustveil.peer.engines.model.versions import LATEST, Versions, name_of
from trustveil.privacy import masking
from trustveil.privacy.clipping import UNIT
from trustveil.privacy.pair_counts import pair_total, symmetric
from trustveil.recommend.model.pairs import PairCounts, holds_signal
from trustveil.runtime.node import Node
from trustveil.storage.checksums import with_checksum
from trustveil.storage.database import Database
from trustveil.wire.arrays import bounded, pack, unpack
from trustveil.wire.sums import parts_of
from trustveil.wire.v1 import model_pb2 as pb
from trustveil.wire.v1.model_pb2_grpc import ModelServiceStub

_KEPT_COUNTS = 3
_LARGEST_COUNT = 1e9
_SCHEMA = """
-- On a trainer: the latest total, as float32, for the peers that added to it.
CREATE TABLE pair_total (part INTEGER PRIMARY KEY, terms BLOB NOT NULL, counts BLOB NOT NULL)
"""


class PairStore:
    def __init__(self, node: Node, database: Database, shares: ShareStore) -> None:
        self.versions = Versions(database, "pairs", _KEPT_COUNTS, [_SCHEMA])
        self._node = node
        self._database = database
        self._shares = shares
        self._collecting = threading.Lock()

    def counts(self) -> PairCounts | None:
        if not (content := self.versions.content(self.versions.in_use)):
            return None
        stored = pb.StoredPairCounts.FromString(content)
        items = unpack(stored.items, np.int32)
        counts = symmetric(unpack(stored.counts, np.float32), len(items))
        return PairCounts(items, counts, unpack(stored.variances, np.float32))

    def offer_total(self, terms: pb.TrainingTerms, total: Floats) -> None:
        stored_terms = with_checksum(terms.SerializeToString())
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM pair_total")
            for part, cells in enumerate(parts_of(len(total))):
                counts = with_checksum(total[cells].astype("<f4").tobytes())
                sql.execute("INSERT INTO pair_total VALUES (?, ?, ?)", (part, stored_terms, counts))

    def total_for(self, peer: str, training: bytes, part: int) -> Floats:
        self._node.require_latest()
        found = self._database.query("SELECT terms, counts FROM pair_total WHERE part = ?", [part])
        terms = pb.TrainingTerms.FromString(self._database.verified(found[0][0]) if found else b"")
        if not found or terms.id != training:
            raise NotFound(f"{self._node.name} holds no such part of a total of pair counts")
        if peer not in keys_of(terms):
            raise Refused("only the peers that added to the pair counts get their total")
        return np.frombuffer(self._database.verified(found[0][1]), "<f4")

    def collect(self) -> None:
        """Fetch the total that this peer has added to, if it is waiting for one."""
        with self._collecting:
            with self._database.snapshot():
                if not (answered := self._shares.open_training(pairs=True)):
                    return
                digest = self._shares.pair_round_digest()
            terms = answered.terms
            items, peers = (
                unpack_pair_items(terms, len(self._node.catalogue)),
                len(terms.participants),
            )
            others = np.empty(pair_total(len(items)), np.float32)
            for part, cells in enumerate(parts_of(len(others))):
                total = self._fetch_total(terms, part, cells.stop - cells.start)
                others[cells] = total - self._own_part(terms, digest, part)
            variance = (peers - 1) * masking.share_variance(answered.spent, peers) / UNIT**2
            content = None
            if holds_signal(others, variance):
                content = self._merged(PairCounts.from_total(items, others, variance))
            with self._database.transaction():
                if self._shares.open_training(pairs=True) == answered:
                    self._shares.close(pairs=True)
                if content:
                    self.versions.add(name_of([terms.id]), terms.trainer, content)
                    self.versions.use(LATEST)

    def _fetch_total(self, terms: pb.TrainingTerms, part: int, size: int) -> Floats:
        stub = self._node.channels.stub(terms.trainer, ModelServiceStub)
        answer = stub.GetPairTotal(pb.GetPairTotalRequest(training=terms.id, part=part))
        return bounded(unpack(answer.counts, np.float32, (size,)), -_LARGEST_COUNT, _LARGEST_COUNT)

    def _own_part(self, terms: pb.TrainingTerms, digest: bytes, part: int) -> Floats:
        """This peer's sum with its noise: its stored share, less the masks."""
        node, share = self._node, self._shares.share(digest, part)
        if share is None:
            raise NotFound("a later training has taken the place of these pair counts")
        zeros = np.zeros(len(share) - masking.CHECK_WORDS, np.int64)
        masks = masking.masked(zeros, node.name, node.agreement_key, keys_of(terms), digest, part)
        return masking.unmasked(share - masks)

    def _merged(self, new: PairCounts) -> bytes:
        earlier = self.counts()
        counts = earlier.merged(new) if earlier else new
        return pb.StoredPairCounts(
            items=pack(counts.items, np.int32),
            counts=pack(counts.triangle, np.float32),
            variances=pack(counts.variances, np.float32),
        ).SerializeToString()
