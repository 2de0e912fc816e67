"""Looking after a member's own services: health, recent calls, credentials and restores."""

import json
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any

from grpc_health.v1 import health_pb2
from grpc_health.v1.health_pb2_grpc import HealthStub

from trustveil.client.session import Session
from trustveil.errors import NotFound, TrustveilError, Unavailable
from trustveil.network.certificates import CERTIFICATE_LIFETIME
from trustveil.network.identity import Credential
from trustveil.network.roster import Role
from trustveil.storage.folder_lock import lock_holder
from trustveil.storage.records import Record
from trustveil.transport.concurrency import fan_out
from trustveil.wire.v1 import node_pb2
from trustveil.wire.v1.node_pb2_grpc import NodeServiceStub

_STATUS_SECONDS = 10


class IssuedCredentials(Record):
    serials: dict[str, tuple[str, ...]]


class Operations:
    def __init__(self, session: Session) -> None:
        self._session = session

    def is_healthy(self, name: str) -> bool:
        stub: Any = self._session.stub(name, HealthStub)
        try:
            answer = stub.Check(health_pb2.HealthCheckRequest(), timeout=_STATUS_SECONDS)
        except TrustveilError:
            return False
        return bool(answer.status == health_pb2.HealthCheckResponse.SERVING)

    def status(self, role: Role | None = None) -> list[dict[str, Any]]:
        """For each service: name, role, group, address, pid, healthy, and its own report."""
        services = {n: s for n, s in self._session.services.items() if role in (None, s.role)}
        reports, _ = fan_out(services, self._report, TrustveilError)
        folder = self._session.folder
        return [
            {
                **service.model_dump(mode="json"),
                "pid": lock_holder(folder.service_folder(name)) if folder else None,
                "healthy": name in reports,
                **reports.get(name, {}),
            }
            for name, service in services.items()
        ]

    def spans(self, request_id: str = "") -> list[node_pb2.Span]:
        """Recent calls at this member's services, oldest first. See `wire.requests.traced`."""
        request = node_pb2.ListSpansRequest(request_id=request_id)
        answers, _ = fan_out(self._session.services, lambda n: self._node(n).ListSpans(request))
        spans = (span for answer in answers.values() for span in answer.spans)
        return sorted(spans, key=lambda span: span.started)

    def confirm_restore(
        self, *names: str, journal: str | PathLike[str] | None = None, no_journal: bool = False
    ) -> dict[str, int]:
        """Let restored services release again, and say how many people each erased once more."""
        from trustveil.client.restore import confirm_restore

        return confirm_restore(self._session, names, journal, no_journal)

    def issue_credential(self, name: str, lifetime: timedelta = CERTIFICATE_LIFETIME) -> Credential:
        """Let an application read and change the users of this member's peers."""
        peers = [self._session.services[peer] for peer in self._session.router.peers]
        credential = self._session.require_folder().issue_credential(
            name, Role.APPLICATION, peers, self._session.identity.network_ca, lifetime
        )
        serials = self._issued()
        serials[name] = (*serials.get(name, ()), credential.holder.serial)
        IssuedCredentials(serials=serials).save(self._issued_file())
        return credential

    def revoke_credential(self, name: str) -> None:
        """Refuse every credential issued so far under this name."""
        serials = self._issued()
        if name not in serials:
            raise NotFound(f"no credential is named {name!r}; issued: {', '.join(serials) or '-'}")
        request = node_pb2.RevokeCredentialsRequest(serials=serials[name])
        peers = self._session.own(Role.PEER)
        _, missing = fan_out(peers, lambda peer: self._node(peer).RevokeCredentials(request))
        if missing:
            raise Unavailable(
                f"{', '.join(missing)} did not answer and will still accept {name}; "
                "run `trustveil up` and revoke it again"
            )

    def _issued(self) -> dict[str, tuple[str, ...]]:
        path = self._issued_file()
        return dict(IssuedCredentials.load(path).serials) if path.exists() else {}

    def _issued_file(self) -> Path:
        return self._session.require_folder().operator_folder / "credentials.json"

    def _node(self, name: str) -> NodeServiceStub:
        return self._session.stub(name, NodeServiceStub)

    def _report(self, name: str) -> dict[str, Any]:
        answer = self._node(name).Status(node_pb2.StatusRequest(), timeout=_STATUS_SECONDS)
        return dict(json.loads(answer.json))
