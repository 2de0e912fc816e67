"""The sharing RPCs."""

from collections.abc import Iterator
from typing import cast, get_args

import numpy as np

from trustveil.arrays.rows import Rows
from trustveil.errors import InvalidInput, NotFound
from trustveil.network.roster import EVERYONE, Role, Scope
from trustveil.peer.sharing.grants import MOST_NOISE, RowLevel
from trustveil.peer.sharing.publisher import Publisher
from trustveil.peer.users import Share
from trustveil.privacy.disguise import SMALLEST_BATCH
from trustveil.runtime.server import Call, Server, allow
from trustveil.wire.answers import pack_pairs
from trustveil.wire.arrays import pack, unpack
from trustveil.wire.v1 import sharing_pb2 as pb

_USERS_IN_A_PAGE = 2000
_CELLS_IN_A_MESSAGE = 20_000


def mount(publisher: Publisher, server: Server) -> None:
    server.add(pb.DESCRIPTOR.services_by_name["SharingService"], SharingServicer(publisher))


class SharingServicer:
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._node = publisher.node
        self._store = publisher.store
        self._users = publisher.store.users

    @allow(Role.OPERATOR)
    def GrantPairs(self, request: pb.GrantPairsRequest, call: Call) -> pb.GrantPairsResponse:
        self._publisher.pairs_grant.set(request.granted)
        return pb.GrantPairsResponse()

    @allow(Role.OPERATOR)
    def GrantRows(self, request: pb.GrantRowsRequest, call: Call) -> pb.GrantRowsResponse:
        self._require_peer(request.peer)
        noise = request.noise if request.HasField("noise") else None
        self._publisher.grant(request.peer, request.level, noise)
        return pb.GrantRowsResponse(notes=self._what_the_network_sees())

    @allow(Role.OPERATOR)
    def RevokeRows(self, request: pb.RevokeRowsRequest, call: Call) -> pb.RevokeRowsResponse:
        if request.peer not in self._publisher.terms.grants:
            self._require_peer(request.peer)
        self._publisher.revoke(request.peer)
        return pb.RevokeRowsResponse(notes=self._what_the_network_sees())

    @allow(Role.OPERATOR)
    def ListShares(self, request: pb.ListSharesRequest, call: Call) -> pb.ListSharesResponse:
        terms = self._publisher.terms

        def holders(level: RowLevel | None) -> list[str]:
            return [peer for peer, held in terms.grants.items() if held == level]

        levels = [
            pb.ShareLevel(
                name=level.name,
                noise=level.noise,
                holders=holders(level),
                public=level == terms.public_level,
            )
            for level in terms.levels
        ]
        revoked = holders(None) if terms.grants.get(EVERYONE) else []
        return pb.ListSharesResponse(
            levels=levels, revoked=revoked, pairs=self._publisher.pairs_grant.is_given
        )

    @allow(Role.OPERATOR, Role.APPLICATION, scope=Scope.WRITE)
    def Choose(self, request: pb.ChooseRequest, call: Call) -> pb.ChooseResponse:
        share = request.share if request.HasField("share") else None
        noise = request.extra_noise if request.HasField("extra_noise") else None
        if share is not None and share not in get_args(Share):
            raise InvalidInput(f"a user shares one of {', '.join(get_args(Share))}")
        if noise is not None and not 0 <= noise <= MOST_NOISE:
            raise InvalidInput(f"extra noise is a variance from 0 to {MOST_NOISE:g}")
        is_new = not self._users.knows(request.user)
        if share is None and noise is None:
            (choice,) = self._users.choices(np.array([self._users.slot_of(request.user)]))
        else:
            choice = self._store.choose(request.user, cast(Share | None, share), noise)
        notes = []
        if is_new:
            notes.append(f"{request.user!r} was not known, and is now a new user with no history")
        if noise:
            notes.append(
                "extra noise goes on cells published from now on; published cells never change"
            )
        leaves = self._what_leaves(choice.share)
        if leaves != choice.share:
            notes.append(
                f"the user allows {choice.share}, but {self._node.name} shares only {leaves}"
            )
        return pb.ChooseResponse(
            share=leaves, chosen=choice.share, extra_noise=choice.extra_noise, notes=notes
        )

    @allow(Role.OPERATOR, Role.APPLICATION, scope=Scope.ADMIN)
    def Disclosed(self, request: pb.DisclosedRequest, call: Call) -> Iterator[pb.DisclosedResponse]:
        slot = self._users.slot_of(request.user) if request.HasField("user") else None
        terms = self._publisher.terms
        level = terms.level_named(request.level) if request.level else terms.best_granted
        notes = self._publisher.publish()
        yield self._cells([], Rows.empty(0, 0), slice(0), notes)
        if level is None or terms.public_level is None:
            return
        published = self._publisher.stored(level)
        for users in (
            self._users.pages(_USERS_IN_A_PAGE) if slot is None else [{request.user: slot}]
        ):
            rows = published.rows_of(np.array(list(users.values())))
            for first in range(0, len(rows.items), _CELLS_IN_A_MESSAGE):
                yield self._cells(list(users), rows, slice(first, first + _CELLS_IN_A_MESSAGE))
            if slot is not None and not len(rows.items) and not notes:
                yield self._cells([], rows, slice(0), (self._why_no_row(slot),))

    @allow(Role.PEER)
    def Retract(self, request: pb.RetractRequest, call: Call) -> pb.RetractResponse:
        pseudonyms = unpack(request.pseudonyms, np.uint64)
        if call.caller.name == self._node.name or np.any(pseudonyms >= 2**63):
            raise InvalidInput("a peer retracts its rows from others, by pseudonyms below 2**63")
        self._publisher.retractions.receive(call.caller.name, pseudonyms)
        return pb.RetractResponse()

    def _what_leaves(self, share: str) -> str:
        if share == "rows" and not self._publisher.public_level:
            share = "pairs"
        return "sums" if share == "pairs" and not self._publisher.pairs_grant.is_given else share

    def _require_peer(self, name: str) -> None:
        peers = [member.name for member in self._node.roster.members(Role.PEER)]
        if name not in (EVERYONE, *peers):
            raise NotFound(f"no peer is named {name!r}; the roster has {', '.join(peers)}")

    def _what_the_network_sees(self) -> list[str]:
        public = self._publisher.public_level
        if public is None:
            return []
        return [f"super-peers and all peers can see rows at the least trusted level, {public.name}"]

    def _cells(
        self, users: list[str], rows: Rows, cells: slice, notes: tuple[str, ...] = ()
    ) -> pb.DisclosedResponse:
        catalogue, items = self._node.catalogue, rows.items[cells]
        return pb.DisclosedResponse(
            pairs=pack_pairs(users, catalogue.items, rows.row_of_cell[cells], items),
            titles=[catalogue.titles[item] for item in np.unique(items).tolist()],
            values=pack(rows.values[cells], np.float32),
            notes=notes,
        )

    def _why_no_row(self, slot: int) -> str:
        if self._publisher.is_erased(slot):
            return "this user was forgotten once, and a second row would be linked to the first"
        if self._users.choices(np.array([slot]))[0].share != "rows":
            return "this user has chosen not to share a row"
        return f"a row is published once the user has {SMALLEST_BATCH} ratings that are not private"
