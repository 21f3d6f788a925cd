"""The review page's web server. It is the standard library's, so that a small install has it."""

import socket
import socketserver
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files

from pydantic import ValidationError

from coalray.errors import UserError
from coalray.serving.access import API_KEY, is_loopback, names_loopback, reason_to_refuse
from coalray.store.folder import StorageError
from coalray.video.plant import first_fault_without_value
from coalray.video.review.routes import Reply, RequestError, Routes

_MAX_BODY_BYTES = 4096
_PAGE_FILES = {
    "/": ("page.html", "text/html; charset=utf-8"),
    "/page.css": ("page.css", "text/css; charset=utf-8"),
    "/page.js": ("page.js", "text/javascript; charset=utf-8"),
}
"""They hold no data, and need no key, since it is the page that asks for it."""
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


# http.server's own class would look this machine's name up in DNS before it starts.
class ReviewServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, routes: Routes, host: str, port: int, key_digest: str | None) -> None:
        if not key_digest and not is_loopback(host):
            raise UserError(
                f"Others could reach {host}. Set {API_KEY}, which the page will then ask for."
            )
        self.routes, self.key_digest = routes, key_digest
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise UserError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port."
            ) from error
        port = self.socket.getsockname()[1]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30
    """A connection that is silent for this many seconds is closed, which frees its thread."""

    def handle(self) -> None:
        with suppress(ConnectionError):  # A browser drops the pictures that it no longer needs.
            super().handle()

    def do_GET(self) -> None:
        self._send(self._reply())

    def do_PUT(self) -> None:
        self._send(self._reply())

    def log_message(self, format: str, *args: object) -> None:
        """Keep the terminal quiet."""

    def _reply(self) -> Reply:
        path, _, query = self.path.partition("?")
        try:
            body = self._read_body()
            if not self.server.key_digest:
                self._check_host()
            if self.command == "GET" and path in _PAGE_FILES:
                name, content_type = _PAGE_FILES[path]
                return Reply((files("coalray.video.review") / name).read_bytes(), content_type)
            if not self.server.key_digest:
                self._check_site()
            self._check_key()
            return self.server.routes.answer(self.command, path, query, body)
        except RequestError as error:
            return _refusal(error.status, str(error))
        except ValidationError as error:
            return _refusal(
                HTTPStatus.BAD_REQUEST, f"Bad request: {first_fault_without_value(error)}."
            )
        except StorageError as error:
            return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        except UserError as error:
            return _refusal(HTTPStatus.BAD_REQUEST, str(error))

    def _check_host(self) -> None:
        """Refuse a site that has pointed its own name at this machine, which is DNS rebinding."""
        if not names_loopback(self.headers.get("Host", "")):
            reason = f"Open this page at localhost. Under any other name it needs {API_KEY} set."
            raise RequestError(HTTPStatus.FORBIDDEN, reason)

    def _check_site(self) -> None:
        """Refuse what another site's page asks of the operator's browser.

        A server with a key needs no such check, because a browser never adds the key by itself.
        """
        own_origin = f"http://{self.headers['Host']}"
        is_own_origin = self.headers.get("Origin", own_origin) == own_origin
        is_own_site = self.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        if not (is_own_origin and is_own_site):
            raise RequestError(HTTPStatus.FORBIDDEN, "Other sites' pages may not use the history.")

    def _check_key(self) -> None:
        # The server decodes headers as Latin-1, so this gives the bytes that were sent.
        authorization = self.headers.get("Authorization", "").encode("latin-1")
        reached_at = self.connection.getsockname()[0]
        reason = reason_to_refuse(authorization, reached_at, self.server.key_digest)
        if reason:
            raise RequestError(HTTPStatus.UNAUTHORIZED, reason)

    def _read_body(self) -> bytes:
        with suppress(ValueError):
            length = int(self.headers.get("Content-Length", "0"))
            if 0 <= length <= _MAX_BODY_BYTES:
                return self.rfile.read(length)
        reason = f"A request may have at most {_MAX_BODY_BYTES} bytes."
        raise RequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)

    def _send(self, reply: Reply) -> None:
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)


def _refusal(status: HTTPStatus, reason: str) -> Reply:
    return Reply.of_json({"detail": reason}, status)
