"""What the scripts under `jobs/` do: a training command, by arguments or by a job file."""

import sys
from pathlib import Path
from typing import Any

import typer
from pydantic import PositiveFloat, ValidationError

from coalray.cli import training
from coalray.cli.main import plain_endings
from coalray.config.overrides import check_names, first_fault, flatten, read_yaml
from coalray.config.settings import Section
from coalray.data.demo import draw_demo
from coalray.data.storage import open_folder
from coalray.errors import UserError
from coalray.pipeline.run_file import Goal


class JobFile(Section):
    data: str
    out: str
    preset: str | None = None
    minutes: PositiveFloat | None = None
    settings: dict[str, Any] | None = None
    draw_demo: bool = False
    """Draw the demo set into `data` first."""


def run_job(goal: Goal, job_file: Path) -> None:
    with plain_endings():
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        if sys.argv[1:]:
            typer.run(training.train_detector if goal == "model" else training.command(goal))
        job = read_job_file(job_file)
        demo = "the drawn demo set in " if job.draw_demo else ""
        preset = job.preset or "default"
        print(f"From {job_file}: data {demo}{job.data}, run folder {job.out}, {preset} preset.")
        overrides = flatten(job.settings or {})
        check_names(overrides)
        if job.draw_demo:
            draw_demo(open_folder(job.data))
        try:
            training.train(goal, job.data, job.out, job.preset, overrides, job.minutes)
        except typer.Exit as stop:
            sys.exit(stop.exit_code)


def read_job_file(path: Path) -> JobFile:
    try:
        return JobFile.model_validate(read_yaml(path))
    except ValidationError as error:
        raise UserError(f"In {path}, {first_fault(error)}.") from error
