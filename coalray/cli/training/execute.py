"""What every training command does: check the request, carry it out, and print the outcome."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from typing import TYPE_CHECKING

from typer import Exit

from coalray.cli.options import check_minutes
from coalray.cli.printing import say, track
from coalray.errors import StageError

if TYPE_CHECKING:
    from coalray.config.overrides import Overrides
    from coalray.data.index import DatasetIndex
    from coalray.pipeline.display import Display
    from coalray.pipeline.request import Outcome, Request
    from coalray.store.run_file import Goal, KeptFilm, RunFile
    from coalray.video.keeping.sampling import FilmUse
    from coalray.video.sources.film import Film

_INTERRUPTED = 130
"""The exit status that shells give to a command that Ctrl-C stopped."""


def train(
    goal: "Goal",
    data: Sequence[str],
    out: str,
    preset: str | None,
    overrides: "Overrides",
    minutes: float | None,
    *,
    reset: Sequence[str] | None = None,
    clear: Sequence[str] | None = None,
    unlabelled: Sequence[str] | None = None,
    sweep_class: str | None = None,
    json: bool = False,
) -> None:
    """Go as far as the goal. Raise StageError at the end if any job has failed."""
    from coalray.cli.training.outcome import print_outcome
    from coalray.pipeline.display import Display
    from coalray.pipeline.planning.preflight import preflight
    from coalray.pipeline.request import Request
    from coalray.store.address import open_folder
    from coalray.video.clear.film import open_films

    check_minutes(minutes)
    request = Request(
        [open_folder(address) for address in data],
        open_folder(out),
        goal=goal,
        preset=preset,
        overrides=overrides,
        minutes=minutes,
        sweep_class=sweep_class,
        reset=reset or (),
    )
    display = Display()
    try:
        clear_films, unlabelled_films = open_films(clear or ()), open_films(unlabelled or ())
        with preflight(request, display) as (labelled, earlier):
            request, dataset = _with_films(
                request, labelled, earlier, clear_films, unlabelled_films, display
            )
            outcome = _execute(request, dataset, earlier, display)
    except KeyboardInterrupt:
        say("Stopped. The same command continues from the last checkpoints.")
        raise Exit(_INTERRUPTED) from None
    with redirect_stdout(sys.stderr if json else sys.stdout):
        print_outcome(outcome, request, out)
    result = outcome.tables or outcome.comparison
    if json and result:
        print(result.model_dump_json(indent=1))
    if outcome.failures:
        causes = "".join(f"\n  {failure}" for failure in outcome.failures)
        raise StageError(f"These failed, and the same command tries only them again:{causes}")


def _with_films(
    request: "Request",
    labelled: "DatasetIndex",
    earlier: "RunFile | None",
    clear: "Sequence[Film]",
    unlabelled: "Sequence[Film]",
    display: "Display",
) -> "tuple[Request, DatasetIndex]":
    """Store the new films' frames in the run, and add all of its clear frames to the dataset."""
    from coalray.pipeline.planning.remembering import is_reset
    from coalray.video.keeping.films import keep_films, with_kept_films
    from coalray.video.keeping.sampling import CLEAR, UNLABELLED

    def keep(use: "FilmUse", films: "Sequence[Film]", past: "list[KeptFilm]") -> "list[KeptFilm]":
        remembered = [] if is_reset(use.option, request) else past
        return keep_films(films, remembered, labelled, request.out, display.say, track, use)

    request = replace(
        request,
        clear_films=keep(CLEAR, clear, earlier.clear_films if earlier else []),
        unlabelled_films=keep(UNLABELLED, unlabelled, earlier.unlabelled_films if earlier else []),
    )
    dataset = with_kept_films(labelled, request.clear_films, request.out, earlier)
    for note in dataset.findings.notes[len(labelled.findings.notes) :]:
        display.say(note)
    return request, dataset


def _execute(
    request: "Request", data: "DatasetIndex", earlier: "RunFile | None", display: "Display"
) -> "Outcome":
    """Import Ray and torch, which takes seconds, only now that the request is known to be sound."""
    from coalray.pipeline.compare import compare
    from coalray.pipeline.planning.resolve import resolve_plan
    from coalray.pipeline.run import run
    from coalray.pipeline.sweep import sweep
    from coalray.pipeline.tables.resolve import resolve_tables
    from coalray.pipeline.tables.tabulate import tabulate
    from coalray.ray_backend.backend import RayBackend

    with RayBackend(request.out, display) as backend:
        if request.wants_tables:
            lineup, report_plan = resolve_tables(request, data, earlier, backend, display)
            return tabulate(lineup, report_plan, backend, display)
        plan = resolve_plan(request, data, earlier, backend, display)
        match request.goal:
            case "compare":
                return compare(plan, backend, display)
            case "sweep":
                return sweep(plan, backend, display)
            case _:
                return run(plan, backend, display)
