"""The entry point of the scripts under `jobs/`."""

import sys
from pathlib import Path

import typer

from coalray.cli.main import exit_on_error
from coalray.cli.training.compare import CompareCommand, compare
from coalray.cli.training.execute import train
from coalray.cli.training.stages import command_for, train_detector
from coalray.cli.training.sweep import sweep
from coalray.config.job_file import JobFile
from coalray.config.overrides import read_overrides
from coalray.data.demo import draw_demo
from coalray.store.address import open_folder, read_file
from coalray.store.run_file import Goal


def run_job(goal: Goal, job_file: Path) -> None:
    """Train up to the goal, as the script's arguments say, or else as the job file says."""
    with exit_on_error():
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        if sys.argv[1:]:
            _run_from_arguments(goal)
        else:
            _run_from_file(goal, job_file)


def _run_from_arguments(goal: Goal) -> None:
    app = typer.Typer(add_completion=False)
    match goal:
        case "model":
            app.command()(train_detector)
        case "sweep":
            app.command()(sweep)
        case "compare":
            app.command(cls=CompareCommand)(compare)
        case _:
            app.command()(command_for(goal))
    app()


def _run_from_file(goal: Goal, job_file: Path) -> None:
    job = JobFile.parse(read_file(str(job_file)), str(job_file))
    demo = "the drawn demo set in " if job.draw_demo else ""
    preset = job.preset or "default"
    print(f"From {job_file}: data {demo}{job.data}, run folder {job.out}, {preset} preset.")
    overrides = read_overrides(job.settings or {})
    if job.draw_demo:
        draw_demo(open_folder(job.data))
    try:
        train(
            goal,
            [job.data],
            job.out,
            job.preset,
            overrides,
            job.minutes,
            clear=job.clear,
            unlabelled=job.unlabelled,
        )
    except typer.Exit as stop:
        sys.exit(stop.exit_code)
