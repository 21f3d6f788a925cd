"""Time `coalray run` on a dataset, watch the memory of all its processes, and print its figures.

python benchmarks/whole_run.py DATA --out NEW_RUN --minutes 20
"""

import argparse
import json
import sys
import time
from contextlib import suppress

import psutil

from coalray.data.shards import ShardManifest
from coalray.data.storage import open_folder
from coalray.pipeline.delivery import Metrics
from coalray.pipeline.run_file import RunFile
from coalray.training.record import Trained


def memory(root: psutil.Process) -> int:
    """Proportional set size, so that libraries shared between processes count once."""
    total = 0
    with suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", required=True)
    arguments, others = parser.parse_known_args()
    out = open_folder(arguments.out)
    if out.files():
        sys.exit(f"{out} is not empty, and a resumed run would be timed short.")

    command = [sys.executable, "-m", "coalray", "run", arguments.data, "--out", arguments.out]
    started, peak = time.monotonic(), 0
    with psutil.Popen([*command, *others], stdout=sys.stderr) as process:
        while process.poll() is None:
            peak = max(peak, memory(process))
            with suppress(psutil.TimeoutExpired):
                process.wait(3)
    minutes = (time.monotonic() - started) / 60
    if process.returncode:
        sys.exit(process.returncode)

    outputs = RunFile.load(out).outputs
    trained = {
        stage: Trained.load(out / path).training
        for stage, path in outputs.items()
        if stage.startswith(("generators/", "detectors/"))
    }
    figures = {
        "minutes": round(minutes, 1),
        "peak_gb": round(peak / 1e9, 1),
        "steps": {stage: record.steps - record.skipped for stage, record in trained.items()},
        "synthetic_images": ShardManifest.load(out / outputs["synthetic"]).rows("train"),
        **Metrics.load(out).model_dump(exclude={"format_version", "inputs"}),
    }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
