"""Looking after a member's own services: health, partners, recent calls, credentials, restores."""

import json
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import timedelta
from os import PathLike
from typing import TYPE_CHECKING, Any

from grpc_health.v1 import health_pb2
from grpc_health.v1.health_pb2_grpc import HealthStub

from trustveil.client.session import Session
from trustveil.errors import Conflict, TrustveilError, Unavailable
from trustveil.network.identity import Credential
from trustveil.network.member_folder import HTTP, RENEWAL
from trustveil.network.roster import Role, Scope, is_loopback
from trustveil.storage.folder_lock import lock_holder
from trustveil.storage.restore_mark import RESTORED_FILE
from trustveil.transport.concurrency import fan_out
from trustveil.wire.v1 import node_pb2
from trustveil.wire.v1.node_pb2_grpc import NodeServiceStub

if TYPE_CHECKING:
    from trustveil.client.credentials import Credentials, IssuedCredential
    from trustveil.client.restore import Confirmed
    from trustveil.transport.gossip import Contact

_STATUS_SECONDS = 10
_MOVE_SECONDS = 120


class Operations:
    def __init__(self, session: Session) -> None:
        self._session = session

    def is_healthy(self, name: str) -> bool:
        return self.failure_of(name) is None

    def failure_of(self, name: str) -> TrustveilError | None:
        """Why the service is not serving, if it is not."""
        try:
            stub: Any = self._session.stub(name, HealthStub)
            answer = stub.Check(health_pb2.HealthCheckRequest(), timeout=_STATUS_SECONDS)
        except TrustveilError as error:
            return error
        return None if answer.status == answer.SERVING else Unavailable(f"{name} is stopping")

    def status(self, role: Role | None = None) -> list[dict[str, Any]]:
        """For each service: name, role, group, address, pid, healthy, faults and its own report."""
        services = {n: s for n, s in self._session.services.items() if role in (None, s.role)}
        reports, _ = fan_out(services, self._report_or_fault)
        return [
            {
                **service.model_dump(mode="json"),
                "pid": self._pid(name),
                "healthy": not reports[name].get("faults"),
                **reports[name],
            }
            for name, service in services.items()
        ]

    def local_processes(self) -> list[dict[str, Any]]:
        """As `status`, for the HTTP service and the renewal process if they were started here."""
        from trustveil.network.process_files import ProcessFiles

        folder, reports = self._session.require_folder(), []
        for name in (HTTP, RENEWAL):
            if ProcessFiles(folder.root, name).log.exists():
                pid = self._pid(name)
                stopped = Unavailable(f"{name} is not running", "start-services")
                fault = None if pid else self._start_failure(name) or stopped
                report = {"name": name, "role": name, "pid": pid, "healthy": bool(pid)}
                if name == HTTP and pid:
                    report["address"] = self._credentials().url()
                reports.append(report | _as_faults(fault))
        return reports

    def partners(self) -> list["Contact"]:
        """Whether the services of other members answer now, as this member's own find them."""
        from trustveil.client.administration import Administration
        from trustveil.transport.gossip import Contact

        folder, own = self._session.require_folder(), self._session.services
        names = [name for name in folder.directory().roster.services if name not in own]
        if not names or self._session.rehearsal:
            return []
        for name in own:
            with suppress(TrustveilError):
                return [Contact(**found) for found in self._report(name, names).get("partners", ())]
        if folder.holds_authority():
            return [found for found in Administration(folder).sync() if found.name in names]
        return []

    def spans(self, request_id: str = "") -> list[node_pb2.Span]:
        """Recent calls at this member's services, oldest first. See `requests.traced`."""
        request = node_pb2.ListSpansRequest(request_id=request_id)
        answers, _ = fan_out(self._session.services, lambda n: self._node(n).ListSpans(request))
        spans = (span for answer in answers.values() for span in answer.spans)
        return sorted(spans, key=lambda span: span.started)

    def confirm_restore(
        self,
        *names: str,
        journal: str | PathLike[str] | None = None,
        no_journal: bool = False,
        allow_second_draw: bool = False,
    ) -> dict[str, "Confirmed"]:
        """Let restored services release again, and say what each applied again from the journal.

        A restored or copied folder then takes the original's place, at the real addresses.
        """
        from trustveil.client.restore import confirm_restore

        session, rehearsal = self._session, self._session.rehearsal
        if rehearsal is None:
            return confirm_restore(session, names, journal, no_journal, allow_second_draw)
        folder, confirmed = session.require_folder(), {}
        live = folder.credential().services
        if rehearsal.addresses or any(is_loopback(s.address) for s in live if s.address):
            self._require_original_stopped()
        else:
            session.end_rehearsal()  # Its services run in containers, at their real addresses.
        if (folder.root / RESTORED_FILE).exists():
            confirmed = confirm_restore(session, names, journal, no_journal, allow_second_draw)
        if not (folder.root / RESTORED_FILE).exists():
            moving = {name: pid for name in rehearsal.addresses if (pid := self._pid(name))}
            folder.attach()
            self._await_restarts(moving)
        return confirmed

    def issue_credential(
        self,
        name: str,
        lifetime: timedelta | None = None,
        *,
        scope: Scope | str = Scope.WRITE,
        url: str | None = None,
    ) -> Credential:
        """Let an application call this member's peers, over gRPC or with its token over HTTP."""
        return self._credentials().issue(name, scope, lifetime, url)

    def list_credentials(self) -> list["IssuedCredential"]:
        return self._credentials().issued()

    def revoke_credential(self, name: str) -> None:
        """Refuse every credential issued so far under this name."""
        self._credentials().revoke(name)

    def _credentials(self) -> "Credentials":
        from trustveil.client.credentials import Credentials

        return Credentials(self._session)

    def _require_original_stopped(self) -> None:
        credential = self._session.require_folder().credential()
        with closing(Session(credential, credential.services)) as live:
            answers, _ = fan_out(live.services, Operations(live).is_healthy)
        if running := [name for name, answered in answers.items() if answered]:
            raise Conflict(
                f"the original {running[0]} is still running, and two of it would each draw "
                "noise and spend budget; stop the original folder for good first"
            )

    def _await_restarts(self, pids: dict[str, int]) -> None:
        deadline = time.monotonic() + _MOVE_SECONDS
        for name, pid in pids.items():
            while self._pid(name) in (None, pid) or not (name == HTTP or self.is_healthy(name)):
                failure = self._start_failure(name)
                if failure or time.monotonic() > deadline:
                    cause = failure or f"{name} does not answer at its real address"
                    raise Unavailable(f"the folder is live now, but {cause}", "start-services")
                time.sleep(0.05)

    def _pid(self, name: str) -> int | None:
        folder = self._session.folder
        return lock_holder(folder.process_folder(name)) if folder else None

    def _node(self, name: str) -> NodeServiceStub:
        return self._session.stub(name, NodeServiceStub)

    def _report(self, name: str, partners: Sequence[str] = ()) -> dict[str, Any]:
        request = node_pb2.StatusRequest(partners=partners)
        return dict(json.loads(self._node(name).Status(request, timeout=_STATUS_SECONDS).json))

    def _report_or_fault(self, name: str) -> dict[str, Any]:
        try:
            return self._report(name)
        except TrustveilError as error:
            return _as_faults(self._start_failure(name) or error)

    def _start_failure(self, name: str) -> TrustveilError | None:
        from trustveil.network.process_files import ProcessFiles

        folder = self._session.folder
        return ProcessFiles(folder.root, name).failure() if folder and not self._pid(name) else None


def _as_faults(fault: TrustveilError | None) -> dict[str, Any]:
    return {"faults": [str(fault)], "remedies": {str(fault): fault.remedy}} if fault else {}
