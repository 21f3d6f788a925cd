"""A run's real and synthetic images, for any other trainer."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from coalray.data.formats.writing import Format, write_dataset
from coalray.data.sample import SPLITS, Sample
from coalray.data.shards import ShardManifest, Shards
from coalray.errors import UserError
from coalray.pipeline.run_file import RunFile
from coalray.store.folder import Folder


def export(run: Folder, kind: Format, out: Folder) -> tuple[Counter[str], int]:
    """Gives the images by source, and the ignored regions that the format could not hold."""
    if not (file := RunFile.find(run)):
        raise UserError(f"{run} is not a run folder. Give the --out of a training command.")
    if out.files():
        raise UserError(f"{out} already holds files. Give --out a new or empty folder.")
    folders = [
        run / file.outputs[stage] for stage in ("dataset", "synthetic") if stage in file.outputs
    ]
    if unfinished := [folder for folder in folders if not folder.has(ShardManifest.FILE)]:
        raise UserError(f"{unfinished[0]} is not finished. Run the command that began it again.")
    boxed = next(Shards(folders[0]).samples("train")).category is None
    if boxed == (kind == "folders"):
        has, use = ("boxes", "coco or yolo") if boxed else ("no boxes", "folders")
        raise UserError(f"The photos of {run} have {has}. Use --format {use}.")
    classes = ShardManifest.load(folders[0]).classes
    sources: Counter[str] = Counter()
    lost = 0

    def samples() -> Iterator[Sample]:
        nonlocal lost
        for sample in (s for f in folders for split in SPLITS for s in Shards(f).samples(split)):
            kept = [
                i
                for i in sample.instances
                if i.label in classes and not (i.ignored and kind == "yolo")
            ]
            sources[sample.source] += 1
            lost += len(sample.instances) - len(kept)
            yield replace(sample, instances=tuple(kept))

    write_dataset(samples(), classes, kind, out)
    return sources, lost
