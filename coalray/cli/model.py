"""Commands that use a trained model."""

import sys
from typing import Annotated

from typer import Argument, Exit, Option

from coalray.cli.data import Data, Json
from coalray.cli.printing import print_scores, track
from coalray.data.sample import Split
from coalray.errors import UserError

Model = Annotated[
    str, Argument(metavar="MODEL", help="A model or run folder, local or an s3:// address.")
]


def evaluate(
    model: Model,
    data: Data,
    split: Annotated[
        Split | None,
        Option(help="By default test, or without one every photo that is new to the model."),
    ] = None,
    json: Json = False,
) -> None:
    """Score a model on labelled photos."""
    from coalray.data.storage import open_folder
    from coalray.data.survey import survey
    from coalray.detector import folders
    from coalray.detector.model import Detector

    detector, dataset = Detector.load(model), survey(open_folder(data))
    if dataset.problems:
        print(
            f"The data has {len(dataset.problems)} problems: see `coalray check`.", file=sys.stderr
        )
    photos, which = folders.photos_to_score(dataset, detector, split)
    scores = folders.evaluate(detector, dataset, photos, track)
    if json:
        print(scores.model_dump_json(indent=1))
    else:
        print(f"Scored on {scores.photos} photos: {which}.")
        print_scores(scores)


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
    from coalray.data.storage import open_folder
    from coalray.detector import folders
    from coalray.detector.model import Detector

    detector = Detector.load(model)
    parent, slash, name = photos.rpartition("/")
    if is_photo(name) and (folder := open_folder(parent + slash)).has(name):
        names = [name]
    else:
        names = folders.photos_in(folder := open_folder(photos))
    found, unread = folders.predict(detector, folder, names, open_folder(out), confidence, track)
    for name, cause in unread.items():
        print(f"Left out {name}: {cause}.", file=sys.stderr)
    if not found:
        raise UserError(f"No photo in {photos} could be read.")
    objects = sum(len(detections.predictions) for detections in found.values())
    print(f"Found {objects} objects in {len(found)} photos. See {out}.")


def serve(
    model: Model,
    host: Annotated[str, Option(help="Off loopback, COALRAY_API_KEY must be set.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
) -> None:
    """Answer POST /detect, on Ray Serve."""
    from coalray.data.storage import open_folder
    from coalray.serving.server import run_server

    def ready() -> None:
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        print(f"Serving {model} at {url} until Ctrl-C. Try:")
        print(f"  curl --data-binary @photo.jpg {url}/detect", flush=True)

    try:
        run_server(open_folder(model), host, port, ready)
    except KeyboardInterrupt:
        raise Exit from None
