"""The question that a peer puts to a super-peer, and the super-peer to its members."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trustveil.arrays.rows import Ints, Rows
from trustveil.errors import InvalidInput
from trustveil.recommend.rows.neighbours import MOST_NEAREST, Search
from trustveil.wire.arrays import pack, pack_rows, unpack
from trustveil.wire.evidence import check_block, is_ranking, unpack_disguised
from trustveil.wire.v1 import evidence_pb2
from trustveil.wire.v1 import neighbours_pb2 as pb


@dataclass(frozen=True)
class NeighbourQuery:
    rows: Rows
    pseudonyms: Ints
    search: Search

    @classmethod
    def unpack(cls, message: pb.NeighbourQuery) -> Self:
        pseudonyms = unpack(message.pseudonyms, np.uint64)
        check_block(len(pseudonyms), message.item_count)
        rows = unpack_disguised(message.rows, message.item_count)
        if len(rows) != len(pseudonyms):
            raise InvalidInput("a query needs one pseudonym for each row")
        if not (0 < message.nearest <= MOST_NEAREST and 0 < message.keep_rate <= 1):
            raise InvalidInput(
                f"K must be from 1 to {MOST_NEAREST:,}, and the keep rate above 0 and at most 1"
            )
        ranking = is_ranking(message.topic)
        search = Search(message.nearest, message.keep_rate, message.by_overlap, ranking)
        return cls(rows, pseudonyms, search)

    def pack(self) -> pb.NeighbourQuery:
        ranking = self.search.for_ranking
        return pb.NeighbourQuery(
            topic=evidence_pb2.TOPIC_CHOICES if ranking else evidence_pb2.TOPIC_OPINIONS,
            item_count=self.rows.item_count,
            rows=pack_rows(self.rows),
            pseudonyms=pack(self.pseudonyms, np.uint64),
            nearest=self.search.nearest,
            keep_rate=self.search.keep_rate,
            by_overlap=self.search.by_overlap,
        )

    def without_askers(self) -> "NeighbourQuery":
        return NeighbourQuery(Rows.empty(0, self.rows.item_count), self.pseudonyms[:0], self.search)
