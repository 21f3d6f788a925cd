"""Turning finished trainings into the rows of the tables. An unfinished model gets no row."""

from collections.abc import Mapping, Sequence
from itertools import islice
from statistics import fmean, median
from typing import Any

from torch import nn

from coalray.config.variants import TMRC_SSD
from coalray.detector.job import DetectorJob
from coalray.detector.models.build import build_detector
from coalray.detector.models.protocol import as_module
from coalray.evaluation.bootstrap import difference
from coalray.evaluation.scores import mean_ap
from coalray.gan.job import GeneratorJob
from coalray.gan.metrics.quality import FidelityMetrics
from coalray.gan.models.build import build_architecture
from coalray.gan.stored import GeneratorManifest
from coalray.inference.detector import Detector
from coalray.inference.timing import describe_hardware, time_in_turns
from coalray.pipeline.display import Display
from coalray.pipeline.plan import Plan
from coalray.pipeline.versions.held_out import resample_held_out
from coalray.report.tables import (
    ClassRow,
    DetectorRow,
    DetectorTable,
    Effort,
    Fidelity,
    GeneratorRow,
    GeneratorTable,
)
from coalray.training.history import Trained
from coalray.training.job import AnyJob

_TIMED_PHOTOS = 8
_TIMED_ROUNDS = 5


def detector_table(
    plan: Plan, models: Mapping[str, Sequence[DetectorJob]], display: Display
) -> DetectorTable | None:
    models = {name: jobs for name, jobs in models.items() if all(job.finished for job in jobs)}
    if not models:
        return None
    scored = resample_held_out(plan, models, display)
    # The timing comes after the scoring, so that the trainers have left the machine.
    display.say("Timing the detectors, one at a time.")
    speeds = _frames_per_second(plan, {name: jobs[0] for name, jobs in models.items()})

    reference = TMRC_SSD if TMRC_SSD in models else next(iter(models))
    rows = {}
    for name, jobs in models.items():
        job, seeds = jobs[0], [seed.scores for seed in scored[name]]
        network = build_detector(job.settings, len(job.classes), job.setup.window)
        rows[name] = DetectorRow(
            **dict(mean_ap(seeds)),
            per_class={c: mean_ap([s.per_class[c] for s in seeds]) for c in seeds[0].per_class},
            per_size={z: mean_ap([s.per_size[z] for s in seeds]) for z in seeds[0].per_size},
            difference=None if name == reference else difference(scored[name], scored[reference]),
            backbone=job.settings.backbone,
            input_size=job.setup.preprocessing.size,
            parameters=_parameters(as_module(network)),
            frames_per_second=speeds[name],
            training=_effort(plan, jobs),
        )
    trainings = models[reference]
    return DetectorTable(
        split=plan.held_out,
        photos=len(plan.data.split(plan.held_out)),
        seeds=[job.seed for job in trainings],
        equal="time" if trainings[0].timed else "steps",
        reference=reference,
        timed_on=describe_hardware(),
        models=rows,
    )


def _frames_per_second(plan: Plan, jobs: Mapping[str, DetectorJob]) -> dict[str, float]:
    """Time the exported models from a photo's bytes to its boxes, one photo at a time."""
    photos = [one.image for one in islice(plan.dataset.samples(plan.held_out), _TIMED_PHOTOS)]
    detectors = {name: Detector.load(job.model).detect for name, job in jobs.items()}
    times = time_in_turns(detectors, photos, _TIMED_ROUNDS)
    return {name: round(1000 / median(times[name]), 2) for name in times}


def generator_table(
    plan: Plan, models: Mapping[str, Mapping[str, Sequence[GeneratorJob]]]
) -> GeneratorTable | None:
    """Give a row only to a model that has every class, since other means would not compare."""
    rows, finished = {}, []
    for name, classes in models.items():
        jobs = [job for seeds in classes.values() for job in seeds]
        if not all(job.finished for job in jobs):
            continue
        per_class = {title: _class_row(plan, seeds) for title, seeds in classes.items()}
        architecture, channels = build_architecture(jobs[0].settings), jobs[0].spec.channels
        rows[name] = GeneratorRow(
            **dict(_mean_fidelity(list(per_class.values()))),
            floor=_mean_fidelity([row.floor for row in per_class.values()]),
            per_class=per_class,
            resolution=jobs[0].settings.resolution,
            generator_parameters=_parameters(architecture.generator(channels)),
            discriminator_parameters=_parameters(architecture.discriminator(channels)),
            training=_effort(plan, jobs),
        )
        finished += jobs
    if not rows:
        return None
    quality = GeneratorManifest.load(finished[0].folder).quality
    return GeneratorTable(
        extractor=quality.extractor,
        side=quality.side,
        samples=quality.generated.samples,
        seeds=sorted({job.seed for job in finished}),
        equal="time" if finished[0].timed else "steps",
        models=rows,
    )


def _class_row(plan: Plan, seeds: Sequence[GeneratorJob]) -> ClassRow:
    qualities = [GeneratorManifest.load(job.folder).quality for job in seeds]
    return ClassRow(
        **dict(_mean_fidelity([quality.generated for quality in qualities])),
        floor=_mean_fidelity([quality.floor for quality in qualities]),
        references=qualities[0].generated.references,
        faults=sorted({quality.fault for quality in qualities if quality.fault}),
        training=_effort(plan, seeds),
    )


def _mean_fidelity(rows: Sequence[Fidelity | FidelityMetrics]) -> Fidelity:
    means: dict[str, Any] = {}
    for name in Fidelity.model_fields:
        values = [getattr(row, name) for row in rows]
        means[name] = None if None in values else round(fmean(values), 5)
    return Fidelity(**means)


def _effort(plan: Plan, jobs: Sequence[AnyJob]) -> Effort:
    records = [Trained.load(job.folder).training for job in jobs]
    return Effort(
        steps=round(fmean(record.steps for record in records)),
        seconds=round(fmean(record.seconds for record in records), 1),
        hardware=sorted({record.hardware for record in records}),
        diverged=any(record.diverged_after is not None for record in records),
        folders=[plan.within(job.folder) for job in jobs],
    )


def _parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
