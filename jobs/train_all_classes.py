#!/usr/bin/env python3
"""Train one generator per class, side by side.

Takes the arguments of `coalray train-generators`. With none, it reads job.yaml beside it.
"""

from pathlib import Path

from coalray.cli.jobs import run_job

if __name__ == "__main__":
    run_job("generators", Path(__file__).with_name("job.yaml"))
