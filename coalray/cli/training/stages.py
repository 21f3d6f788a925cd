"""The commands that run the stages. They take the same arguments, and each stops at its goal."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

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
    Unlabelled,
    overrides_from,
)
from coalray.cli.training.execute import train

if TYPE_CHECKING:
    from coalray.store.run_file import Goal

COMMANDS: dict[str, tuple["Goal", str]] = {
    "run": ("model", "Every stage, from photos to a model. Run it again to resume."),
    "ingest": ("ingest", "Turn the dataset into Arrow shards."),
    "train-generators": ("generators", "Train one generator per class, side by side."),
    "generate": ("synthetic", "Make labelled synthetic images."),
}
"""The goal and the help text of each command, by its name."""


def command_for(goal: "Goal") -> Callable[..., None]:
    def up_to_goal(
        data: Datasets,
        out: Out,
        preset: Preset = None,
        config: Config = None,
        assignments: Assignments = None,
        seed: Seed = None,
        minutes: Minutes = None,
        reset: Reset = None,
        clear: Clear = None,
        unlabelled: Unlabelled = None,
    ) -> None:
        overrides = overrides_from(config, assignments, seed)
        train(
            goal,
            data,
            out,
            preset,
            overrides,
            minutes,
            reset=reset,
            clear=clear,
            unlabelled=unlabelled,
        )

    return up_to_goal


def train_detector(
    data: Datasets,
    out: Out,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    seed: Seed = None,
    minutes: Minutes = None,
    reset: Reset = None,
    clear: Clear = None,
    unlabelled: Unlabelled = None,
    real_only: Annotated[
        bool, Option("--real-only", help="Train on the real photos alone, with no synthetic image.")
    ] = False,
) -> None:
    """Train the detector. Its model goes live if it is no worse than the live one."""
    goal: Goal = "real-detector" if real_only else "model"
    command_for(goal)(
        data, out, preset, config, assignments, seed, minutes, reset, clear, unlabelled
    )
