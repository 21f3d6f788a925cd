"""Every check and figure that needs a GPU, in at most eight minutes, with no Ray and no download.

    python -m benchmarks.gpu [--only WORD] [--rehearse]

Rows are printed as they are measured. The exit status is 1 if any failed or had no time left.
Beside torch, torchvision and timm it needs numpy, pillow, pyarrow, pydantic, pycocotools,
contourpy, pyyaml, safetensors, huggingface-hub, onnx and onnxruntime.
"""

import gc
import json
import signal
import sys
import time
import traceback

import torch

from benchmarks.gpu import parity, speed
from benchmarks.gpu.bench import Bench, Measurement
from benchmarks.harness.figures import plain_parser

_LIMIT_SECONDS = 460
"""This leaves time for Python to start and to end."""


class _OutOfTime(BaseException):
    """This is no Exception, so that no library's handler swallows it."""


def _stop(*_: object) -> None:
    raise _OutOfTime


def _run(measurements: dict[str, Measurement]) -> list[str]:
    """Run each measurement, and return the names of those that did not succeed."""
    unsuccessful = list(measurements)
    signal.signal(signal.SIGALRM, _stop)
    signal.alarm(_LIMIT_SECONDS)
    try:
        for name, measure in measurements.items():
            started = time.monotonic()
            try:
                row = measure()
            except Exception as error:  # Time on a GPU is scarce, so the others still run.
                traceback.print_exc()
                row = {"passed": False, "error": type(error).__name__}
            print(f"{name} ({time.monotonic() - started:.0f} s): {json.dumps(row)}", flush=True)
            if row["passed"]:
                unsuccessful.remove(name)
            gc.collect()
            torch.cuda.empty_cache()
    except _OutOfTime:
        print("The time is up. Run the rest with --only.")
    signal.alarm(0)
    return unsuccessful


def main() -> None:
    parser = plain_parser(__doc__)
    parser.add_argument("--only", default="", metavar="WORD", help="rows whose names hold this")
    parser.add_argument("--rehearse", action="store_true", help="run on the CPU, at tiny sizes")
    given = parser.parse_args()
    if not (given.rehearse or torch.cuda.is_available()):
        sys.exit("This needs a CUDA GPU. To try it without one, add --rehearse.")
    bench = Bench(torch.device("cpu" if given.rehearse else "cuda"))
    measurements = parity.measurements(bench) | speed.measurements(bench)
    chosen = {name: measure for name, measure in measurements.items() if given.only in name}
    if not chosen:
        sys.exit(f"No row's name holds '{given.only}'. They are: {'; '.join(measurements)}.")
    hardware = "the CPU, as a rehearsal" if given.rehearse else torch.cuda.get_device_name()
    print(f"On {hardware}, with torch {torch.__version__}.", flush=True)
    unsuccessful = _run(chosen)
    if unsuccessful:
        sys.exit(f"These did not succeed: {'; '.join(unsuccessful)}.")


if __name__ == "__main__":
    main()
