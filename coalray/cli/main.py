"""The `coalray` command, and how any entry point ends."""

import io
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from coalray import __version__
from coalray.cli import cluster, doctor
from coalray.cli.data import check, demo, export, label, sample
from coalray.cli.models import evaluate, predict, serve, thresholds, versions
from coalray.cli.printing import say
from coalray.cli.training import compare, dashboard, prepare, stages, sweep
from coalray.cli.video import alarms, review, watch
from coalray.errors import StageError, UserError

app = typer.Typer(
    help="From a few labelled belt photos to a served foreign-object detector.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(label.label)
app.command()(check.check)
for name, (goal, summary) in stages.COMMANDS.items():
    app.command(name, help=summary)(stages.command_for(goal))
app.command()(stages.train_detector)
app.command()(sample.sample)
app.command()(sweep.sweep)
app.command()(dashboard.dashboard)
app.command(cls=compare.CompareCommand)(compare.compare)
app.command()(export.export)
app.command()(doctor.doctor)
app.command()(prepare.settings)
app.command()(prepare.fetch)
app.command()(versions.models)
app.command()(versions.promote)
app.command()(versions.clean)
app.command()(evaluate.evaluate)
app.command()(thresholds.thresholds)
app.command()(predict.predict)
app.command()(serve.serve)
app.command()(watch.watch)
app.command()(alarms.alarms)
app.command()(review.review)
app.add_typer(cluster.app, name="cluster")


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    if version:
        print(f"coalray {__version__}")
        raise typer.Exit


@contextmanager
def exit_on_error() -> Iterator[None]:
    """A user's mistake exits with 2 and failed work with 1, neither with a traceback."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except (UserError, StageError) as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, UserError) else 1)
    except ModuleNotFoundError as error:
        say(
            f"Error: This needs {error.name}, which an install for prediction alone leaves out. "
            "Install coalray again with its dependencies."
        )
        sys.exit(2)


def _escape_unprintable_output() -> None:
    """Print what the console's code page lacks, such as a Chinese class name, as an escape."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def main() -> None:
    _escape_unprintable_output()
    with exit_on_error():
        app(prog_name="coalray")
