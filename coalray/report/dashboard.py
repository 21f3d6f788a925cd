"""TensorBoard on loopback, kept in step with a run folder."""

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
    """Until it is interrupted. `ready` is given the address."""
    logging.getLogger("tensorboard").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="coalray-dashboard-") as events:
        mirror = EventMirror(run, Path(events))
        board = program.TensorBoard()
        # The default loader is a second server, with a port of its own.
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
        said = None
        while True:
            try:
                mirror.update()
                said = None
            except (UserError, FileNotFoundError) as error:  # an outage must not end the watch
                if str(error) != said:
                    warn(said := str(error))
            time.sleep(_REFRESH_SECONDS)
