"""The page that Prometheus reads, and /health beside it for a container's check."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from prometheus_client import Gauge, make_wsgi_app, start_http_server

from trustveil.errors import TrustveilError, Unavailable
from trustveil.network.certificates import validity
from trustveil.network.roster import split_address

_EXPIRY = Gauge(
    "trustveil_certificate_expiry_timestamp_seconds", "When a certificate ends", ["certificate"]
)
_FAULTS = Gauge("trustveil_faults", "Damaged files, a full disk or an expired certificate")


def serve_metrics(
    address: str,
    certificates: Callable[[], Mapping[str, str]],
    faults: Callable[[], Sequence[TrustveilError]],
) -> str:
    """Start serving, and give the page's URL. `certificates` gives today's PEM for each label."""
    for label in certificates():
        _EXPIRY.labels(label).set_function(partial(_expiry, certificates, label))
    _FAULTS.set_function(lambda: len(faults()))
    metrics = make_wsgi_app()

    def app(environ: dict[str, Any], start_response: Callable[..., object]) -> Iterable[bytes]:
        if environ["PATH_INFO"] != "/health":
            return list(metrics(environ, start_response))
        status = "503 Service Unavailable" if faults() else "200 OK"
        start_response(status, [("Content-Type", "text/plain")])
        return [status.encode()]

    host, port = split_address(address)
    try:
        server, _ = start_http_server(port, host)
    except OSError as error:
        raise Unavailable(f"cannot serve metrics on {address}: {error.strerror}") from None
    server.set_app(app)
    return f"http://{address.rpartition(':')[0]}:{server.server_port}/metrics"


def _expiry(certificates: Callable[[], Mapping[str, str]], label: str) -> float:
    return validity(certificates()[label]).ends.timestamp()
