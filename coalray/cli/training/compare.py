"""The `compare` command, which measures what synthetic images and architectures are worth."""

from itertools import pairwise
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

from coalray.cli.options import (
    Assignments,
    Clear,
    Config,
    Datasets,
    Json,
    Minutes,
    Out,
    Preset,
    Reset,
    Seed,
    overrides_from,
)
from coalray.cli.training.execute import train


class CompareCommand(TyperCommand):
    """Reads `--detectors` or `--generators` with no list as `all`, which Typer cannot declare."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        completed = []
        for word, following in pairwise([*args, "-"]):
            is_bare = word in ("--detectors", "--generators") and following.startswith("-")
            completed.append(f"{word}=all" if is_bare else word)
        return super().parse_args(ctx, completed)


def compare(
    data: Datasets,
    out: Out,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    seed: Seed = None,
    minutes: Minutes = None,
    reset: Reset = None,
    clear: Clear = None,
    seeds: Annotated[
        int | None,
        Option(min=1, help="Trainings for each row. By default 3, and 1 for architectures."),
    ] = None,
    generated_only: Annotated[
        bool, Option("--generated-only", help="Add an arm that sees no real object.")
    ] = False,
    amounts: Annotated[
        list[int] | None,
        Option(
            "--amount", min=1, help="Add an arm with so many generated images. May be repeated."
        ),
    ] = None,
    detectors: Annotated[
        str | None,
        Option(metavar="[LIST]", help="Compare these detectors, such as ssd,tmrc-ssd, or all."),
    ] = None,
    generators: Annotated[
        str | None,
        Option(metavar="[LIST]", help="Compare these generators, such as dcgan,stylegan, or all."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="NAME", help="A class for --generators. May be repeated."),
    ] = None,
    json: Json = False,
) -> None:
    """Measure what each kind of augmentation gains, or rank the papers' architectures."""
    given = {"seeds": seeds, "generated_only": generated_only, "amounts": amounts}
    overrides = overrides_from(config, assignments, seed)
    overrides |= {f"compare.{name}": value for name, value in given.items() if value}
    lists = {"detectors": detectors, "generators": generators, "classes": classes}
    overrides |= {f"compare.{name}": value for name, value in lists.items() if value is not None}
    train("compare", data, out, preset, overrides, minutes, reset=reset, clear=clear, json=json)
