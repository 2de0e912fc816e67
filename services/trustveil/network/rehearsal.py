"""Keeps a restored or copied folder away from the live services, whose keys it holds too.

Such a folder is detached. Its services run on other loopback ports and call only each other,
which is a rehearsal, until the operator confirms that the folder takes the original's place.
"""

from pathlib import Path
from typing import Self, TypeVar

from trustveil.errors import Unavailable
from trustveil.network.roster import Endpoint
from trustveil.storage.records import Record

REHEARSAL_FILE = "rehearsal.json"
LOCATION_FILE = "location.json"
DETACHED = "detached"
"""The remedy of what a detached folder may not do."""
ANY_PORTS = {"metrics": "127.0.0.1:0", "web": "127.0.0.1:0"}
Located = TypeVar("Located", bound=Endpoint)


class Location(Record):
    """Where a folder lies. Moving it keeps the inode, and putting it back keeps the path."""

    path: Path
    inode: int

    @classmethod
    def of(cls, root: Path) -> Self:
        return cls(path=root.resolve(), inode=root.stat().st_ino)

    def is_at(self, root: Path) -> bool:
        return self.inode == root.stat().st_ino or self.path == root.resolve()


class Rehearsal(Record):
    location: Location
    """The detached folder's own, since a rehearsal can be copied in its turn."""
    addresses: dict[str, str]

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        path = folder / REHEARSAL_FILE
        return cls.load(path) if path.exists() else None

    def moved(self, endpoint: Located) -> Located:
        return endpoint.model_copy(update={"address": self.addresses.get(endpoint.name)})

    def locate(self, endpoint: Located) -> Located:
        self.address_of(endpoint.name)
        return self.moved(endpoint)

    def address_of(self, name: str) -> str:
        if name not in self.addresses:
            raise Unavailable(
                f"{self.location.path} is a restored or copied folder, so it does not call the "
                f"live {name}",
                DETACHED,
            )
        return self.addresses[name]
