"""Time and peak memory of ingest and of generation, at the usual size and at ten times that.

It also measures the CPU time of `check`, on tiny photos, where decoding hides nothing.

python -m benchmarks.scale [--photos 2000] [--images 10000] [--checked 6000]
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness.datasets import draw_many, draw_one_class
from benchmarks.harness.figures import plain_parser
from benchmarks.harness.watching import watch

_FRAMES_PER_CLIP = 100


def _report(what: str, sizes: tuple[int, int], measured: list[tuple[float, int]]) -> None:
    for size, (seconds, peak) in zip(sizes, measured, strict=True):
        print(f"{size} {what}: {seconds:.0f} s, {peak / 1e9:.2f} GB")
    time, memory = (large / usual for usual, large in zip(*measured, strict=True))
    print(
        f"Ten times the {what}: {time:.1f} times as long, {memory:.2f} times the memory", flush=True
    )


def _draw_tiny(folder: Path, photos: int, in_clips: bool) -> None:
    """Draw photos of 32x24 with a box each.

    They lie in one folder with YOLO labels, or else in clips that repeat the same frame names,
    with one COCO file.
    """
    random = np.random.default_rng(0)
    images, annotations = [], []
    for number in range(photos):
        clip, frame = divmod(number, _FRAMES_PER_CLIP)
        path = folder / (f"images/clip{clip}/{frame:04d}.jpg" if in_clips else f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        blotches = Image.fromarray(random.integers(256, size=(6, 8, 3), dtype=np.uint8))
        blotches.resize((32, 24), Image.Resampling.BILINEAR).save(path)
        if in_clips:
            images.append({"id": number, "file_name": f"clip{clip}/{path.name}"})
            annotations.append({"image_id": number, "category_id": 0, "bbox": [8, 6, 16, 12]})
        else:
            path.with_suffix(".txt").write_text("0 0.5 0.5 0.5 0.5\n")
    if in_clips:
        categories = [{"id": 0, "name": "wood"}]
        document = {"images": images, "annotations": annotations, "categories": categories}
        (folder / "labels.json").write_text(json.dumps(document))
    else:
        (folder / "classes.txt").write_text("wood\n")


def _cpu_seconds_of_check(photos: int, in_clips: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        _draw_tiny(Path(folder), photos, in_clips)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        printed = subprocess.check_output(
            [sys.executable, "-m", "coalray", "check", folder, "--json"]
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if json.loads(printed)["images"] != photos:
        sys.exit(f"check did not read all {photos} photos.")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _report_check(photos: int) -> None:
    for layout, in_clips in ("one folder", False), ("clips", True):
        usual, large = (_cpu_seconds_of_check(size, in_clips) for size in (photos, 10 * photos))
        print(
            f"check, {layout}: {usual:.1f} CPU s for {photos} photos, {large:.1f} for ten times "
            f"as many: {large / usual:.1f} times",
            flush=True,
        )


def main() -> None:
    parser = plain_parser(__doc__)
    parser.add_argument("--photos", type=int, default=2000, help="0 leaves ingest out")
    parser.add_argument("--images", type=int, default=10_000, help="0 leaves generation out")
    parser.add_argument("--checked", type=int, default=6000, help="0 leaves check out")
    given = parser.parse_args()
    if given.checked:
        _report_check(given.checked)
    with tempfile.TemporaryDirectory() as work:
        if given.photos:
            sizes, measured = (given.photos, 10 * given.photos), []
            for size in sizes:
                draw_many(Path(work, str(size)), size)
                measured.append(watch("ingest", f"{work}/{size}", "--out", f"{work}/run{size}"))
            _report("photos", sizes, measured)
        if given.images:
            draw_one_class(Path(work, "wood"))
            small = "--preset=smoke", "--set=synth.max_side=128", "--set=synth.objects_per_image=1"
            run = f"{work}/wood", f"--out={work}/run", *small
            watch("train-generators", *run)
            sizes = given.images, 10 * given.images
            measured = [watch("generate", *run, f"--set=synth.images={size}") for size in sizes]
            _report("images", sizes, measured)


if __name__ == "__main__":
    main()
