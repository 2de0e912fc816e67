"""uvicorn's parser of HTTP, with a limit on headers and with its refusals as problems."""

from http import HTTPStatus

from starlette.exceptions import HTTPException
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from trustveil.api.problems import problem_of

MAX_HEADER_BYTES = 128 * 2**10


class BoundedProtocol(HttpToolsProtocol):
    """httptools would keep headers of any size in memory, before any token is looked at."""

    _held_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._held_bytes += len(data)
        super().data_received(data)
        if self._held_bytes > MAX_HEADER_BYTES and not self.transport.is_closing():
            self._refuse(431, f"the headers hold at most {MAX_HEADER_BYTES >> 10} KiB")

    def on_headers_complete(self) -> None:
        self._held_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held_bytes = 0
        super().on_body(body)

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "the request is not HTTP, or its URL is too long")

    def _refuse(self, status: int, detail: str) -> None:
        problem = problem_of(HTTPException(status, detail))
        headers = b"".join(b"%s: %s\r\n" % header for header in problem.raw_headers)
        start = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nconnection: close\r\n"
        self.transport.write(start.encode() + headers + b"\r\n" + problem.body)
        self.transport.close()
