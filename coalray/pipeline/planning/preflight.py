"""Every mistake that can be found before Ray or torch is even imported."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from coalray.config.overrides import resolve_early
from coalray.config.settings import DataSettings
from coalray.data.index import DatasetIndex, index_dataset
from coalray.errors import UserError
from coalray.pipeline.display import Display
from coalray.pipeline.request import Request
from coalray.store.folder import Folder
from coalray.store.locking import lock
from coalray.store.run_file import RunFile
from coalray.store.snapshots import restore

_OURS = (
    "model/",
    "metrics.json",
    "compare.json",
    "report.html",
    "scores/",
    "dataset/",
    "generators/",
    "synthetic/",
    "detectors/",
    "scratch/",
    "sweep/",
)


@contextmanager
def preflight(request: Request, display: Display) -> Iterator[tuple[DatasetIndex, RunFile | None]]:
    """Holds the run folder. Gives the dataset, and the run's file if it has started before."""
    data, earlier = _check(request, display)  # first, so that a mistake leaves no folder behind
    with lock(request.out, display.say):
        yield (data, earlier) if RunFile.find(request.out) == earlier else _check(request, display)


def _check(request: Request, display: Display) -> tuple[DatasetIndex, RunFile | None]:
    earlier = RunFile.find(request.out)
    settings = resolve_early(
        request.preset or (earlier.preset if earlier else None), request.overrides
    ).data
    if not earlier:
        _check_unused(request)
    data = _index(request.data, settings, earlier)
    request.out.check_writable()
    splits = ", ".join(f"{count} {split}" for split, count in data.summary().splits.items())
    display.say(f"{len(data.photos)} photos ({data.format}): {splits}.")
    if data.problems:
        kinds = Counter(problem.kind for problem in data.problems)
        listed = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        display.say(f"Problems: {listed}. `coalray check` explains each.")
    return data, earlier


def _index(folder: Folder, settings: DataSettings, earlier: RunFile | None) -> DatasetIndex:
    kept = (
        earlier.splits
        if earlier and restore(DataSettings, earlier.settings["data"]) == settings
        else {}
    )
    data = index_dataset(folder, settings, kept)
    if not any(photo.labels for photo in data.split("train")):
        cause = f" {data.problems[0].file}: {data.problems[0].message}" if data.problems else ""
        raise UserError(f"{folder} has no labelled object to train on.{cause}")
    return data


def _check_unused(request: Request) -> None:
    if request.out == request.data:
        raise UserError("--out is the dataset's own folder. Give the run a folder of its own.")
    if taken := [name for name in request.out.files() if name.startswith(_OURS)]:
        raise UserError(
            f"{request.out} is not a run folder, and holds {taken[0]}, which a run could replace. "
            "Give --out a new folder."
        )
