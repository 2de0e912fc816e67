"""Puts the dashboard together: a node that also serves one operator's web page."""

import secrets
import threading
from functools import lru_cache

import uvicorn

from trustveil.client.client import Client
from trustveil.client.session import Session
from trustveil.dashboard.app import create_app
from trustveil.errors import NotFound, Unavailable
from trustveil.network.member_folder import OPERATOR_FILE
from trustveil.network.ports import listen_on
from trustveil.runtime.node import Node
from trustveil.runtime.server import Server


def mount(node: Node, server: Server) -> None:
    credential = node.folder / OPERATOR_FILE

    @lru_cache(maxsize=1)
    def connect(written: int) -> Client:
        return Client(Session.open(credential))

    def client() -> Client:
        """Follows the credential file, which is rewritten when the member's services change."""
        if not credential.exists():
            raise NotFound(f"the dashboard was given no operator credential at {credential}")
        return connect(credential.stat().st_mtime_ns)

    token = secrets.token_urlsafe(24)
    try:
        socket = listen_on(node.config.web)
    except OSError as error:
        raise Unavailable(
            f"cannot serve the page on {node.config.web}: {error.strerror}; change `web` in "
            f"{node.config_file}"
        ) from None
    config = uvicorn.Config(
        create_app(node, client, token),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
    )
    threading.Thread(target=uvicorn.Server(config).run, args=([socket],), daemon=True).start()
    origin = loopback_origin(*socket.getsockname()[:2])
    node.report("page", lambda: f"{origin}/?token={token}")


def loopback_origin(host: str, port: int | str) -> str:
    return f"http://{'[::1]' if ':' in host else '127.0.0.1'}:{port}"
