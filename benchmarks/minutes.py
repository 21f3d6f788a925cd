"""How closely `coalray run --minutes N` keeps to its budget while other work comes and goes.

python -m benchmarks.minutes DATA --out NEW_FOLDER [--minutes 6] [--only idle]
"""

import os
import subprocess
import sys
import threading
import time

from benchmarks.harness.figures import plain_parser
from coalray.report.results import RunMetrics
from coalray.store.address import open_folder

_BUSY = {"idle": (0, 0), "busy-first": (0, 1 / 3), "busy-last": (1 / 2, 2)}
"""The fractions of the budget between which a busy loop runs on every core."""
_SPIN = "while True: pass"


def _occupy_cores(start: float, end: float, finished: threading.Event) -> None:
    if end <= start or finished.wait(start):
        return
    loops = [subprocess.Popen([sys.executable, "-c", _SPIN]) for _ in os.sched_getaffinity(0)]
    finished.wait(end - start)
    for loop in loops:
        loop.kill()
        loop.wait()


def main() -> None:
    parser = plain_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", required=True)
    parser.add_argument("--minutes", type=float, default=6)
    parser.add_argument("--only", choices=_BUSY, action="append")
    arguments, others = parser.parse_known_args()
    budget = 60 * arguments.minutes
    for name in arguments.only or _BUSY:
        out = open_folder(arguments.out) / name
        if out.files():
            sys.exit(f"{out} is not empty, and a resumed run would be timed short.")
        start, end = _BUSY[name]
        finished = threading.Event()
        load = threading.Thread(target=_occupy_cores, args=(start * budget, end * budget, finished))
        command = ["run", arguments.data, f"--out={out}", f"--minutes={arguments.minutes}", *others]
        started = time.monotonic()
        load.start()
        try:
            subprocess.run(
                [sys.executable, "-m", "coalray", *command], check=True, stdout=sys.stderr
            )
            used = (time.monotonic() - started) / budget
        finally:
            finished.set()
            load.join()
        print(f"| {name} | {used:.1%} | {RunMetrics.load(out).steps} |", flush=True)


if __name__ == "__main__":
    main()
