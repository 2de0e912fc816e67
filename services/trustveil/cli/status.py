"""What `status` prints."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from trustveil.cli import output
from trustveil.cli.main import advice
from trustveil.client.client import Client
from trustveil.errors import StorageFault, TrustveilError
from trustveil.network.certificates import expiry_warning, validity
from trustveil.network.membership import Membership
from trustveil.network.rehearsal import DETACHED
from trustveil.network.roster import Role, Roster
from trustveil.transport.gossip import FIRST_RELEASE, Contact

_COLUMNS = ["name", "role", "group", "address", "pid", "healthy", "users"]
_BUDGET = ["epsilon_spent", "epsilon_remaining"]
_CLOCK_WARNING_SECONDS = 600
_UNTIL_UPGRADED = {
    Role.PEER: "it cannot train the model with upgraded peers, and ",
    Role.SUPERPEER: "it cannot add up pair counts, and ",
    Role.OWNER: "upgraded recipients cannot fetch its tables, and ",
}


def show_status(client: Client, as_json: bool) -> None:
    services, folder = client.status(), client.session.folder
    local: list[dict[str, Any]] = []
    partners: list[Contact] = []
    warnings = [said for service in services for said in _said(service, "warnings")]
    if folder:
        local = client.operations.local_processes()
        try:
            partners = client.operations.partners()
            roster = folder.directory().roster
            warnings += [*_folder_warnings(client, folder), *partner_warnings(partners, roster)]
        except StorageFault as fault:
            warnings.append(fault)
    if as_json:
        listed = [asdict(partner) | {"healthy": not partner.problem} for partner in partners]
        output.emit_json({"services": services, "processes": local, "partners": listed})
    else:
        _draw(services, local, partners)
    faults = [said for service in (*services, *local) for said in _said(service, "faults")]
    if not any(service["healthy"] for service in services):
        faults = [fault for fault in faults if fault.remedy != "service-stopped"]
    for label, problems in (("Fault", faults), ("Warning", warnings)):
        for line in dict.fromkeys(map(advice, problems)):
            output.say(f"{label}: {line}")


def _draw(
    services: list[dict[str, Any]], local: list[dict[str, Any]], partners: list[Contact]
) -> None:
    budgeted = any("budget" in service for service in services)
    records = [
        service
        | service.get("budget", {})
        | {"expires": service.get("certificate_expires", "")[:10] or None}
        for service in services
    ]
    output.emit_records(records, _COLUMNS + _BUDGET * budgeted + ["expires"])
    for page in filter(None, (service.get("page") for service in services)):
        output.say(f"Dashboard: {page}")
    for url in filter(None, (process.get("address") for process in local)):
        output.say(f"HTTP: {url}")
    if partners:
        states = (f"{p.name} ({'no answer' if p.problem else p.software})" for p in partners)
        output.say(f"Partners: {', '.join(states)}")


def _said(report: dict[str, Any], key: str) -> list[TrustveilError]:
    remedies = report.get("remedies", {})
    return [TrustveilError(text, remedies.get(text, "")) for text in report.get(key, ())]


def _folder_warnings(client: Client, folder: Membership) -> Iterator[TrustveilError]:
    if client.session.rehearsal:
        yield TrustveilError(f"{folder.root} is a restored or copied folder", DETACHED)
    # From the roster too: a service whose certificate has expired cannot be asked.
    members = folder.directory().roster.entries
    ours = (m for m in members if folder.holds_authority() or folder.holds(m.name))
    identity = client.session.identity
    warnings = [
        *(expiry_warning(member.name, member.expires) for member in ours),
        expiry_warning("the operator", identity.holder.expires, "renew-own"),
        expiry_warning("the network's CA", validity(identity.network_ca).ends, "none"),
    ]
    latest = {entry.name: entry for entry in client.operations.list_credentials()}
    warnings += (
        expiry_warning(f"the application {name}", entry.expires, "new-credential")
        for name, entry in latest.items()
        if entry.expires and not entry.revoked
    )
    yield from filter(None, warnings)


def partner_warnings(partners: list[Contact], roster: Roster) -> Iterator[TrustveilError]:
    for partner in partners:
        if partner.problem:
            yield TrustveilError(partner.problem)
        elif partner.software == FIRST_RELEASE and partner.clock_ahead is None:
            loss = _UNTIL_UPGRADED.get(roster.member(partner.name).role, "")
            yield TrustveilError(
                f"{partner.name} runs Trustveil {FIRST_RELEASE}; until it is upgraded, {loss}"
                "its certificate is not renewed by itself"
            )
        elif abs(ahead := partner.clock_ahead or 0) > _CLOCK_WARNING_SECONDS:
            yield TrustveilError(
                f"the clock of {partner.name} is {abs(ahead) / 60:,.0f} minutes "
                f"{'ahead of' if ahead > 0 else 'behind'} ours",
                "check-clocks",
            )
