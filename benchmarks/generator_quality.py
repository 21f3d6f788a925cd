"""Generators trained on a real class, and judged by a network that training never used."""

import json
import math
import multiprocessing
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from benchmarks.generator_speed import VARIANTS, parameters
from coalray.config.overrides import Overrides, resolve
from coalray.data.index import DatasetIndex, index_dataset
from coalray.data.ingest import ingest
from coalray.gan.job import GeneratorJob
from coalray.gan.metrics.evaluator import GanEvaluator
from coalray.gan.metrics.features import Extractor
from coalray.gan.stored import GeneratorManifest, load_generator
from coalray.pipeline.plan import Plan
from coalray.pipeline.pretrained import gather_models
from coalray.store.address import open_folder
from coalray.store.manifest import Manifest
from coalray.training.distributed import DistributedContext
from coalray.training.process import WORKER_ENVIRONMENT, tune_torch
from coalray.training.weights import fetch_weights

JUDGE, JUDGE_SIDE, SAMPLES = "densenet121.ra_in1k", 96, 256
_PAPERS = resolve("paper").generator.model_dump(
    include={
        *("start_resolution", "growth_share", "style_mixing", "batch", "loss", "penalty_every"),
        *("lr_mapping", "lr_synthesis", "lr_discriminator", "settle_share", "average_share"),
        *("feature_critic", "energy_weight", "augment_cap", "shared_steps", "penalty_weight"),
    }
)
RECIPES: dict[str, dict[str, object]] = {
    "default": {},
    "paper": _PAPERS,
    "alone": {"shared_steps": 0},
    "no-feature-critic": {"shared_steps": 0, "feature_critic": None},
    "wgan-gp": {"shared_steps": 0, "loss": "wgan-gp", "penalty_weight": 10},
    "augmented": {"shared_steps": 0, "augment_cap": 0.6},
}
"""By name, how each departs from the `cpu` preset."""
_COST_ANOTHER_STEP = "paper", "no-feature-critic"


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@cache
def _index(data: str) -> DatasetIndex:
    return index_dataset(open_folder(data))


def jobs_for(spec: str, work: Path, overrides: Overrides) -> list[GeneratorJob]:
    """The generator of `DATA:CLASS`, after the one that it starts from, if any."""
    data, _, label = spec.rpartition(":")
    out, settings = open_folder(work), resolve("cpu", overrides)
    weights = gather_models(out, settings, settings.pretrained(detector=False), None, _say)
    plan = Plan(out, _index(data), settings, weights)
    if not plan.dataset.folder.has(Manifest.FILE):
        ingest(plan.data, plan.dataset.folder)
    (job,) = (job for job in plan.generators if job.title == label)
    return [*(pool for pool in plan.all_generators if pool.folder == job.start), job]


def _pace(job: GeneratorJob) -> float:
    tune_torch(1)
    return (
        replace(job, settings=job.settings.model_copy(update={"steps": 24}))
        .pace(DistributedContext(), 10)
        .step
    )


def _seconds_for_one_class(job: GeneratorJob) -> float:
    record = GeneratorManifest.load(job.folder).training
    return (record.ended - record.started) / (len(job.spec.pool) or 1)


def _trained(jobs: list[GeneratorJob]) -> dict[str, Any]:
    tune_torch(1)
    for job in jobs:
        if not job.finished:
            job.run(DistributedContext())
    if not job.folder.has("judged.json"):
        weights = safetensors.torch.load(fetch_weights(JUDGE, None, _say))
        extractor, real = (
            Extractor(JUDGE, JUDGE_SIDE, weights, torch.device("cpu")),
            job.prepare(DistributedContext()),
        )
        images = load_generator(job.folder)[1].draw(SAMPLES, seed=1000)
        quality = GanEvaluator(extractor, real.images, SAMPLES)(images)
        record = GeneratorManifest.load(job.folder).training
        row = {"real": len(real.images), "steps": record.steps}
        row |= {"seconds": round(sum(map(_seconds_for_one_class, jobs)))}
        shown = "kid", "kid/floor", "fid", "fid/floor", "inception_score", "precision", "recall"
        figures = {name: round(quality.point[name], 3) for name in (*shown, "diversity", "copies")}
        job.folder.write("judged.json", json.dumps(row | figures).encode())
    _say(f"{job.folder} {job.folder.read('judged.json').decode()}")
    return json.loads(job.folder.read("judged.json"))


def _pool() -> ProcessPoolExecutor:
    """One training on each core."""
    os.environ.update(WORKER_ENVIRONMENT)
    return ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))


def recipes(
    specs: Sequence[str],
    only: Sequence[str] | None,
    seconds: float,
    work: Path,
    overrides: Overrides,
) -> list[dict[str, Any]]:
    def jobs(spec: str, recipe: str, **more: object) -> list[GeneratorJob]:
        changes = {f"generator.{name}": value for name, value in (RECIPES[recipe] | more).items()}
        return jobs_for(spec, work, {**overrides, **changes})

    names, kept = only or list(RECIPES), work / "paces.json"
    with _pool() as pool:
        # Kept, since another timing would give other step counts, and train everything again.
        paces = json.loads(kept.read_text()) if kept.exists() else {}
        timed = [name for name in ("default", *_COST_ANOTHER_STEP) if name not in paces]
        paces.update(
            zip(
                timed,
                pool.map(_pace, [jobs(specs[0], n, shared_steps=0)[0] for n in timed]),
                strict=True,
            )
        )
        kept.write_text(json.dumps(paces))
        cells = {}
        for spec in specs:
            for name in names:
                steps = math.ceil(seconds / paces.get(name, paces["default"]))
                pooled = len(jobs(spec, name)) > 1  # then half of the time is the pool's
                cells[Path(spec).name, name] = jobs(spec, name, steps=steps // (1 + pooled))
        rows = zip(cells, pool.map(_trained, cells.values()), strict=True)
        return [{"class": spec, "recipe": name} | row for (spec, name), row in rows]


def table1(spec: str, steps: int, work: Path, overrides: Overrides) -> list[dict[str, Any]]:
    last_three = list(resolve("cpu", overrides).generator.resolutions[-3:])
    overrides = {"generator.dsam": last_three, "generator.shared_steps": 0, **overrides}
    cells = {
        (name, seed): jobs_for(
            spec, work, {**overrides, **variant, "generator.steps": steps, "seed": seed}
        )
        for name, variant in VARIANTS.items()
        for seed in (0, 1)
    }
    with _pool() as pool:
        return [
            {
                "variant": name,
                "seed": seed,
                "parameters": parameters(job.settings, 3 + job.spec.outlined),
            }
            | row
            for ((name, seed), (*_, job)), row in zip(
                cells.items(), pool.map(_trained, cells.values()), strict=True
            )
        ]
