"""The `sweep` command, which tunes a generator."""

from typing import Annotated

from typer import Option

from coalray.cli.options import (
    Assignments,
    Clear,
    Config,
    Datasets,
    Minutes,
    Out,
    Preset,
    Reset,
    Seed,
    overrides_from,
)
from coalray.cli.training.execute import train


def sweep(
    data: Datasets,
    out: Out,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    seed: Seed = None,
    minutes: Minutes = None,
    reset: Reset = None,
    clear: Clear = None,
    trials: Annotated[int | None, Option(min=2, help="How many settings to try.")] = None,
    sweep_class: Annotated[
        str | None, Option("--class", metavar="NAME", help="By default the one with most examples.")
    ] = None,
) -> None:
    """Tune DSAM placement and learning rates on one class, on Ray Tune."""
    overrides = overrides_from(config, assignments, seed)
    if trials:
        overrides["sweep.trials"] = trials
    train(
        "sweep",
        data,
        out,
        preset,
        overrides,
        minutes,
        reset=reset,
        clear=clear,
        sweep_class=sweep_class,
    )
