"""The `predict` command, which draws a model's findings on photos or on a video's frames."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from coalray.cli.model import Model
from coalray.cli.printing import track
from coalray.errors import UserError

if TYPE_CHECKING:
    from coalray.data.formats.problems import Findings

SECONDS_APART = 0.2
Every = Annotated[
    float,
    Option(min=0, metavar="SECONDS", help="The time between the frames of a video. 0 takes all."),
]


def predict(
    model: Model,
    photos: Annotated[
        str, Argument(metavar="PHOTOS", help="A photo, a video, or a folder of either.")
    ],
    out: Annotated[str, Option(metavar="DIR", help="A new folder for the results.")],
    confidence: Annotated[
        float | None, Option(min=0, max=1, help="In place of the model's own thresholds.")
    ] = None,
    every: Every = SECONDS_APART,
) -> None:
    """Write annotated pictures and predictions.json."""
    from coalray.inference import predict
    from coalray.inference.detector import Detector
    from coalray.labelling.source import find_source
    from coalray.store.address import open_folder

    detector = Detector.load(model)
    source, folder = find_source(photos), open_folder(out)
    findings = source.findings
    if source.photos:
        # Programs rely on each key of a photo folder's results being one of its files.
        findings.left_out |= dict.fromkeys(source.videos, "video")
        names = sorted(source.photos)
        counts, unread = predict.predict(detector, source.folder, names, folder, confidence, track)
        for name, cause in unread.items():
            findings.report(name, "bad-photo", f"{cause}.")
    else:
        frames = source.pictures(every, lambda text: print(text, file=sys.stderr))
        named = ((origin.named_after(origin.file), picture) for origin, picture in frames)
        counts = predict.predict_frames(detector, named, folder, confidence)
    print_omissions(findings)
    if not counts:
        raise UserError(f"No {'photo' if source.photos else 'video'} in {photos} could be read.")
    pictures = "photos" if source.photos else "frames"
    print(f"Found {sum(counts)} objects in {len(counts)} {pictures}. See {out}.")


def print_omissions(findings: "Findings") -> None:
    from coalray.data.formats.problems import by_reason

    for problem in findings.problems:
        if problem.kind == "bad-video":  # Its frames up to the damage are used.
            print(problem.message, file=sys.stderr)
        else:
            print(f"Left out {problem.file}: {problem.message}", file=sys.stderr)
    for group in by_reason(findings.left_out):
        print(f"Left out {group}.")
