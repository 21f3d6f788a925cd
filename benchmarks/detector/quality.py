"""Detectors trained on real photos alone, and their scores."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.detector.peer import Peer
from benchmarks.harness.watching import watch
from coalray.config.overrides import Overrides, resolve
from coalray.data.index import DatasetIndex
from coalray.data.ingest import ingest
from coalray.detector.job import DetectorJob
from coalray.evaluation.scores import Scores
from coalray.inference.detector import Detector
from coalray.pipeline.plan import Plan
from coalray.pipeline.planning.weight_copies import copy_pretrained_models
from coalray.store.address import open_folder
from coalray.store.manifest import Manifest


def _row(title: str, scores: Scores) -> dict[str, Any]:
    by_class = {f"{name} AP50": row.ap50 for name, row in scores.per_class.items()}
    return {"model": title, "AP50": scores.ap50, "AP": scores.ap, **by_class}


def accuracy(
    data: DatasetIndex, minutes: float, overrides: Overrides, peer: Peer | None, out: Path
) -> list[dict[str, Any]]:
    """Train, and score on test. Only coalray's minutes include start-up, export and scoring."""
    on_cores = "--preset=cpu", "--set=cluster.gpus_per_worker=0"  # The peer trains on cores too.
    options = *on_cores, *(f"--set={name}={json.dumps(value)}" for name, value in overrides.items())
    watch(
        "train-detector",
        str(data.folder),
        f"--out={out}",
        "--real-only",
        f"--minutes={minutes}",
        *options,
    )
    rows = [_row("coalray", Detector.load(out).card.scores["test"])]
    if peer:
        own = out.with_name(f"{out.name} {peer.title}")
        rows.append(_row(peer.title, peer.scores(data, minutes, own)))
    return rows


def detector_job(data: DatasetIndex, preset: str, overrides: Overrides, work: Path) -> DetectorJob:
    out, settings = open_folder(work), resolve(preset, overrides)
    names = settings.pretrained(generators=False)
    weights = copy_pretrained_models(out, settings, names, None, partial(print, file=sys.stderr))
    plan = Plan(out, data, settings, weights)
    if not plan.dataset.folder.has(Manifest.FILE):
        ingest(data, plan.dataset.folder)
    outline_here(plan)
    return plan.detector()


def outline_here(plan: Plan) -> None:
    """Make a plan's outlines in this process, if it has any to make."""
    job = plan.outlines
    if job and not job.finished:
        outliner = job.outliner(torch.device("cpu"))
        for part in job.missing_parts():
            job.make(part, outliner)
        job.finish()
