"""Uploading datasets and models to a bucket, as immutable copies named after their contents."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from coalray.data.index import DataChangedError, DatasetIndex
from coalray.inference.card import ModelCard, find_model
from coalray.inference.detector import Detector
from coalray.store.fingerprints import checksum, fingerprint
from coalray.store.folder import Folder
from coalray.store.manifest import find_damage

_UPLOAD_THREADS = 8


def upload_data(
    data: DatasetIndex, root: Folder, track: Callable[[Sequence[str]], Iterable[str]] = iter
) -> Folder:
    """Upload the files that one DATA folder was read from, except those that were sent before."""
    (folder,) = data.folders
    names = sorted(data.findings.used)

    def read(name: str) -> bytes:
        try:
            return folder.read(name)
        except FileNotFoundError as error:
            raise DataChangedError(f"{folder}/{name} was removed") from error

    def upload(name: str) -> None:
        content = read(name)
        if checksum(content) != checksums[name]:
            raise DataChangedError(f"{folder}/{name} changed")
        target.write(name, content)

    with ThreadPoolExecutor(_UPLOAD_THREADS) as pool:
        digests = list(pool.map(lambda name: checksum(read(name)), names))
        checksums = dict(zip(names, digests, strict=True))
        target = root / f"uploads/{fingerprint(names, digests)}"
        missing = sorted(set(names) - set(target.files()))
        # Waiting for each upload in turn advances the progress bar and raises any error.
        for _ in zip(track(missing), pool.map(upload, missing), strict=True):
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
        card.copy_model(folder, target)
    return target
