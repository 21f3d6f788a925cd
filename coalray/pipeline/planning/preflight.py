"""Reading the dataset, and finding every mistake that can be found without Ray or torch."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from coalray.config.detector import SCRATCH
from coalray.config.overrides import resolve_early
from coalray.config.settings import DataSettings
from coalray.data.frames.unlabelled import stored_frames, traced_frames
from coalray.data.index import DatasetIndex, index_dataset
from coalray.data.photo import Photo
from coalray.data.sample import SPLITS, Split
from coalray.errors import UserError
from coalray.inference.card import ModelCard, SeenPhotos
from coalray.pipeline.display import Display
from coalray.pipeline.planning.remembering import remembered_overrides
from coalray.pipeline.request import Request
from coalray.pipeline.versions.registry import find_starting_model
from coalray.store import layout
from coalray.store.address import open_folder
from coalray.store.folder import Folder
from coalray.store.locking import lock
from coalray.store.manifest import Manifest
from coalray.store.run_file import RunFile
from coalray.store.snapshots import restore


@contextmanager
def preflight(request: Request, display: Display) -> Iterator[tuple[DatasetIndex, RunFile | None]]:
    """Lock the run folder, and yield the dataset and the run's file, if it has started before."""
    # The checks come before the lock, so that a mistake leaves no folder behind.
    data, earlier = _check(request, display)
    with lock(request.out, display.say):
        if RunFile.find(request.out) != earlier:
            data, earlier = _check(request, display)
        yield data, earlier


def _check(request: Request, display: Display) -> tuple[DatasetIndex, RunFile | None]:
    earlier = RunFile.find(request.out)
    preset = request.preset or (earlier.preset if earlier else None)
    remembered = remembered_overrides(request, earlier)
    try:
        settings = resolve_early(preset, {**remembered, **request.overrides})
    except UserError as error:
        if not remembered:
            raise
        hint = f"The run remembers {', '.join(remembered)}, and --reset NAME forgets one."
        raise UserError(f"{error} {hint}") from error
    if not earlier:
        _check_unused(request)

    seen = _seen_by_start(request, settings.detector.start_from, earlier)
    splits: dict[str, Split] = {}
    splits.update((pixels, "train") for pixels in seen.trained)
    splits.update((pixels, "val") for pixels in seen.validated)
    if earlier:
        splits |= earlier.splits
    data = index_dataset(
        request.data,
        settings.data,
        splits,
        request.out / layout.INDEX,
        unlabelled=[*_unlabelled_frames(request.out), *_frames_of_start(request, seen)],
    )
    data = _without_seen(data, seen, display)
    if not any(photo.labels for photo in data.split("train")):
        cause = f" {data.problems[0].file}: {data.problems[0].message}" if data.problems else ""
        raise UserError(f"{data.folder} has no labelled object to train on.{cause}")
    request.out.check_writable()

    counts = ", ".join(f"{len(data.split(split))} {split}" for split in SPLITS)
    display.say(f"{len(data.photos)} photos ({data.format}): {counts}.")
    for notice in data.notices():
        display.say(notice)
    if seen.traces and not data.split("val"):
        display.say(
            "A photo cannot be held out if it lies beside frames that the model in "
            "detector.start_from has trained on. Add the photos that validated that model, or "
            "photos of another film."
        )
    if earlier and settings.data != restore(DataSettings, earlier.settings["data"]):
        display.say(
            "Photos that the run already has keep their splits, since its models have seen "
            "some of them. To split them all anew, give --out a new folder."
        )
    return data, earlier


def _unlabelled_frames(run: Folder) -> tuple[list[Photo], list[Photo]]:
    """List the frames of forgotten films too, since a model may have trained on them."""
    home = run / layout.UNLABELLED_FRAMES
    manifests = [name for name in home.files() if name.endswith(f"/{Manifest.FILE}")]
    return stored_frames(home, [name.partition("/")[0] for name in manifests])


def _frames_of_start(request: Request, seen: SeenPhotos) -> list[list[Photo]]:
    """List the frames that the model in `detector.start_from` has seen.

    Its card places the frames of videos. Only its run knows the names of those that were photos,
    and that run need not exist once the command no longer names it.
    """
    namings = [traced_frames(seen.traces)]
    address = request.overrides.get("detector.start_from")
    if address and seen.pseudo_labelled:
        model, _ = find_starting_model(str(address))
        run = re.sub(rf"/({layout.MODEL}|{layout.MODELS}/\d+)$", "", str(model))
        namings += _unlabelled_frames(open_folder(run))
    return namings


def _check_unused(request: Request) -> None:
    if request.out in request.data:
        raise UserError("--out is the dataset's own folder. Give the run a folder of its own.")
    # A command that stopped early may have left these, whose folders are named by checksums.
    early = layout.PRETRAINED, layout.CLEAR_FRAMES, layout.UNLABELLED_FRAMES
    ours = [f"{name}/" for name in layout.FOLDERS if name not in early]
    for name in request.out.files():
        if name in layout.FILES or name.startswith(tuple(ours)):
            raise UserError(
                f"{request.out} is not a run folder, and holds {name}, which a run could replace. "
                "Give --out a new folder."
            )


def _seen_by_start(request: Request, address: str | None, earlier: RunFile | None) -> SeenPhotos:
    """Return the photos that the model in `detector.start_from` has seen, if one is given."""
    if not address or address == SCRATCH:
        return SeenPhotos()
    copies = [one.copy_name for one in earlier.starts if one.address == address] if earlier else []
    card = None
    if copies and "detector.start_from" not in request.overrides:
        card = ModelCard.find(request.out / f"{layout.PRETRAINED}/{copies[-1]}")
    card = card or find_starting_model(address)[1]
    if card.seen_photos is None:
        raise UserError(
            f"The model in {address} does not record which photos it has seen, so its successor "
            "could not be scored fairly. Give detector.start_from a run, or the run's model folder."
        )
    return card.seen


def _without_seen(data: DatasetIndex, seen: SeenPhotos, display: Display) -> DatasetIndex:
    """Leave out the held-out photos that would flatter a model which continues from another."""
    unfit = {"val": seen.trained | seen.held_back, "test": seen.all}
    photos = [
        photo for photo in data.photos if photo.pixels not in unfit.get(photo.split or "", ())
    ]
    if len(photos) == len(data.photos):
        return data
    display.say(
        f"{len(data.photos) - len(photos)} held-out photos are left out, because the model in "
        "detector.start_from has seen them."
    )
    return replace(data, photos=photos)
