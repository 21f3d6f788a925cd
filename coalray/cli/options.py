"""The arguments and options that several commands take, and how their values are read."""

import math
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from coalray.errors import UserError

if TYPE_CHECKING:
    from coalray.config.settings import Settings

Run = Annotated[str, Argument(metavar="RUN", help="A run folder, local or an s3:// address.")]
Model = Annotated[
    str, Argument(metavar="MODEL", help="A model or run folder, local or an s3:// address.")
]
Datasets = Annotated[
    list[str],
    Argument(metavar="DATA...", help="Labelled photos: one or more folders or s3:// addresses."),
]
Reset = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Forget what the run remembers: a setting, a section, minutes, clear, unlabelled "
        "or all.",
    ),
]
Clear = Annotated[
    list[str] | None,
    Option(
        metavar="FILM",
        help="A video, or a folder of videos or photos, that shows no object. May be repeated.",
    ),
]
Unlabelled = Annotated[
    list[str] | None,
    Option(
        metavar="FILM",
        help="A video, or a folder of videos or photos, for the detector to label and learn from. "
        "May be repeated.",
    ),
]
Out = Annotated[str, Option(metavar="RUN", help="The run folder, local or an s3:// address.")]
Preset = Annotated[
    str | None, Option(help="smoke, cpu, gpu or paper. By default gpu if there is one, else cpu.")
]
Config = Annotated[str | None, Option(metavar="FILE", help="Settings in YAML, local or s3://.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting. May be repeated.")
]
Seed = Annotated[int | None, Option(min=0, help="Seeds training and generation.")]
Minutes = Annotated[float | None, Option(help="A wall-clock budget for the whole command.")]
DataConfig = Annotated[
    str | None, Option(metavar="FILE", help="Settings in YAML, of which `data` is used.")
]
DataAssignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="One data setting. May be repeated."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
Host = Annotated[str, Option(help="Off loopback, COALRAY_API_KEY must be set.")]
Port = Annotated[int, Option(min=1, max=65535)]
Every = Annotated[
    float,
    Option(min=0, metavar="SECONDS", help="The time between the frames of a video. 0 takes all."),
]
SECONDS_APART = 0.2
"""The default of `--every`."""


def overrides_from(
    config: str | None, assignments: list[str] | None, seed: int | None = None
) -> dict[str, Any]:
    """Return the settings that `--config`, `--set` and `--seed` give, by their dotted names."""
    from coalray.config.overrides import parse_yaml, read_overrides
    from coalray.store.address import read_file

    tree = parse_yaml(read_file(config), config) if config else {}
    overrides = read_overrides(tree, assignments or ())
    return overrides if seed is None else overrides | {"seed": seed}


def data_settings(config: str | None, assignments: list[str] | None, *also: str) -> "Settings":
    """Resolve the cpu preset with the user's `data` settings, and with any named in `also`.

    Every preset has the same `data` settings. The user's others may be meant for another preset.
    """
    from coalray.config.overrides import resolve

    given = overrides_from(config, assignments)
    wanted = {name: value for name, value in given.items() if name.startswith(("data.", *also))}
    return resolve("cpu", wanted)


def check_minutes(minutes: float | None) -> None:
    if minutes is not None and not 0 < minutes < math.inf:
        raise UserError(f"--minutes must be more than 0, not {minutes:g}.")
