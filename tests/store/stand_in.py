"""A stand-in for an S3 store, for the replies that MinIO never gives."""

import http.server
import threading
from contextlib import contextmanager

from coalray.store import s3


def error(code):
    return f"<Error><Code>{code}</Code></Error>"


@contextmanager
def store_that_answers(monkeypatch, replies, tls=None):
    """Give each request the next (status, body), and yield a list of the requests' headers."""
    requests = []

    class Store(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            requests.append(self.headers)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = replies.pop(0) if replies else (400, error("OneRequestTooMany"))
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", '"1"')
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(body.encode())

        def do_PUT(self):
            self.do_GET()

    with http.server.HTTPServer(("127.0.0.1", 0), Store) as store:
        if tls:
            store.socket = tls.wrap_socket(store.socket, server_side=True)
        threading.Thread(target=store.serve_forever, args=[0.01], daemon=True).start()
        scheme = "https" if tls else "http"
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"{scheme}://127.0.0.1:{store.server_port}")
        monkeypatch.setattr(s3, "client", s3.client.__wrapped__)
        try:
            yield requests
        finally:
            store.shutdown()
