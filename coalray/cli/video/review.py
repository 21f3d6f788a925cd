"""`coalray review`: the page on which operators judge alarms, and the export of their verdicts."""

import shlex
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from coalray.cli.options import Host, Port
from coalray.cli.video.options import HistoryConfig, HistoryFolder, history_folder


def review(
    folder: HistoryFolder = None,
    config: HistoryConfig = None,
    host: Host = "127.0.0.1",
    port: Port = 8010,
    shifts: Annotated[
        str, Option(metavar="TIMES", help="When the plant's shifts start.")
    ] = "06:00,14:00,22:00",
    export: Annotated[
        str | None,
        Option(metavar="OUT", help="Write the verdicts to this new folder as a dataset instead."),
    ] = None,
) -> None:
    """Serve a page on which operators judge alarms, or export their verdicts for training."""
    folder = history_folder(folder, config)
    if export is None:
        _serve(folder, host, port, shifts)
    else:
        _export(folder, export)


def _serve(folder: Path, host: str, port: int, shifts: str) -> None:
    from coalray.serving.access import key_digest
    from coalray.video.history.database import EventStore
    from coalray.video.history.verdicts import Selection, Verdicts
    from coalray.video.review.routes import Routes
    from coalray.video.review.server import ReviewServer
    from coalray.video.review.shifts import Shifts

    with closing(EventStore(folder)) as history, suppress(KeyboardInterrupt):
        verdicts = Verdicts(history)
        unjudged = verdicts.counts(Selection())["unjudged"]
        with ReviewServer(Routes(verdicts, Shifts(shifts)), host, port, key_digest()) as server:
            print(f"Alarms to judge in {folder}: {unjudged:,}.")
            print(f"Open {server.url} in a browser. Ctrl-C stops the page.", flush=True)
            server.serve_forever()


def _export(folder: Path, out: str) -> None:
    from coalray.store.address import open_folder
    from coalray.video.history.database import EventStore
    from coalray.video.history.verdicts import Verdicts
    from coalray.video.review.export import export_verdicts

    with closing(EventStore(folder)) as history:
        exported = export_verdicts(Verdicts(history), open_folder(out))
    objects = ", ".join(f"{count} {label}" for label, count in sorted(exported.objects.items()))
    print(f"Frames written to {out}: {exported.frames}, of which {exported.clear_frames} clear.")
    print(f"False alarms, now background: {exported.false_alarms}.")
    print(f"Confirmed objects: {objects or 'none'}.")
    print(f"Boxes that nobody judged, now ignored regions: {exported.ignored_regions}.")
    if exported.left_out:
        print(f"Left out, since their frames are gone or damaged: {exported.left_out} verdicts.")
    print("The boxes are model-labelled, so they serve for training only. To continue a model:")
    print(f"  coalray run PHOTOS {shlex.quote(out)} --out RUN")
