"""Generators trained on a real class, and evaluated by a network that training never used."""

import json
import math
import os
import sys
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from benchmarks.detector.quality import outline_here
from benchmarks.harness.workers import Workers
from coalray.config.overrides import Overrides, resolve
from coalray.data.index import DatasetIndex, index_dataset
from coalray.data.ingest import ingest
from coalray.gan.dataset import load_dataset
from coalray.gan.job import GeneratorJob
from coalray.gan.metrics.evaluator import GanEvaluator
from coalray.gan.metrics.features import FeatureExtractor
from coalray.gan.stored import GeneratorManifest, load_generator
from coalray.pipeline.plan import Plan
from coalray.pipeline.planning.weight_copies import copy_pretrained_models
from coalray.store.address import open_folder
from coalray.store.manifest import Manifest
from coalray.training.distributed import DistributedContext
from coalray.training.downloads import fetch_weights

EXTRACTOR, EXTRACTOR_SIDE, SAMPLES = "densenet121.ra_in1k", 96, 256
_RESULT_FILE = "judged.json"
_PAPER_RECIPE = resolve("paper").generator.model_dump(
    include={
        *("start_resolution", "growth_share", "style_mixing", "batch", "loss", "penalty_every"),
        *("lr_mapping", "lr_synthesis", "lr_discriminator", "settle_share", "average_share"),
        *("feature_critic", "energy_weight", "augment_cap", "shared_steps", "penalty_weight"),
    }
)
RECIPES: dict[str, dict[str, object]] = {
    "default": {},
    "paper": _PAPER_RECIPE,
    "alone": {"shared_steps": 0},
    "no-feature-critic": {"shared_steps": 0, "feature_critic": None},
    "wgan-gp": {"shared_steps": 0, "loss": "wgan-gp", "penalty_weight": 10},
    "augmented": {"shared_steps": 0, "augment_cap": 0.6},
}
"""How each recipe departs from the `cpu` preset."""
_TIMED_RECIPES = "default", "paper", "no-feature-critic"
"""A step of any other recipe takes as long as one of the default."""
_TIMED_STEPS = 24


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@cache
def _index(data: str) -> DatasetIndex:
    return index_dataset(open_folder(data))


def jobs_for(spec: str, work: Path, overrides: Overrides) -> list[GeneratorJob]:
    """List the job for `DATA:CLASS`, after the job that it starts from, if there is one."""
    data, _, label = spec.rpartition(":")
    out, settings = open_folder(work), resolve("cpu", overrides)
    weights = copy_pretrained_models(out, settings, settings.pretrained(detector=False), None, _say)
    plan = Plan(out, _index(data), settings, weights, goal="generators")
    if not plan.dataset.folder.has(Manifest.FILE):
        ingest(plan.data, plan.dataset.folder)
    outline_here(plan)
    (job,) = (job for job in plan.generators if job.title == label)
    return [*(pool for pool in plan.all_generators if pool.folder == job.start), job]


def _pace(job: GeneratorJob) -> float:
    """Measure the seconds of a step, after a warm-up."""
    training = job.prepare(DistributedContext())
    for _ in "warm-up", "timed":
        started = time.perf_counter()
        for step in range(_TIMED_STEPS):
            training.step(step, _TIMED_STEPS)
    return (time.perf_counter() - started) / _TIMED_STEPS


def _seconds_for_one_class(job: GeneratorJob) -> float:
    record = GeneratorManifest.load(job.folder).training
    return (record.ended - record.started) / (len(job.spec.pool) or 1)


def _evaluate(jobs: list[GeneratorJob]) -> dict[str, Any]:
    """Measure the last job's generator. The jobs before it count towards its time."""
    job = jobs[-1]
    weights = safetensors.torch.load(fetch_weights(EXTRACTOR, None, _say))
    extractor = FeatureExtractor(EXTRACTOR, EXTRACTOR_SIDE, weights, torch.device("cpu"))
    real = load_dataset(job.spec, job.dataset, job.settings.resolution).images
    _, generator = load_generator(job.folder)
    quality = GanEvaluator(extractor, real, SAMPLES).evaluate(generator.draw(SAMPLES, seed=1000))
    row = {
        "real": len(real),
        "steps": GeneratorManifest.load(job.folder).training.steps,
        "seconds": round(sum(map(_seconds_for_one_class, jobs))),
    }
    shown = "kid", "kid/floor", "fid", "fid/floor", "inception_score", "precision", "recall"
    return row | {name: round(quality.metrics[name], 3) for name in (*shown, "diversity", "copies")}


def _trained(jobs: list[GeneratorJob]) -> dict[str, Any]:
    """Train and evaluate whatever is not stored yet, and return the last job's row."""
    for job in jobs:
        if not job.finished:
            job.run(DistributedContext())
    folder = jobs[-1].folder
    if not folder.has(_RESULT_FILE):
        folder.write(_RESULT_FILE, json.dumps(_evaluate(jobs)).encode())
    result = folder.read(_RESULT_FILE).decode()
    _say(f"{folder} {result}")
    return json.loads(result)


def recipes(
    specs: Sequence[str],
    only: Sequence[str] | None,
    seconds: float,
    work: Path,
    overrides: Overrides,
) -> list[dict[str, Any]]:
    """Train each recipe on each `DATA:CLASS` for about `seconds`, and return a row for each."""

    def jobs(spec: str, recipe: str, **more: object) -> list[GeneratorJob]:
        changes = {f"generator.{name}": value for name, value in (RECIPES[recipe] | more).items()}
        return jobs_for(spec, work, {**overrides, **changes})

    names, kept = only or list(RECIPES), work / "paces.json"
    with Workers(os.cpu_count() or 1) as pool:
        # The paces are stored, because new ones would change the steps and retrain everything.
        paces = json.loads(kept.read_text()) if kept.exists() else {}
        timed = [name for name in _TIMED_RECIPES if name not in paces]
        timed_jobs = [jobs(specs[0], name, shared_steps=0)[0] for name in timed]
        paces.update(zip(timed, pool.map(_pace, timed_jobs), strict=True))
        kept.write_text(json.dumps(paces))
        cells = {}
        for spec in specs:
            for name in names:
                steps = math.ceil(seconds / paces.get(name, paces["default"]))
                if len(jobs(spec, name)) > 1:
                    steps //= 2  # The other half of the time goes to pretraining on all classes.
                cells[Path(spec).name, name] = jobs(spec, name, steps=steps)
        rows = zip(cells, pool.map(_trained, cells.values()), strict=True)
        return [{"class": spec, "recipe": name} | row for (spec, name), row in rows]
