"""How a command is told which folder holds the history of alarms."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coalray.errors import UserError

DEFAULT_HISTORY = Path("alarms")

HistoryFolder = Annotated[
    Path | None, Argument(metavar="DIR", help="The folder of the history. By default alarms/.")
]
HistoryConfig = Annotated[
    Path | None, Option(metavar="FILE", help="Take the folder from this plant file.")
]


def history_folder(folder: Path | None, config: Path | None) -> Path:
    from coalray.video.plant import Plant

    if folder and config:
        raise UserError("Give DIR or --config, but not both.")
    if config:
        return Plant.load(config).history
    return folder or DEFAULT_HISTORY
