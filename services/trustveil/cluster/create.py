"""`init`: a whole network in one folder, with a file's users dealt among its peers."""

import shutil
import string
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from trustveil.arrays.rows import Ints, Scale
from trustveil.client.routing import hashed_home
from trustveil.cluster.ports import free_address
from trustveil.errors import Conflict, InvalidInput
from trustveil.formats.catalogue import Items
from trustveil.formats.ratings import Ratings
from trustveil.network.authority import Authority
from trustveil.network.catalogue import Catalogue
from trustveil.network.config import CONFIG_FILE, write_config
from trustveil.network.directory import Directory
from trustveil.network.membership import Membership
from trustveil.network.roster import Endpoint, Role
from trustveil.peer.sharing import grant_everyone
from trustveil.peer.store import RatingStore
from trustveil.recommend.settings import Settings
from trustveil.storage.atomic import make_private_folder
from trustveil.storage.database import Database

_USERS_FOR_HASHING = 50


@dataclass(frozen=True)
class Plan:
    peers: int = 6
    groups: int = 2
    candidates: int = 2
    """Super-peers in each group."""
    owner: bool = True
    dashboard: bool = True
    share: Literal["sums", "rows"] = "sums"
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What `Settings` reads, as in a file for `init --config`."""
    address_of: Callable[[str], str] | None = None
    """Where others dial each service; by default a free loopback port."""
    service: Mapping[str, Any] = field(default_factory=dict)
    """Keys for every service's [service] table, such as a fixed `listen`."""

    def services(self) -> Iterator[Endpoint]:
        for number in range(self.peers):
            group = str(number % self.groups + 1)
            yield Endpoint(name=f"peer-{number + 1}", role=Role.PEER, group=group)
        for group in map(str, range(1, self.groups + 1)):
            for letter in string.ascii_lowercase[: self.candidates]:
                yield Endpoint(name=f"superpeer-{group}{letter}", role=Role.SUPERPEER, group=group)
        if self.owner:
            yield Endpoint(name="owner", role=Role.OWNER)
        if self.dashboard:
            yield Endpoint(name="dashboard", role=Role.DASHBOARD)


def create_cluster(
    root: Path,
    plan: Plan,
    ratings: Ratings | None = None,
    items: Items | None = None,
    scale: Scale | None = None,
) -> Catalogue:
    """Fill a new or empty folder. After a failure it is empty again."""
    settings = Settings.parse(plan.settings, "the settings")
    if plan.peers and not plan.groups:
        raise InvalidInput("peers need at least one group")
    if ratings and not plan.peers:
        raise InvalidInput("ratings need at least one peer to hold them")
    if root.exists() and (root.is_file() or any(root.iterdir())):
        raise Conflict(f"{root} is not empty; name a new folder")
    catalogue = _first_catalogue(ratings, items, scale)
    folder = Membership(make_private_folder(root))
    try:
        _enrol(folder, Authority.create(folder.authority_folder, catalogue), plan)
        peers = [service.name for service in plan.services() if service.role == Role.PEER]
        _stock_peers(folder, peers, ratings, settings.preset if plan.share == "rows" else None)
    except BaseException:
        for child in root.iterdir():
            shutil.rmtree(child)
        raise
    return catalogue


def _first_catalogue(
    ratings: Ratings | None, items: Items | None, scale: Scale | None
) -> Catalogue:
    """Popularity comes only from the items file: counts of the ratings would make them public."""
    scale = scale or (ratings.scale if ratings else None)
    if items:
        popularity = None if items.popularity is None else items.popularity.tolist()
        return Catalogue().extended(items.ids, items.titles, popularity, scale)
    return Catalogue().extended(ratings.items if ratings else (), scale=scale)


def _enrol(folder: Membership, authority: Authority, plan: Plan) -> None:
    invites, taken = [], set[str]()
    for service in plan.services():
        address = plan.address_of(service.name) if plan.address_of else free_address(taken)
        taken.add(address)
        is_peer = service.role == Role.PEER
        settings = dict(plan.settings) if is_peer else None
        request = folder.request(service.name, service.role, address, settings=settings)
        if plan.service:
            write_config(folder.service_folder(service.name) / CONFIG_FILE, **plan.service)
        invites.append(authority.admit(request, service.group, trainer=is_peer))
    for invite in invites:
        folder.accept(invite.model_copy(update={"roster": invites[-1].roster}))
    folder.write_operator_credential(authority.directory)


def _stock_peers(
    folder: Membership, peers: list[str], ratings: Ratings | None, level: str | None
) -> None:
    network_ca = folder.credential().network_ca
    home_of_user = _deal(ratings.users, peers) if ratings else np.array([], int)
    for number, peer in enumerate(peers):
        database = Database.create(folder.service_folder(peer) / "peer.db")
        store = RatingStore(database, Directory(folder.service_folder(peer), network_ca))
        if ratings:
            own = home_of_user == number
            cells = own[ratings.user_index]
            store.put(
                [ratings.users[at] for at in np.flatnonzero(own)],
                ratings.items,
                (np.cumsum(own) - 1)[ratings.user_index[cells]],
                ratings.item_index[cells],
                ratings.values[cells],
            )
        if level:
            grant_everyone(database, level_name=level)
        database.close()


def _deal(users: list[str], peers: list[str]) -> Ints:
    """By hash, where clients look first; in turn if users are too few for that to be even."""
    if len(users) < _USERS_FOR_HASHING * len(peers):
        return np.arange(len(users)) % len(peers)
    return np.array([peers.index(hashed_home(peers, user)) for user in users])
