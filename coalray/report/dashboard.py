"""Runs TensorBoard on loopback, and keeps it up to date with a run folder."""

import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tensorboard import program

from coalray.errors import UserError
from coalray.report.events import EventMirror
from coalray.store.folder import Folder

_REFRESH_SECONDS = 5


def run_dashboard(
    run: Folder, port: int, ready: Callable[[str], None], warn: Callable[[str], None]
) -> None:
    """Serve the dashboard until interrupted. `ready` is called with its URL once it listens."""
    logging.getLogger("tensorboard").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="coalray-dashboard-") as events:
        mirror = EventMirror(run, Path(events))
        board = program.TensorBoard()
        # TensorBoard's fast loader would start a second server, with a port of its own.
        board.configure(
            logdir=events,
            host="127.0.0.1",
            port=port,
            load_fast="false",
            reload_interval=_REFRESH_SECONDS,
            samples_per_plugin={"images": 100},
            window_title="coalray",
        )
        try:
            ready(board.launch())
        except program.TensorBoardServerException as error:
            raise UserError(f"Cannot listen on 127.0.0.1:{port}. Change --port.") from error
        last_warning = None
        while True:
            try:
                mirror.update()
                last_warning = None
            except (UserError, FileNotFoundError) as error:  # an outage must not end the dashboard
                if str(error) != last_warning:
                    last_warning = str(error)
                    warn(last_warning)
            time.sleep(_REFRESH_SECONDS)
