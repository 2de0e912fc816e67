"""The credentials of a member's own applications: a certificate for gRPC and a token for HTTP."""

import hashlib
from collections.abc import Iterator, Set
from contextlib import contextmanager
from datetime import datetime, timedelta

from filelock import FileLock

from trustveil.client.session import Session
from trustveil.common.validation import Validated
from trustveil.errors import InvalidInput, NotFound, TrustveilError, Unavailable
from trustveil.network.certificates import LOCAL_LIFETIME
from trustveil.network.config import CONFIG_FILE, read_http_config
from trustveil.network.identity import Credential
from trustveil.network.member_folder import HTTP
from trustveil.network.roster import Role, Scope
from trustveil.network.tokens import issue_token
from trustveil.storage.folder_lock import LOCK_FILE
from trustveil.storage.records import Fields, Record
from trustveil.transport.concurrency import fan_out
from trustveil.wire.v1 import node_pb2
from trustveil.wire.v1.node_pb2_grpc import NodeServiceStub

_REVOKE_SECONDS = 10


class IssuedCredential(Validated):
    name: str
    serial: str
    scope: Scope = Scope.ADMIN
    expires: datetime | None = None
    token_sha256: str | None = None
    """Tells which credential a token belongs to, without being of any use as one."""
    revoked: bool = False


def _one_entry_each(fields: Fields) -> Fields:
    named = fields["serials"].items()
    return {"entries": [{"name": name, "serial": s} for name, serials in named for s in serials]}


class IssuedCredentials(Record):
    MIGRATIONS = (_one_entry_each,)

    entries: tuple[IssuedCredential, ...] = ()


class Credentials:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._folder = session.require_folder()
        self._file = self._folder.operator_folder / "credentials.json"

    def issue(
        self,
        name: str,
        scope: Scope | str = Scope.WRITE,
        lifetime: timedelta | None = None,
        url: str | None = None,
    ) -> Credential:
        if scope not in tuple(Scope):
            raise InvalidInput(f"there is no scope {scope!r}, only {', '.join(Scope)}")
        session, folder = self._session, self._folder
        peers = [session.services[peer] for peer in session.router.peers]
        credential = folder.issue_credential(
            name,
            Role.APPLICATION,
            peers,
            session.identity.network_ca,
            lifetime or LOCAL_LIFETIME,
            Scope(scope),
        )
        holder = credential.holder
        token, url = issue_token(holder, folder.member_ca()), url or self.url()
        with self._editing() as entries:
            entries.append(
                IssuedCredential(
                    name=name,
                    serial=holder.serial,
                    scope=holder.scope,
                    expires=holder.expires,
                    token_sha256=hashlib.sha256(token.encode()).hexdigest(),
                )
            )
        return credential.model_copy(update={"token": token, "url": url})

    def url(self) -> str:
        """Where the HTTP service answers."""
        self._folder.renew_own_credentials()
        if (rehearsal := self._session.rehearsal) is not None:
            return f"http://{rehearsal.address_of(HTTP)}"
        return read_http_config(self._folder.http_folder / CONFIG_FILE).public_url

    def issued(self) -> list[IssuedCredential]:
        return list(IssuedCredentials.load(self._file).entries) if self._file.exists() else []

    def revoke(self, name: str) -> None:
        """Refuse every credential issued so far under this name."""
        with self._editing() as entries:
            if name not in (names := dict.fromkeys(entry.name for entry in entries)):
                raise NotFound(
                    f"no credential is named {name!r}; issued: {', '.join(names) or '-'}"
                )
            entries[:] = [
                entry.model_copy(update={"revoked": True}) if entry.name == name else entry
                for entry in entries
            ]
        if missing := self.repeat_revocations():
            raise Unavailable(
                f"{', '.join(missing)} did not answer, and will refuse {name} only once told",
                "repeat-revocation",
            )

    def note_revoked(self, serials: Set[str]) -> None:
        """Bring a restored list up to date with what the peers refuse, and tell all of them."""
        with self._editing() as entries:
            entries[:] = [
                entry.model_copy(update={"revoked": True}) if entry.serial in serials else entry
                for entry in entries
            ]
        self.repeat_revocations()

    def repeat_revocations(self) -> list[str]:
        """Tell every peer, new and restored ones too. Gives those that did not answer."""
        serials = [entry.serial for entry in self.issued() if entry.revoked]
        request = node_pb2.RevokeCredentialsRequest(serials=serials)

        def tell(peer: str) -> None:
            stub = self._session.stub(peer, NodeServiceStub)
            stub.RevokeCredentials(request, timeout=_REVOKE_SECONDS)

        return fan_out(self._session.own(Role.PEER) if serials else (), tell, TrustveilError)[1]

    @contextmanager
    def _editing(self) -> Iterator[list[IssuedCredential]]:
        with FileLock(self._folder.operator_folder / LOCK_FILE, mode=0o600):
            entries = self.issued()
            yield entries
            IssuedCredentials(entries=tuple(entries)).save(self._file)
