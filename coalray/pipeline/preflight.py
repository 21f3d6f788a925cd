"""Every mistake that can be found before Ray or torch is even imported."""

from collections import Counter

from coalray.config.overrides import resolve
from coalray.config.settings import DataSettings
from coalray.data.storage import Folder
from coalray.data.survey import Survey, survey
from coalray.errors import UserError
from coalray.pipeline.display import Display
from coalray.pipeline.request import Request
from coalray.pipeline.run_file import RunFile

_OURS = (
    "model/",
    "metrics.json",
    "dataset/",
    "generators/",
    "synthetic/",
    "detectors/",
    "scratch/",
)


def preflight(request: Request, display: Display) -> tuple[Survey, RunFile | None]:
    """The dataset, and the run's file if this is not its first start."""
    earlier = RunFile.find(request.out)
    preset = request.preset or (earlier and earlier.preset)
    # With no preset yet, the settings need only suit one of the two that the cluster may choose.
    try:
        settings = resolve(preset or "cpu", request.overrides).data
    except UserError as error:
        try:
            settings = resolve(preset or "gpu", request.overrides).data
        except UserError:
            raise error from None
    if not earlier:
        _check_unused(request)
    data = _survey(request.data, settings, earlier)
    request.out.check_writable()
    splits = ", ".join(f"{count} {split}" for split, count in data.summary().splits.items())
    display.say(f"{len(data.photos)} photos ({data.format}): {splits}.")
    if data.problems:
        kinds = Counter(problem.kind for problem in data.problems)
        listed = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        display.say(f"Problems: {listed}. `coalray check` explains each.")
    return data, earlier


def _survey(folder: Folder, settings: DataSettings, earlier: RunFile | None) -> Survey:
    kept = earlier.splits if earlier and earlier.settings.data == settings else {}
    data = survey(folder, settings, kept)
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
