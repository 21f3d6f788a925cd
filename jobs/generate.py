#!/usr/bin/env python3
"""Make labelled synthetic images, after any generator that is missing.

Takes the arguments of `coalray generate`. With none, it reads job.yaml beside it.
"""

from pathlib import Path

from coalray.cli.jobs import run_job

if __name__ == "__main__":
    run_job("synthetic", Path(__file__).with_name("job.yaml"))
