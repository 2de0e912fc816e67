"""What a service tells its operator about calls: logs, metrics and spans. Never their content."""

import json
import logging
import traceback
from collections import deque
from datetime import UTC, datetime
from functools import cache
from logging.handlers import RotatingFileHandler
from pathlib import Path

from prometheus_client import Counter, Histogram

from trustveil.transport.requests import current_request
from trustveil.wire.v1 import node_pb2

_SPANS_KEPT = 2000
_LOG_BYTES = 20 * 2**20
_ROUTINE = (
    "Health/",
    "NodeService/Sync",
    "NodeService/Status",
    "NodeService/ListSpans",
    "ModelService/GetModel",
    "PeerService/RecommendMany",
)
_CALLS = Counter("trustveil_calls", "Calls answered", ["method", "status"])
_SECONDS = Histogram("trustveil_call_seconds", "Time to answer a call", ["method"])
_BYTES = Counter("trustveil_bytes", "Bytes of messages in answered calls", ["method", "direction"])
log = logging.getLogger("trustveil")


class Telemetry:
    def __init__(self) -> None:
        self._spans: deque[node_pb2.Span] = deque(maxlen=_SPANS_KEPT)

    def record(self, span: node_pb2.Span) -> None:
        count_call(span.method, span.status, span.seconds, span.bytes_in, span.bytes_out)
        if span.status == "OK" and span.method.startswith(_ROUTINE):
            return
        self._spans.append(span)
        fields = {
            "method": span.method,
            "caller": span.caller,
            "status": span.status,
            "seconds": round(span.seconds, 6),
            "bytes_in": span.bytes_in,
            "bytes_out": span.bytes_out,
        }
        log.info("call", extra={"fields": fields})

    def spans(self, request_id: str = "") -> list[node_pb2.Span]:
        return [span for span in self._spans.copy() if request_id in ("", span.request_id)]


def count_call(method: str, status: str, seconds: float, bytes_in: int, bytes_out: int) -> None:
    calls, durations, taken, given = _series(method, status)
    calls.inc()
    durations.observe(seconds)
    taken.inc(bytes_in)
    given.inc(bytes_out)


@cache
def _series(method: str, status: str) -> tuple[Counter, Histogram, Counter, Counter]:
    taken, given = _BYTES.labels(method, "in"), _BYTES.labels(method, "out")
    return _CALLS.labels(method, status), _SECONDS.labels(method), taken, given


def start_logging(service: str, file: Path | None = None) -> None:
    """Write one JSON object a line, to a file of bounded size or to standard error."""
    handler: logging.Handler = logging.StreamHandler()
    if file:
        handler = _BoundedFile(file, maxBytes=_LOG_BYTES, backupCount=1)
    handler.setFormatter(_JsonFormatter(service))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)


class _BoundedFile(RotatingFileHandler):
    def shouldRollover(self, record: logging.LogRecord) -> bool:
        """The standard test formats each line a second time, which a busy service feels."""
        return self.stream is not None and self.stream.tell() >= self.maxBytes


class _JsonFormatter(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if request := current_request.get():
            entry["request_id"] = request.id
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's text may quote a rating, a cell or a user id; its frames cannot.
            entry["error"] = type(error).__name__
            frames = traceback.extract_tb(error.__traceback__)
            entry["frames"] = [f"{f.filename}:{f.lineno} in {f.name}" for f in frames]
        return json.dumps(entry)
