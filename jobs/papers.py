#!/usr/bin/env python3
"""Repeat the tables of both papers on your photos, at the published sizes.

docs/papers.md says which table is which. The same command resumes a stopped one.
"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from coalray.cli.main import exit_on_error
from coalray.cli.options import Assignments, Datasets
from coalray.cli.training.compare import compare
from coalray.errors import StageError

_BLENDMASK = str(Path(__file__).with_name("blendmask.yaml"))
_AMOUNTS = [1000, 3000, 5000, 7000, 8500, 10000]
"""The numbers of generated images in the generator paper's Table 2."""


def papers(
    data: Datasets,
    out: Annotated[str, typer.Option(metavar="FOLDER", help="For two runs, local or s3://.")],
    assignments: Assignments = None,
) -> None:
    """Repeat the tables of both papers on your photos, at the published sizes."""
    given = assignments or []
    architectures = partial(compare, assignments=given, detectors="all", generators="all")
    training_data = partial(
        compare,
        config=_BLENDMASK,
        assignments=["compare.seeds=1", f"synth.images={_AMOUNTS[-1]}", *given],
        generated_only=True,
        amounts=_AMOUNTS,
    )
    # Each has its own run, or the architectures would take BlendMask's remembered settings.
    failures = []
    for name, experiment in ("architectures", architectures), ("training-data", training_data):
        try:
            experiment(data, f"{out.rstrip('/')}/{name}", "paper")
        except StageError as error:
            failures.append(f"In {name}: {error}")
    if failures:
        raise StageError("\n".join(failures))


if __name__ == "__main__":
    with exit_on_error():
        typer.run(papers)
