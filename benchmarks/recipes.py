"""Variants of the detector's recipe, trained on real photos and scored on validation.

    python -m benchmarks.recipes DATA --set detector.steps=1500 "" "size=320 window=224"

Each variant lists the `detector` settings in which it differs. Finished ones are not repeated.
"""

import time

from benchmarks.detector.quality import detector_job
from benchmarks.harness.figures import plain_parser, with_training_options
from coalray.config.overrides import read_overrides
from coalray.data.index import index_dataset
from coalray.detector.job import DetectorManifest
from coalray.store.address import open_folder
from coalray.training.distributed import DistributedContext
from coalray.training.process import tune_torch


def main() -> None:
    parser = with_training_options(plain_parser(__doc__))
    parser.add_argument("data")
    parser.add_argument("variants", nargs="+")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    data = index_dataset(open_folder(arguments.data))
    tune_torch(arguments.threads)
    for variant in arguments.variants:
        own = [f"detector.{assignment}" for assignment in variant.split()]
        job = detector_job(data, "cpu", read_overrides({}, [*arguments.set, *own]), arguments.work)
        started = time.process_time()
        if not job.finished:
            job.run(DistributedContext())
        scores = DetectorManifest.load(job.folder).val
        print(f"{variant or 'default'}: {job.model}, {time.process_time() - started:.0f} CPU s")
        print(f"  input {job.setup.preprocessing.size}, window {job.setup.window}")
        for name, row in {"all": scores, **scores.per_class, "masks": scores.masks}.items():
            if row:
                print(f"  {name}: AP50 {row.ap50}, AP {row.ap}")
        print(f"  {scores.stray_boxes}", flush=True)


if __name__ == "__main__":
    main()
