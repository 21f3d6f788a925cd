"""The `dashboard` command, which shows a run in TensorBoard."""

from typing import Annotated

from typer import Exit, Option

from coalray.cli.options import Port, Run
from coalray.cli.printing import say
from coalray.errors import UserError


def dashboard(
    run: Run,
    port: Port = 6006,
    wait: Annotated[bool, Option("--wait", help="Start even if RUN is not a run yet.")] = False,
) -> None:
    """Show a run's curves, samples and trials in TensorBoard, live."""
    from coalray.store.address import open_folder
    from coalray.store.layout import RUN_FILE

    folder = open_folder(run)
    if not wait and not folder.has(RUN_FILE):
        raise UserError(f"{run} is not a run folder. Check the path, or add --wait for a new run.")
    from coalray.report.dashboard.server import run_dashboard

    try:
        run_dashboard(
            folder,
            port,
            lambda url: print(f"The dashboard of {run} is at {url} until Ctrl-C.", flush=True),
            say,
        )
    except KeyboardInterrupt:
        raise Exit from None
