"""Ways to make and use synthetic images, each scored on held-out photos after a training.

    python -m benchmarks.synthesis DATA --set detector.steps=1000 traditional "paste seed=1"

A variant is an arm, and then the settings in which it differs. Nothing needs Ray, a GPU is used if
there is one, and what is finished is not repeated. Each variant is compared with the first. As in
`coalray compare`, the seeds of a variant share its generators and its images.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from benchmarks.detector.quality import outline_here
from benchmarks.harness.figures import plain_parser, with_training_options
from benchmarks.harness.workers import Workers
from coalray.config.overrides import read_overrides, resolve
from coalray.data.index import DatasetIndex, index_dataset
from coalray.data.ingest import ingest
from coalray.data.sample import Split
from coalray.detector.job import DetectorJob
from coalray.evaluation.bootstrap import Resampled, difference, mask_difference, resample
from coalray.gan.job import GeneratorJob
from coalray.gan.stored import GeneratorManifest
from coalray.inference.detector import Detector
from coalray.inference.scorer import evaluate
from coalray.pipeline.arms import MAIN, Arm
from coalray.pipeline.plan import Plan
from coalray.pipeline.planning.weight_copies import copy_pretrained_models
from coalray.store.address import open_folder
from coalray.store.manifest import Manifest


@dataclass(frozen=True)
class Variant:
    plan: Plan
    arm: Arm

    @property
    def generators(self) -> list[GeneratorJob]:
        jobs = self.plan.all_generators if self.arm.uses_generators else []
        return [job for job in jobs if job.spec.kind == "object"]

    def train(self, workers: Workers, seeds: int) -> list[DetectorJob]:
        plan, synthetic = self.plan, None
        classes = [job for job in self.generators if not job.spec.pool]
        workers.train([job for job in self.generators if job.spec.pool])
        workers.train(classes)
        if self.arm.synth and (synthetic := plan.synthetic(self.arm, classes)):
            workers.generate(synthetic)
        first = plan.settings.seed
        jobs = [plan.detector(self.arm, synthetic, first + seed) for seed in range(seeds)]
        workers.train(jobs)
        return jobs


def _variant(words: str, data: DatasetIndex, given: argparse.Namespace) -> Variant:
    name, *own = words.split()
    (arm,) = (arm for arm in MAIN if arm.name == name)
    out = open_folder(given.work)
    settings = resolve(given.preset, read_overrides({}, [*given.set, *own]))
    say = partial(print, file=sys.stderr)
    weights = copy_pretrained_models(out, settings, settings.pretrained(), None, say)
    plan = Plan(out, data, settings, weights)
    if not plan.dataset.folder.has(Manifest.FILE):
        ingest(data, plan.dataset.folder)
    outline_here(plan)
    return Variant(plan, arm)


def _score(job: DetectorJob, data: DatasetIndex, split: Split) -> Resampled:
    return resample(evaluate(Detector.load(job.model, threads=1), data, data.split(split)))


def _print_generators(variant: Variant) -> None:
    for job in variant.generators:
        quality = GeneratorManifest.load(job.folder).quality
        kids = f"KID {quality.generated.kid:.3g}, blurred {quality.blurred_kid}"
        print(f"  {job.title} {quality.fault or 'is sound'}: {kids}")


def _print_scores(split: Split, seeds: list[Resampled], control: list[Resampled]) -> None:
    for scores in (seed.scores for seed in seeds):
        classes = ", ".join(f"{name} {row.ap}" for name, row in scores.per_class.items())
        masks = f", mask AP {scores.masks.ap}" if scores.masks else ""
        print(f"  {split}: AP50 {scores.ap50}, AP {scores.ap}{masks} ({classes})")
    if seeds is not control:
        print(f"  {split} gain in box AP: {difference(seeds, control)}")
        print(f"  {split} gain in mask AP: {mask_difference(seeds, control)}")
    sys.stdout.flush()


def main() -> None:
    parser = with_training_options(plain_parser(__doc__))
    parser.add_argument("data")
    parser.add_argument("variants", nargs="+")
    parser.add_argument("--preset", default="cpu")
    parser.add_argument("--score-on", metavar="DATA", help="a set with more validation photos")
    parser.add_argument("--split", choices=["val", "test"], nargs="+", default=["val"])
    parser.add_argument("--seeds", type=int, default=1, help="with 0, no detector is trained")
    parser.add_argument("--processes", type=int, default=1, help="how many work side by side")
    given = parser.parse_args()
    data = index_dataset(open_folder(given.data))
    validated_on = index_dataset(open_folder(given.score_on)) if given.score_on else data
    scored_on = {split: validated_on if split == "val" else data for split in given.split}
    variants = [_variant(words, data, given) for words in given.variants]

    with Workers(given.processes) as workers, ThreadPoolExecutor(len(variants)) as threads:

        def measure(variant: Variant) -> dict[Split, list[Resampled]]:
            jobs = variant.train(workers, given.seeds)
            scoring = {
                split: workers.map(partial(_score, data=photos, split=split), jobs)
                for split, photos in scored_on.items()
            }
            return {split: list(seeds) for split, seeds in scoring.items()}

        control: dict[Split, list[Resampled]] = {}
        results = threads.map(measure, variants)
        for words, variant, scored in zip(given.variants, variants, results, strict=True):
            control = control or scored
            print(words)
            _print_generators(variant)
            for split, seeds in scored.items():
                if seeds:
                    _print_scores(split, seeds, control[split])


if __name__ == "__main__":
    main()
