"""Copies in the bucket that never change, each named after its contents."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from coalray.data.formats.listing import Listing
from coalray.inference.card import ModelCard, find_model
from coalray.inference.detector import Detector
from coalray.store.fingerprints import checksum, fingerprint
from coalray.store.folder import Folder
from coalray.store.manifest import find_damage, write_files

_LABELS = ".json", ".xml", ".txt", ".yaml", ".yml", ".names", ".csv"
_AT_ONCE = 8


def upload_data(
    data: Folder, root: Folder, track: Callable[[Sequence[str]], Iterable[str]] = iter
) -> Folder:
    """Photos and label files only. What an earlier try has sent is not sent again."""
    listing = Listing(data)
    names = sorted({*listing.photos, *listing.ending(*_LABELS)})
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        sums = list(pool.map(lambda name: checksum(data.read(name)), names))
        target = root / f"uploads/{fingerprint(names, sums)}"
        missing = sorted(set(names) - set(target.files()))
        sent = pool.map(lambda name: target.write(name, data.read(name)), missing)
        for _ in zip(track(missing), sent, strict=True):
            pass
    return target


def upload_model(model: Folder, root: Folder) -> Folder:
    """A run replaces its `model/`, and a replica that starts later must not get another model."""
    folder, card = find_model(model)
    Detector.load(folder)  # a model that does not load goes nowhere
    target = root / f"models/{fingerprint(card.model_dump(mode='json'))}"
    if not target.has(ModelCard.FILE) or find_damage(target, kind=ModelCard):
        write_files(target, {name: card.read(folder, name) for name in card.files})
        card.save(target)
    return target
