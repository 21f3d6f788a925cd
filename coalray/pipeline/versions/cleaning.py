"""Removing the outputs of a run that neither a kept version nor its latest commands need."""

import re
from collections import defaultdict
from typing import NamedTuple

from coalray.pipeline.versions.registry import Labels, ModelVersions
from coalray.report.results import Comparison, RunMetrics
from coalray.report.tables import TableWork
from coalray.store import layout
from coalray.store.folder import Folder
from coalray.store.manifest import Manifest
from coalray.store.run_file import RunFile

_FLAT_STAGES = "|".join(
    (
        layout.PRETRAINED,
        layout.CLEAR_FRAMES,
        layout.UNLABELLED_FRAMES,
        layout.DATASET,
        layout.OUTLINES,
        layout.PSEUDO_LABELS,
        layout.SYNTHETIC,
    )
)
_NESTED_STAGES = "|".join((layout.GENERATORS, layout.DETECTORS, layout.SWEEP))
_OUTPUT = re.compile(rf"(?:{_FLAT_STAGES}|(?:{_NESTED_STAGES})/[^/]+)/[0-9a-f]{{16}}(?=/)")
"""Only folders with such names are ever removed, so that a user's own files are safe."""


class Removable(NamedTuple):
    path: str
    kind: str
    size: int


def find_removable(run: Folder) -> list[Removable]:
    """List the outputs that nothing needs, and the checkpoints of trainings that have finished."""
    sizes: dict[str, dict[str, int]] = defaultdict(dict)
    for name, size in run.sizes().items():
        match = _OUTPUT.match(name)
        if match:
            sizes[match[0]][name[match.end() + 1 :]] = size
    removable, needed = [], _needed_outputs(run)
    kept_stages = _stages_kept_whole(run, needed)
    for path, files in sizes.items():
        checkpoints = [size for n, size in files.items() if n.startswith(f"{layout.CHECKPOINTS}/")]
        stage = path.partition("/")[0]
        if path not in needed and stage not in kept_stages:
            removable.append(Removable(path, stage, sum(files.values())))
        elif checkpoints and Manifest.FILE in files:
            folder = f"{path}/{layout.CHECKPOINTS}"
            removable.append(Removable(folder, layout.CHECKPOINTS, sum(checkpoints)))
    return removable


def remove(run: Folder, path: str) -> None:
    """Remove the manifest first, so that a half-removed output never looks finished."""
    (run / path).remove(Manifest.FILE)
    (run / path).clear()


def drop_superseded_datasets(run: Folder) -> None:
    """Remove an earlier version's shards if the newest version's hold all of the same photos.

    Nothing is lost, because each version keeps its own labels. So a corrected box, or another
    day's photos, do not store the dataset once more.
    """
    versions, current = ModelVersions(run), RunFile.load(run).outputs[layout.DATASET]
    photos = {}
    for version in versions.all():
        labels = Labels.find(versions.folder(version.number))
        if labels and version.dataset:
            photos[version.dataset] = labels.photos.keys()
    for dataset in photos.keys() - {current}:
        if current in photos and photos[dataset] <= photos[current]:
            remove(run, dataset)


def _needed_outputs(run: Folder) -> set[str]:
    """Return the paths that the latest commands, the tables and the model versions use."""
    run_file, versions = RunFile.load(run), ModelVersions(run)
    needed = set(run_file.outputs.values())
    for paths in run_file.needed.values():
        needed.update(paths)
    copies = [*run_file.pretrained.values(), *(start.copy_name for start in run_file.starts)]
    needed.update(f"{layout.PRETRAINED}/{name}" for name in copies)
    needed.update(f"{layout.CLEAR_FRAMES}/{film.copy_name}" for film in run_file.clear_films)
    needed.update(
        f"{layout.UNLABELLED_FRAMES}/{film.copy_name}" for film in run_file.unlabelled_films
    )

    for name in (run / layout.TABLES).files():
        folder, _, file = f"{layout.TABLES}/{name}".rpartition("/")
        if file == TableWork.FILE:
            needed.update(TableWork.load(run / folder).needed)

    folders = [versions.folder(version.number) for version in versions.all()]
    if versions.unlisted_version():
        folders.append(run)
    for metrics in map(RunMetrics.find, folders):
        if metrics:
            needed.update([metrics.dataset, *metrics.detectors.values()])
    return needed


def _stages_kept_whole(run: Folder, needed: set[str]) -> list[str]:
    comparison = Comparison.find(run)
    if comparison and comparison.dataset in needed and "compare" not in RunFile.load(run).needed:
        # The first release did not record which detectors and images a comparison used.
        return [layout.SWEEP, layout.DETECTORS, layout.SYNTHETIC]
    return [layout.SWEEP]
