#!/usr/bin/env python3
"""Train TMRC-SSD and deliver the model, after any stage that is missing.

Takes the arguments of `coalray train-detector`. With none, it reads job.yaml beside it.
"""

from pathlib import Path

from coalray.cli.jobs import run_job

if __name__ == "__main__":
    run_job("model", Path(__file__).with_name("job.yaml"))
