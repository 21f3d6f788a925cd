"""A coalray command's wall time, and the memory of all its processes together."""

import sys
import time
from contextlib import suppress

import psutil


def watch(*arguments: str) -> tuple[float, int]:
    """Seconds and peak bytes. The command's own output goes to standard error."""
    started, peak = time.monotonic(), 0
    with psutil.Popen([sys.executable, "-m", "coalray", *arguments], stdout=sys.stderr) as process:
        while process.poll() is None:
            peak = max(peak, memory(process))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.5 if time.monotonic() - started < 60 else 3)
    if process.returncode:
        sys.exit(process.returncode)
    return time.monotonic() - started, peak


def memory(root: psutil.Process) -> int:
    """Proportional set size, so that libraries shared between processes count once."""
    total = 0
    with suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total
