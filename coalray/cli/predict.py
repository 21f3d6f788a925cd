"""The `predict` command, which draws a model's findings on a folder of photos."""

import sys
from typing import Annotated

from typer import Argument, Option

from coalray.cli.model import Model
from coalray.cli.printing import track
from coalray.errors import UserError


def predict(
    model: Model,
    photos: Annotated[str, Argument(metavar="PHOTOS", help="A folder of photos, or one photo.")],
    out: Annotated[str, Option(metavar="DIR", help="A new folder for the results.")],
    confidence: Annotated[
        float | None, Option(min=0, max=1, help="In place of the model's own thresholds.")
    ] = None,
) -> None:
    """Write annotated pictures and predictions.json."""
    from coalray.data.images import is_photo
    from coalray.inference import predict
    from coalray.inference.detector import Detector
    from coalray.store.address import open_folder

    detector = Detector.load(model)
    parent, slash, name = photos.rpartition("/")
    if is_photo(name) and (folder := open_folder(parent + slash)).has(name):
        names = [name]
    else:
        names = predict.photos_in(folder := open_folder(photos))
    found, unread = predict.predict(detector, folder, names, open_folder(out), confidence, track)
    for name, cause in unread.items():
        print(f"Left out {name}: {cause}.", file=sys.stderr)
    if not found:
        raise UserError(f"No photo in {photos} could be read.")
    objects = sum(len(detections.predictions) for detections in found.values())
    print(f"Found {objects} objects in {len(found)} photos. See {out}.")
