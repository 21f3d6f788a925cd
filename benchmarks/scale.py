"""Time and peak memory of ingest and of generation, at the usual size and at ten times that.

python -m benchmarks.scale [--photos 2000] [--images 10000]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.datasets import draw_many, draw_one_class
from benchmarks.watching import watch


def _report(what: str, sizes: tuple[int, int], measured: list[tuple[float, int]]) -> None:
    for size, (seconds, peak) in zip(sizes, measured, strict=True):
        print(f"{size} {what}: {seconds:.0f} s, {peak / 1e9:.2f} GB")
    time, memory = (large / usual for usual, large in zip(*measured, strict=True))
    print(
        f"Ten times the {what}: {time:.1f} times as long, {memory:.2f} times the memory", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=2000, help="0 leaves ingest out")
    parser.add_argument("--images", type=int, default=10_000, help="0 leaves generation out")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        if given.photos:
            sizes, measured = (given.photos, 10 * given.photos), []
            for size in sizes:
                draw_many(Path(work, str(size)), size)
                measured.append(watch("ingest", f"{work}/{size}", "--out", f"{work}/run{size}"))
            _report("photos", sizes, measured)
        if given.images:
            draw_one_class(Path(work, "wood"))
            run = (
                f"{work}/wood",
                "--out",
                f"{work}/run",
                "--preset",
                "smoke",
                "--set=synth.max_side=128",
                "--set=synth.objects_per_image=1",
            )
            watch("train-generators", *run)
            sizes = given.images, 10 * given.images
            _report(
                "images",
                sizes,
                [watch("generate", *run, "--set", f"synth.images={n}") for n in sizes],
            )


if __name__ == "__main__":
    main()
