"""What `up` sees to before it starts anything: ports, certificates and the newest documents."""

from collections.abc import Callable
from contextlib import closing, suppress

from trustveil.client.administration import Administration, Undelivered
from trustveil.client.operations import Operations
from trustveil.client.session import Session
from trustveil.errors import Conflict, TrustveilError
from trustveil.network.config import CONFIG_FILE, read_config, read_http_config, write_http_config
from trustveil.network.member_folder import HTTP, RENEWAL
from trustveil.network.membership import Membership
from trustveil.network.ports import free_address, is_free
from trustveil.network.rehearsal import REHEARSAL_FILE, Rehearsal
from trustveil.storage.records import add_checksums


def prepare(folder: Membership, stopped: list[str], tell: Callable[[str], object]) -> None:
    """A fault in one service's files is left for that service to report as it starts."""
    for pattern in ("authority", "authority/requests", "operator", "recipients/*"):
        for records in folder.root.glob(pattern):
            add_checksums(records)
    for name in folder.recipient_names():
        with suppress(TrustveilError):
            folder.directory_of(name)  # Which drops a catalogue that 0.1.0 handed out.
    folder.renew_own_credentials()
    if rehearsal := folder.rehearsal():
        _set_apart(folder, rehearsal, stopped)
        tell(
            f"{folder.root} is a restored or copied folder. Until it is confirmed, it runs on "
            "other ports and calls no live service."
        )
        return
    folder.attach()
    services = [name for name in stopped if name not in (HTTP, RENEWAL)]
    for name in services:
        _leave_taken_port(folder, name, tell)
    if HTTP in stopped:
        _leave_taken_http_port(folder, tell)
    if folder.holds_authority():
        if folder.authority().due(folder.certificates()):
            tell(f"Renewed the certificates of {', '.join(Administration(folder).renew_due())}.")
        newest = folder.directory()
        for name in services:
            with suppress(TrustveilError):
                directory = folder.directory_of(name)
                directory.verify()
                directory.copy_from(newest)


def _set_apart(folder: Membership, rehearsal: Rehearsal, stopped: list[str]) -> None:
    live = folder.credential().services
    addresses = dict(rehearsal.addresses)
    names = [*folder.service_names(), *([HTTP] if folder.http_folder.is_dir() else [])]
    for name in names:
        if name not in addresses or (name in stopped and not is_free(addresses[name])):
            addresses[name] = free_address({*addresses.values(), *(s.address for s in live)})
    apart = Rehearsal(location=rehearsal.location, addresses=addresses)
    for home in (*map(folder.process_folder, names), folder.operator_folder):
        apart.save(home / REHEARSAL_FILE)


def _leave_taken_port(folder: Membership, name: str, tell: Callable[[str], object]) -> None:
    try:
        listen = read_config(folder.service_folder(name) / CONFIG_FILE)[0].listen
    except (TrustveilError, OSError):
        return
    if is_free(listen):
        return
    with closing(Session.open(folder.root)) as session:
        if Operations(session).is_healthy(name):
            raise Conflict(
                f"{name} is running already at {listen}, from another copy of this folder; "
                "stop that one first"
            )
    if folder.holds_authority() and _may_move(listen):
        address = _free_address(folder)
        with suppress(Undelivered):  # The service takes the new roster along as it starts.
            Administration(folder).change(name, address=address)
        tell(
            f"Moved {name} to {address}, as another program has {listen}. Credential files made "
            "earlier name the old address, so make them again; tokens still work."
        )


def _leave_taken_http_port(folder: Membership, tell: Callable[[str], object]) -> None:
    path = folder.http_folder / CONFIG_FILE
    with suppress(TrustveilError, OSError):
        config = read_http_config(path)
        if _may_move(config.listen) and not config.url and not is_free(config.listen):
            write_http_config(path, listen=_free_address(folder))
            tell(
                f"Moved HTTP to {read_http_config(path).public_url}, as another program has "
                f"{config.listen}. Give your applications the new URL; their tokens still work."
            )


def _may_move(address: str) -> bool:
    """Others may have been told of any address but those that `init` chooses."""
    return address.startswith("127.0.0.1:")


def _free_address(folder: Membership) -> str:
    return free_address({member.address for member in folder.directory().roster.entries})
