"""The `alarms` command, which lists what `watch` has recorded."""

from collections import Counter
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Option

from coalray.cli.printing import print_table
from coalray.cli.video.options import HistoryConfig, HistoryFolder, history_folder


def alarms(
    folder: HistoryFolder = None,
    config: HistoryConfig = None,
    since: Annotated[
        str, Option(metavar="TIME", help="Such as 8h, 3d, 22:00 or '2027-03-01 06:00'.")
    ] = "12h",
    until: Annotated[str | None, Option(metavar="TIME", help="By default now.")] = None,
    camera: Annotated[
        list[str] | None, Option(metavar="NAME", help="May be repeated. By default all.")
    ] = None,
    csv: Annotated[
        Path | None, Option(metavar="FILE", help="Write the list to this new file instead.")
    ] = None,
) -> None:
    """List a shift's alarms and faults."""
    from coalray.video.history.database import EventStore
    from coalray.video.history.listing import description, local_time, shift, write_csv
    from coalray.video.history.verdicts import Selection, Verdicts

    folder = history_folder(folder, config)
    start, end = shift(since, until, datetime.now())
    with closing(EventStore(folder)) as history:
        entries = history.between(start.timestamp(), end.timestamp(), camera)
        judged = Verdicts(history).judged(Selection(start.timestamp(), end.timestamp()))
    verdicts = {alarm.event.id: alarm.verdict for alarm in judged if alarm.verdict}
    if csv:
        write_csv(csv, entries, verdicts)
    elif entries:
        rows = []
        for entry in entries:
            event = entry.event
            subject = event.camera or event.watch
            what = description(entry, verdicts.get(event.id))
            rows.append([local_time(entry), subject, event.event, event.level, what])
        print_table(["time", "camera", "event", "level", "what"], rows)
    kinds = Counter(entry.event.event for entry in entries)
    faults = kinds["camera-fault"] + kinds["detector-fault"] + kinds["watch-lost"]
    period = f"From {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}"
    print(f"{period}, alarms: {kinds['alarm']}, faults: {faults}.")
