"""Uploading datasets and models to a bucket, as immutable copies named after their contents."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from coalray.data.formats.listing import Listing
from coalray.inference.card import ModelCard, find_model
from coalray.inference.detector import Detector
from coalray.store.fingerprints import checksum, fingerprint
from coalray.store.folder import Folder
from coalray.store.manifest import find_damage, write_files

_LABEL_SUFFIXES = ".json", ".xml", ".txt", ".yaml", ".yml", ".names", ".csv"
_UPLOAD_THREADS = 8


def upload_data(
    data: Folder, root: Folder, track: Callable[[Sequence[str]], Iterable[str]] = iter
) -> Folder:
    """Upload a dataset's photos and label files, except those that an earlier attempt sent."""
    listing = Listing(data)
    names = sorted({*listing.photos, *listing.ending(*_LABEL_SUFFIXES)})
    with ThreadPoolExecutor(_UPLOAD_THREADS) as pool:
        checksums = list(pool.map(lambda name: checksum(data.read(name)), names))
        target = root / f"uploads/{fingerprint(names, checksums)}"
        missing = sorted(set(names) - set(target.files()))
        uploads = pool.map(lambda name: target.write(name, data.read(name)), missing)
        # Waiting for each upload in turn advances the progress bar and raises any error.
        for _ in zip(track(missing), uploads, strict=True):
            pass
    return target


def upload_model(model: Folder, root: Folder) -> Folder:
    """Copy a model to a folder that will never change.

    A run may replace its own `model/`, and a replica that starts later must get the same model
    as the others.
    """
    folder, card = find_model(model)
    Detector.load(folder)  # This raises for a broken model before anything is uploaded.
    target = root / f"models/{fingerprint(card.model_dump(mode='json'))}"
    if not target.has(ModelCard.FILE) or find_damage(target, kind=ModelCard):
        write_files(target, {name: card.read(folder, name) for name in card.files})
        card.save(target)
    return target
