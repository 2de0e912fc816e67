"""Recommendations without pooling ratings, and one table released at several trust levels."""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trustveil.client.client import Client


def connect(where: str | PathLike[str]) -> "Client":
    """A client for a cluster's or member's folder, or for a file from `trustveil credential`."""
    # Imported here so that `trustveil --help` loads neither gRPC nor NumPy.
    from pathlib import Path

    from trustveil.client.client import Client
    from trustveil.client.session import Session

    return Client(Session.open(Path(where)))


def check(where: str | PathLike[str]) -> list[str]:
    """A sentence for each file of a folder or a backup that is damaged or missing."""
    from pathlib import Path

    from trustveil.cluster.backup import check_archive
    from trustveil.cluster.integrity import find_faults

    return find_faults(path) if (path := Path(where)).is_dir() else check_archive(path)
