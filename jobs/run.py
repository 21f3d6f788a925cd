#!/usr/bin/env python3
"""Every stage, from photos to a model.

Takes the arguments of `coalray run`. With none, it reads job.yaml beside it.
"""

from pathlib import Path

from coalray.cli.jobs import run_job

if __name__ == "__main__":
    run_job("model", Path(__file__).with_name("job.yaml"))
