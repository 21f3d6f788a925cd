"""The `predict` command, which draws a model's findings on a folder of photos."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from coalray.cli.model import Model
from coalray.cli.printing import track
from coalray.errors import UserError

if TYPE_CHECKING:
    from coalray.data.formats.problems import Findings
    from coalray.store.folder import Folder


def predict(
    model: Model,
    photos: Annotated[str, Argument(metavar="PHOTOS", help="A folder of photos, or one photo.")],
    out: Annotated[str, Option(metavar="DIR", help="A new folder for the results.")],
    confidence: Annotated[
        float | None, Option(min=0, max=1, help="In place of the model's own thresholds.")
    ] = None,
) -> None:
    """Write annotated pictures and predictions.json."""
    from coalray.data.formats.problems import by_reason
    from coalray.inference import predict
    from coalray.inference.detector import Detector
    from coalray.store.address import open_folder

    detector = Detector.load(model)
    folder, names, findings = _photos_at(photos)
    found, unread = predict.predict(detector, folder, names, open_folder(out), confidence, track)
    for problem in findings.problems:
        print(f"Left out {problem.file}: {problem.message}", file=sys.stderr)
    for name, cause in unread.items():
        print(f"Left out {name}: {cause}.", file=sys.stderr)
    if not found:
        raise UserError(f"No photo in {photos} could be read.")
    for group in by_reason(findings.left_out):
        print(f"Left out {group}.")
    objects = sum(len(detections.predictions) for detections in found.values())
    print(f"Found {objects} objects in {len(found)} photos. See {out}.")


def _photos_at(address: str) -> tuple["Folder", list[str], "Findings"]:
    """Find the photos in a folder or the one that is named, and the files that are left out."""
    from coalray.data.formats.inventory import why_not_a_photo
    from coalray.data.formats.problems import Findings
    from coalray.data.images import is_photo
    from coalray.inference.predict import find_photos
    from coalray.store.address import open_folder

    parent, slash, name = address.rpartition("/")
    objection = why_not_a_photo(name)
    if is_photo(name) or objection:
        folder = open_folder(parent + slash)
        if folder.has(name):
            if objection:
                raise UserError(f"Cannot read {address}. {objection}")
            return folder, [name], Findings()

    inventory = find_photos(open_folder(address))
    return inventory.folder, inventory.photos, inventory.findings
