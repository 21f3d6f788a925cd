"""`coalray doctor`: says whether this machine, or the Ray cluster that it is part of, will do."""

import textwrap
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from coalray.cli.options import Assignments, Config, Json, Preset, overrides_from
from coalray.cli.printing import say

if TYPE_CHECKING:
    from coalray.pipeline.doctor.findings import ClusterReport

_LINE_WIDTH = 100


def doctor(
    run: Annotated[
        str | None,
        Argument(metavar="[RUN]", help="A folder or s3:// address that every node must write to."),
    ] = None,
    preset: Preset = None,
    config: Config = None,
    assignments: Assignments = None,
    wait: Annotated[
        int, Option(min=1, metavar="SECONDS", help="How long to wait for the nodes.")
    ] = 600,
    json: Json = False,
) -> None:
    """Check each node's versions, disk, memory and storage, and take a training step on it."""
    from coalray.config.overrides import resolve_early

    overrides = overrides_from(config, assignments)
    resolve_early(preset, overrides)  # A bad setting is refused before the slow import of Ray.

    from coalray.ray_backend.doctor import examine

    report = examine(run, preset, overrides, wait, say)
    if json:
        print(report.model_dump_json(indent=1))
    else:
        _print_report(report)
    if report.count("failed"):
        raise Exit(1)


def _print_report(report: "ClusterReport") -> None:
    from coalray.ray_backend.placement import Node

    for node in report.nodes:
        print(f"{node.node}, with {Node(node.cpus, node.gpus)}")
        for finding in node.findings:
            lead = f"  {finding.status:<8} {finding.check:<11} "
            detail = textwrap.wrap(
                finding.detail,
                _LINE_WIDTH - len(lead),
                break_long_words=False,
                break_on_hyphens=False,
            )
            print(lead + f"\n{' ' * len(lead)}".join(detail))
    print(f"Failures: {report.count('failed')}. Warnings: {report.count('warning')}.")
