#!/usr/bin/env python3
"""Tune DSAM placement and learning rates on one class.

Takes the arguments of `coalray sweep`. With none, it reads job.yaml beside it.
"""

from pathlib import Path

from coalray.cli.jobs import run_job

if __name__ == "__main__":
    run_job("sweep", Path(__file__).with_name("job.yaml"))
