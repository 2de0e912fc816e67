"""Puts the dashboard together: a node that also serves one operator's web page."""

import secrets
import threading
from functools import lru_cache

from flask import Flask
from waitress.server import MultiSocketServer, create_server

import trustveil
from trustveil.client.client import Client
from trustveil.dashboard.app import create_app
from trustveil.errors import NotFound, Unavailable
from trustveil.network.membership import OPERATOR_FILE
from trustveil.network.roster import split_address
from trustveil.runtime.node import Node
from trustveil.runtime.server import Server

_THREADS = 16
_MOST_BODY_BYTES = 1 << 16


def mount(node: Node, server: Server) -> None:
    credential = node.folder / OPERATOR_FILE

    @lru_cache(maxsize=1)
    def connect(written: int) -> Client:
        return trustveil.connect(credential)

    def client() -> Client:
        """Follows the credential file, which is rewritten when the member's services change."""
        if not credential.exists():
            raise NotFound(f"the dashboard was given no operator credential at {credential}")
        return connect(credential.stat().st_mtime_ns)

    token = secrets.token_urlsafe(24)
    try:
        origin = _serve(create_app(node, client, token), *split_address(node.config.web))
    except (OSError, ValueError) as error:
        raise Unavailable(
            f"cannot serve the page on {node.config.web}: {error}; change `web` in "
            f"{node.config_file}"
        ) from None
    node.report("page", lambda: f"{origin}/?token={token}")


def _serve(app: Flask, host: str, port: int) -> str:
    """Start serving, and give the loopback origin at which the page answers."""
    web = create_server(
        app, host=host, port=port, threads=_THREADS, max_request_body_size=_MOST_BODY_BYTES
    )
    threading.Thread(target=web.run, daemon=True).start()
    # A name such as localhost may stand for several addresses.
    if isinstance(web, MultiSocketServer):
        return loopback_origin(*web.effective_listen[0])
    return loopback_origin(*web.getsockname())


def loopback_origin(host: str, port: int | str) -> str:
    """An IPv6 listener takes no IPv4 connections, even on the wildcard address."""
    return f"http://{'[::1]' if ':' in host else '127.0.0.1'}:{port}"
