"""`check`: verifies everything that a member's folder, or one service's, has stored (R17)."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeAlias

from trustveil.errors import NotFound, TrustveilError
from trustveil.network.config import CONFIG_FILE, read_config
from trustveil.network.directory import Directory
from trustveil.network.identity import IDENTITY_FILE, MemberIdentity
from trustveil.network.member_folder import PENDING_FILE, MemberFolder
from trustveil.network.roster import ROLES_WITHOUT_CATALOGUE, Role
from trustveil.storage import database
from trustveil.storage.blobs import blob_path, verify_blob
from trustveil.storage.erasures import JOURNAL_FILE, parse_journal
from trustveil.storage.faults import damaged, missing, naming_faults
from trustveil.storage.records import checked_fields
from trustveil.storage.service_state import BLOB_FOLDER, expected_database

Check: TypeAlias = Callable[[], object]
_RECORDS = ("authority/**/*.json", "operator/*.json", "http/*.json", "services/*/*.json")


def find_faults(folder: Path, blobs_and_journal: bool = True) -> list[str]:
    """A sentence for each file that is missing or damaged. Services may be running."""
    faults = []
    for check in _checks(folder, blobs_and_journal):
        try:
            check()
        except TrustveilError as error:
            faults.append(str(error))
    return list(dict.fromkeys(faults))


def service_folders(folder: Path) -> list[Path]:
    """The folders of a member's services, or the folder itself if it is one service's."""
    if _is_member_folder(folder):
        return _joined(folder / "services")
    if any((folder / name).exists() for name in (CONFIG_FILE, IDENTITY_FILE, "roster")):
        return [folder]
    raise NotFound(f"{folder} is neither a member's folder nor a service's")


def named_blobs(sql: sqlite3.Connection) -> list[str]:
    if not sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'parts'").fetchall():
        return []
    return [name for (name,) in sql.execute("SELECT DISTINCT file FROM parts")]


def verify_stored_blob(folder: Path, name: str) -> Path:
    path = blob_path(folder, name)
    if path.name != name:
        return verify_blob(folder, name)
    # Files from 0.1.0 have no checksum until their service first starts.
    if not path.is_file():
        raise missing(path)
    return path


def _checks(folder: Path, blobs_and_journal: bool) -> Iterator[Check]:
    for service in service_folders(folder):
        yield partial(_check_service, service)
    if _is_member_folder(folder):
        yield partial(_check_operator, MemberFolder(folder))
        for recipient in _joined(folder / "recipients"):
            yield partial(_check_member, recipient, recipient / IDENTITY_FILE)
    for pattern in _RECORDS if _is_member_folder(folder) else ["*.json"]:
        yield from (partial(_check_record, path) for path in sorted(folder.glob(pattern)))
    if blobs_and_journal:
        for service in service_folders(folder):
            if (service / BLOB_FOLDER).exists() or (service / "owner.db").exists():
                yield from _blob_checks(service)
        if (journal := folder / JOURNAL_FILE).exists():
            yield lambda: parse_journal(journal.read_bytes(), journal)


def _is_member_folder(folder: Path) -> bool:
    return any((folder / name).is_dir() for name in ("operator", "services", "authority"))


def _joined(parent: Path) -> list[Path]:
    """Leaves out members that wait for an invite, and the empty folders that Compose mounts on."""
    folders = sorted(path for path in parent.glob("*") if path.is_dir() and any(path.iterdir()))
    return [path for path in folders if not (path / PENDING_FILE).exists()]


def _check_service(folder: Path) -> None:
    config, _ = read_config(_existing(folder / CONFIG_FILE))
    # The folder of a Swarm stack names the path at which a container sees its keys.
    identity = config.identity if config.identity.exists() else folder / IDENTITY_FILE
    role = _check_member(config.data, identity)
    for trace in config.data.glob("*.trace"):  # It marks a record that must not go missing.
        _existing(trace.with_suffix(".json"))
    if path := expected_database(config.data, role):
        database.verify(path)


def _check_member(folder: Path, identity_file: Path) -> Role:
    identity = MemberIdentity.load(identity_file)
    _check_documents(
        folder, identity.network_ca, identity.holder.role not in ROLES_WITHOUT_CATALOGUE
    )
    return identity.holder.role


def _check_operator(folder: MemberFolder) -> None:
    _existing(folder.operator_folder / "ca.json")
    _existing(folder.credential_file)
    network_ca = folder.credential().network_ca
    if folder.holds_authority():
        _existing(folder.authority_folder / "ca.json")
        _check_documents(folder.authority_folder, network_ca, needs_catalogue=True)


def _check_documents(folder: Path, network_ca: str, needs_catalogue: bool) -> None:
    directory = Directory(folder, network_ca)
    directory.keeps_catalogue = needs_catalogue
    directory.verify()


def _check_record(path: Path) -> None:
    try:
        checked_fields(path.read_bytes())
    except ValueError:
        raise damaged(path, "it does not match its checksum") from None


def _blob_checks(service: Path) -> Iterator[Check]:
    def names() -> list[str]:
        path = service / "owner.db"
        with naming_faults(path), closing(database.connect(_existing(path), "ro")) as sql:
            return named_blobs(sql)

    def check(name: str) -> None:
        try:
            verify_stored_blob(service / BLOB_FOLDER, name)
        except TrustveilError:
            if name in names():  # A running owner may have just removed its table.
                raise

    try:
        if (service / "owner.db").exists() and (service / "owner.db").stat().st_size:
            yield from (partial(check, name) for name in names())
    except TrustveilError:
        return  # The check of the database has said why.


def _existing(path: Path) -> Path:
    if not path.exists():
        raise missing(path)
    return path
