"""`init`: a whole network in one folder, with a file's users dealt among its peers."""

import shutil
import string
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from trustveil.arrays.interactions import Interactions
from trustveil.arrays.rows import Ints, Scale
from trustveil.client.routing import hashed_home
from trustveil.errors import Conflict, InvalidInput
from trustveil.formats.catalogue import Items
from trustveil.formats.ratings import Ratings
from trustveil.network.authority import Authority
from trustveil.network.catalogue import Catalogue
from trustveil.network.config import CONFIG_FILE, write_config
from trustveil.network.directory import Directory
from trustveil.network.membership import Membership
from trustveil.network.ports import free_address
from trustveil.network.roster import Endpoint, Role
from trustveil.peer.sharing import grant_everyone, grant_pairs
from trustveil.peer.store import InteractionStore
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
    share: Literal["sums", "pairs", "rows"] = "sums"
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What `Settings` reads, as in a TOML file of settings."""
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
    history: Ratings | Interactions | None = None,
    items: Items | None = None,
    scale: Scale | None = None,
) -> Catalogue:
    """Fill a new or empty folder. After a failure it is empty again."""
    settings = Settings.parse(plan.settings, "the settings")
    if plan.peers and not plan.groups:
        raise InvalidInput("peers need at least one group")
    if isinstance(history, Ratings):
        scale = scale or history.scale
        history = history.interactions()
    if history and not plan.peers:
        raise InvalidInput("ratings and events need at least one peer to hold them")
    if root.exists() and (root.is_file() or any(root.iterdir())):
        raise Conflict(f"{root} is not empty; name a new folder")
    catalogue = _first_catalogue(history, items, scale)
    folder = Membership(make_private_folder(root))
    try:
        _enrol(folder, Authority.create(folder.authority_folder, catalogue), plan)
        peers = [service.name for service in plan.services() if service.role == Role.PEER]
        _fill_peers(folder, peers, history, plan, settings)
    except BaseException:
        for child in root.iterdir():
            shutil.rmtree(child)
        raise
    return catalogue


def _first_catalogue(
    history: Interactions | None, items: Items | None, scale: Scale | None
) -> Catalogue:
    """One that is made from users' histories is not public (R16), and gives no popularity."""
    if items:
        popularity = None if items.popularity is None else items.popularity.tolist()
        return Catalogue(public=True).extended(
            items.ids, items.titles, popularity, scale, items.attributes
        )
    return Catalogue(public=not history).extended(history.items if history else (), scale=scale)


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


def _fill_peers(
    folder: Membership,
    peers: list[str],
    history: Interactions | None,
    plan: Plan,
    settings: Settings,
) -> None:
    network_ca = folder.credential().network_ca
    home_of_row = _deal(history.users, peers)[history.user_index] if history else np.zeros(0)
    for number, peer in enumerate(peers):
        with closing(Database.create(folder.service_folder(peer) / "peer.db")) as database:
            directory = Directory(folder.service_folder(peer), network_ca)
            store = InteractionStore(database, directory, settings.events)
            if history:
                store.add(history.take(home_of_row == number), importing=True)
            if plan.share == "rows":
                grant_everyone(database, level_name=settings.preset)
            elif plan.share == "pairs":
                grant_pairs(database)


def _deal(users: list[str], peers: list[str]) -> Ints:
    """By hash, where clients look first; in turn if users are too few for that to be even."""
    if len(users) < _USERS_FOR_HASHING * len(peers):
        return np.arange(len(users)) % len(peers)
    return np.array([peers.index(hashed_home(peers, user)) for user in users])
