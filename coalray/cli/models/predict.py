"""The `predict` command, which draws a model's findings on photos or on a video's frames."""

from typing import Annotated

from typer import Argument, Option

from coalray.cli.options import SECONDS_APART, Every, Model
from coalray.cli.printing import print_omissions, say, track
from coalray.errors import UserError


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
    from coalray.data.drawing import caption_key
    from coalray.data.splits.sequences import frame_name
    from coalray.inference import predict
    from coalray.inference.detector import Detector
    from coalray.store.address import open_folder
    from coalray.video.sources.film import open_film

    detector = Detector.load(model)
    film, folder = open_film(photos), open_folder(out)
    if film.photos:
        # Programs rely on each key of a photo folder's results being one of its files.
        film.findings.left_out |= {video.name: "video" for video in film.videos}
        names = sorted(film.photos)
        counts, unread = predict.predict(detector, film.folder, names, folder, confidence, track)
        for name, cause in unread.items():
            film.findings.report(name, "bad-photo", f"{cause}.")
    else:
        frames = film.sampled(every, say)
        named = ((frame_name(frame.file, frame.time or 0), frame.picture) for frame in frames)
        counts = predict.predict_frames(detector, named, folder, confidence)
    print_omissions(film)
    if not counts:
        raise UserError(f"No photo in {photos} could be read.")
    pictures = "photos" if film.photos else "frames"
    key = caption_key(detector.card.classes)
    print(f"Found {sum(counts)} objects in {len(counts)} {pictures}. See {out}.", *key)
