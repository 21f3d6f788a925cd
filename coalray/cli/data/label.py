"""The `label` command, which picks frames for a person to label."""

import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from coalray.cli.options import SECONDS_APART, Every
from coalray.cli.printing import print_omissions, say
from coalray.errors import UserError

if TYPE_CHECKING:
    from coalray.labelling.rounds import Round


def label(
    source: Annotated[
        str, Argument(metavar="SOURCE", help="A video, a photo, or a folder of either.")
    ],
    out: Annotated[str, Option(metavar="DIR", help="The folder to add a round of frames to.")],
    model: Annotated[
        str | None,
        Option("--model", metavar="MODEL", help="Pick where it is unsure, and draw its boxes in."),
    ] = None,
    count: Annotated[int, Option(min=1, max=2000, help="How many frames to pick.")] = 100,
    every: Every = SECONDS_APART,
    weights: Annotated[
        str | None, Option(metavar="FOLDER", help="Pretrained weights, from `coalray fetch --out`.")
    ] = None,
) -> None:
    """Pick the frames most worth labelling, for LabelMe or CVAT."""
    from coalray.inference.detector import Detector
    from coalray.labelling.choosing import choose
    from coalray.labelling.features import Embedder
    from coalray.labelling.rounds import held_in, write_round
    from coalray.store.address import open_folder
    from coalray.video.sources.film import open_film

    film, folder = open_film(source), open_folder(out)
    if film.photos and film.folder == folder:
        raise UserError(f"{out} holds the photos to pick from. Give --out a folder of its own.")
    detector = Detector.load(model) if model else None
    embed = Embedder(weights)
    folder.check_writable()

    frames = film.sampled(every, say)
    pictures = ((frame.origin, frame.picture) for frame in frames)
    chosen = choose(pictures, count, embed, detector, held_in(folder))
    print_omissions(film)
    if not film.frames_sampled:
        raise UserError(f"Nothing in {source} could be read.")
    known = f"in {out}, seen by the model," if detector else f"in {out}"
    if not chosen:
        print(
            f"All {film.frames_sampled} frames are already {known} or near-copies. None is added."
        )
        return
    added = write_round(film, chosen, detector.card if detector else None, folder)
    place = f"{out.rstrip('/')}/{added.name}"
    print(f"Picked {len(added.frames)} of {film.frames_sampled} frames, into {place}.")
    if len(chosen) < count:
        print(f"The others are already {known} or near-copies.")
    _print_next_steps(added, place, out)


def _print_next_steps(added: "Round", place: str, out: str) -> None:
    from coalray.data.formats.drafts import CHECKED, CVAT_DRAFTS, CVAT_LABELS

    boxes = sum(len(frame.objects) for frame in added.frames)
    if boxes:
        print(f"They hold {boxes} model-labelled objects, which are not scored on until checked.")
    print(f"Label every object. Mark a frame `{CHECKED}` if it is clear, or right as it is.")
    print(f"  In LabelMe: labelme {shlex.quote(place)}")
    print(f"  In CVAT: make a task of the frames and {CVAT_LABELS}, then upload {CVAT_DRAFTS}.")
    print(f"Then: coalray check {shlex.quote(out)}")
