"""Time `coalray run` on a dataset, watch the memory of all its processes, and print its figures.

python -m benchmarks.whole_run DATA --out NEW_RUN --minutes 20
"""

import json
import os
import sys

from benchmarks.harness.figures import plain_parser
from benchmarks.harness.watching import watch
from coalray.data.shards import ShardManifest
from coalray.report.results import RunMetrics
from coalray.store.address import open_folder
from coalray.store.run_file import RunFile
from coalray.training.history import Trained


def main() -> None:
    parser = plain_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", required=True)
    arguments, others = parser.parse_known_args()
    out = open_folder(arguments.out)
    if out.files():
        sys.exit(f"{out} is not empty, and a resumed run would be timed short.")

    seconds, peak = watch("run", arguments.data, "--out", arguments.out, *others)
    outputs = RunFile.load(out).outputs
    trained = {
        stage: Trained.load(out / path).training
        for stage, path in outputs.items()
        if stage.startswith(("generators/", "detectors/"))
    }
    stepping = sum(record.step_core_seconds for record in trained.values())
    figures = {
        "minutes": round(seconds / 60, 1),
        "peak_gb": round(peak / 1e9, 1),
        "fraction_of_cores_in_steps": round(stepping / (seconds * len(os.sched_getaffinity(0))), 3),
        "steps": {stage: record.steps for stage, record in trained.items()},
        "synthetic_images": ShardManifest.load(out / outputs["synthetic"]).rows("train"),
        **RunMetrics.load(out).model_dump(
            exclude={"format_version", "dataset", "detectors", "steps"}
        ),
    }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
