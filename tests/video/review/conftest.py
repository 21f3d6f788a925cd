import threading
from contextlib import ExitStack

import pytest

from coalray.serving.access import digest
from coalray.video.review.routes import Routes
from coalray.video.review.server import ReviewServer
from coalray.video.review.shifts import Shifts


@pytest.fixture
def serve(verdicts):
    """A function that starts a server of the history, and returns its URL."""
    with ExitStack() as cleanup:

        def serve(key=None):
            routes = Routes(verdicts, Shifts("06:00,18:00"))
            server = ReviewServer(routes, "127.0.0.1", 0, key and digest(key.encode()))
            cleanup.enter_context(server)
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            cleanup.callback(server.shutdown)
            return server.url

        yield serve
