"""Runs the HTTP service, and follows its key and certificate files as they are renewed."""

import gc
import ssl
import threading
from pathlib import Path

import uvicorn

from trustveil.api.app import create_app
from trustveil.api.guard import Guard, Tracing
from trustveil.api.peers import Peers
from trustveil.api.protocol import BoundedProtocol
from trustveil.client.client import Client
from trustveil.client.session import Session
from trustveil.errors import InvalidInput, TrustveilError, Unavailable
from trustveil.network.config import read_http_config
from trustveil.network.identity import GatewayCredential
from trustveil.network.member_folder import HTTP
from trustveil.network.ports import listen_on
from trustveil.network.rehearsal import ANY_PORTS, Rehearsal
from trustveil.runtime.metrics import serve_metrics
from trustveil.runtime.telemetry import log
from trustveil.storage.faults import clear_fault, open_faults
from trustveil.transport.concurrency import in_background

_GRACE_SECONDS = 5
_IDLE_SECONDS = 75
"""Longer than a proxy usually keeps a connection, so that it never reuses a closed one."""
_WATCH_SECONDS = 1


class HttpService:
    name = HTTP

    def __init__(self, config_file: Path) -> None:
        self.folder, self.stopping = config_file.parent, threading.Event()
        config = self._config = read_http_config(config_file)
        self._rehearsal = Rehearsal.find(self.folder)
        if self._rehearsal:
            apart = {"listen": self._rehearsal.address_of(HTTP), "certificate": None, "key": None}
            config = self._config = config.model_copy(update=apart | ANY_PORTS)
        self._credential = GatewayCredential.load(config.credential)
        self._peers = Peers(self._connect())
        guard = Guard(self._credential.member_ca, config.calls_per_second)
        self._server = uvicorn.Server(
            uvicorn.Config(
                Tracing(create_app(self._peers, guard)),
                http=BoundedProtocol,
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=_IDLE_SECONDS,
                timeout_graceful_shutdown=_GRACE_SECONDS,
                ssl_certfile=config.certificate,
                ssl_keyfile=config.key,
            )
        )
        try:
            self._server.config.load()
        except OSError as error:
            raise InvalidInput(
                f"{config.certificate} and {config.key} are not a TLS certificate and its key "
                f"in PEM ({error.strerror})"
            ) from None
        self._tls_files = self._read_tls_files()
        try:
            self._socket = listen_on(config.listen)
        except OSError as error:
            raise Unavailable(
                f"cannot listen on {config.listen} ({error.strerror}); change `listen` in "
                f"{config_file}"
            ) from None
        self._fields = {"url": config.public_url}
        if config.metrics:
            self._fields["metrics"] = serve_metrics(
                config.metrics, lambda: {"own": self._credential.certificate}, open_faults
            )

    def run(self) -> None:
        log.info("serving", extra={"fields": self._fields})
        in_background(self._watch)
        gc.freeze()  # A full collection of what start-up made would stall every request.
        self._server.run([self._socket])

    def _connect(self) -> Client:
        return Client(Session(self._credential, self._credential.services, None, self._rehearsal))

    def _watch(self) -> None:
        failure = ""
        while not self.stopping.wait(_WATCH_SECONDS):
            try:
                self._follow_files()
            except (TrustveilError, OSError) as error:
                if str(error) != failure:
                    log.warning("keeping the keys in use: %s", failure := str(error))
        self._server.should_exit = True

    def _follow_files(self) -> None:
        stored = GatewayCredential.load(self._config.credential)
        clear_fault(self._config.credential)
        if stored.certificate != self._credential.certificate:
            self._credential = stored
            self._peers.client = self._connect()
        if (files := self._read_tls_files()) != self._tls_files:
            assert self._server.config.ssl and self._config.certificate
            # On a spare context first: a pair that is half replaced would spoil the one in use.
            for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self._server.config.ssl):
                context.load_cert_chain(self._config.certificate, self._config.key)
            self._tls_files = files
            log.info("the TLS certificate was renewed")

    def _read_tls_files(self) -> list[bytes]:
        return [path.read_bytes() for path in (self._config.certificate, self._config.key) if path]
