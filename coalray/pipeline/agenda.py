"""Which of a plan's jobs a goal needs."""

from dataclasses import dataclass

from coalray.detector.job import DetectorJob
from coalray.gan.job import GeneratorJob
from coalray.pipeline.arms import TRADITIONAL, Arm, compared, mixed
from coalray.pipeline.plan import Plan
from coalray.pipeline.run_file import Goal
from coalray.training.job import AnyJob


@dataclass(frozen=True)
class Agenda:
    goal: Goal
    plan: Plan

    @property
    def delivers(self) -> bool:
        return self.goal in ("real-detector", "model", "compare") and self.plan.data.boxed

    @property
    def arms(self) -> list[Arm]:
        settings = self.plan.settings
        if self.goal == "compare":
            return compared(settings.compare, len(self.plan.data.split("train")))
        synthetic = mixed(settings.synth.mix if self.plan.data.boxed else "gan")
        return [TRADITIONAL] * self.delivers + [synthetic] * (self.goal in ("synthetic", "model"))

    @property
    def seeds(self) -> range:
        settings = self.plan.settings
        count = settings.compare.seeds if self.goal == "compare" else 1
        return range(settings.seed, settings.seed + count)

    @property
    def needs_generators(self) -> bool:
        return self.goal in ("generators", "sweep") or any("gan" in a.name for a in self.arms)

    @property
    def generators(self) -> list[GeneratorJob]:
        return self.plan.all_generators if self.needs_generators and self.goal != "sweep" else []

    @property
    def first_detector(self) -> DetectorJob | None:
        """The one on real photos, if it trains beside the generators. It labels their scenes."""
        labels = self.plan.labels_scenes and any("gan" in arm.name for arm in self.arms)
        beside = self.delivers and self.goal != "compare"
        return self.plan.detector() if labels or beside else None

    @property
    def first_jobs(self) -> list[AnyJob]:
        """The detector goes first, since it may be the longest."""
        return [*filter(None, [self.first_detector]), *self.generators]

    @property
    def needs_detector(self) -> bool:
        return self.delivers or self.first_detector is not None
