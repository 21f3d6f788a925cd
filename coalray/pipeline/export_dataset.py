"""Writing a run's real and synthetic images as a dataset for any other trainer."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from coalray.data.formats.writing import Format, write_dataset
from coalray.data.sample import SPLITS, Sample
from coalray.data.shards import ShardManifest, Shards
from coalray.errors import UserError
from coalray.store import layout
from coalray.store.folder import Folder
from coalray.store.run_file import RunFile


@dataclass
class Exported:
    images_by_source: Counter[str] = field(default_factory=Counter)
    lost_regions: int = 0
    """How many ignored regions the format could not hold."""


def export_dataset(run: Folder, kind: Format, out: Folder) -> Exported:
    run_file = RunFile.find(run)
    if not run_file:
        raise UserError(f"{run} is not a run folder. Give the --out of a training command.")
    if out.files():
        raise UserError(f"{out} already holds files. Give --out a new or empty folder.")
    stages = [stage for stage in (layout.DATASET, layout.SYNTHETIC) if stage in run_file.outputs]
    folders = [run / run_file.outputs[stage] for stage in stages]
    for folder in folders:
        if not folder.has(ShardManifest.FILE):
            raise UserError(f"{folder} is not finished. Run the command that began it again.")
    boxed = next(Shards(folders[0]).samples("train")).category is None
    if boxed and kind == "folders":
        raise UserError(f"The photos of {run} have boxes. Use --format coco or yolo.")
    if not boxed and kind != "folders":
        raise UserError(f"The photos of {run} have no boxes. Use --format folders.")
    classes, exported = ShardManifest.load(folders[0]).classes, Exported()

    def writable(sample: Sample) -> Sample:
        instances = sample.objects if kind == "yolo" else sample.instances
        kept = tuple(instance for instance in instances if instance.label in classes)
        exported.images_by_source[sample.source] += 1
        exported.lost_regions += len(sample.instances) - len(kept)
        return replace(sample, instances=kept)

    def samples() -> Iterator[Sample]:
        for folder in folders:
            for split in SPLITS:
                yield from map(writable, Shards(folder).samples(split))

    write_dataset(samples(), classes, kind, out)
    return exported
