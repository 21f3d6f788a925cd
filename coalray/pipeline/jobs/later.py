"""The jobs of a plan's later stages, which depend on how its earlier jobs have turned out."""

from collections.abc import Mapping, Sequence

from coalray.detector.job import DetectorJob
from coalray.gan.stored import GeneratorManifest
from coalray.pipeline.arms import TRADITIONAL, Arm, mixed
from coalray.pipeline.plan import Plan
from coalray.synth.job import SynthJob
from coalray.training.history import Trained

Detectors = Mapping[str, Sequence[DetectorJob]]
"""The detectors of each arm by its name, one for each seed."""


def synthetic_jobs(plan: Plan) -> dict[Arm, SynthJob]:
    """Return each arm's synthetic set, from the generators that have finished and are sound.

    With no such generator, an arm that needs one is left out. A run that mixes generated objects
    with cut-outs falls back on the cut-outs alone.
    """
    pseudo_labels = plan.pseudo_labels
    if pseudo_labels and not pseudo_labels.finished:
        return {}
    sound = [
        job
        for job in plan.finished_generators
        if not GeneratorManifest.load(job.folder).quality.fault
    ]
    labeller = plan.baseline if plan.labels_scenes else None
    if labeller and not labeller.finished:
        labeller = None

    def images_of(arm: Arm) -> SynthJob | None:
        examples = pseudo_labels if arm.uses_pseudo_labels else None
        return plan.synthetic(arm, sound, labeller, examples)

    sets = {arm: images_of(arm) for arm in plan.arms if arm.synth}
    both = plan.with_pseudo_labels(mixed("paste+gan"))
    if both in sets and sets[both] is None and plan.goal != "compare":
        cut_outs = plan.with_pseudo_labels(mixed("paste"))
        sets[cut_outs] = images_of(cut_outs)
    return {arm: job for arm, job in sets.items() if job}


def detector_jobs(plan: Plan, sets: Mapping[Arm, SynthJob]) -> Detectors:
    """Return the detectors of the arms on real photos alone, and of the arms in `sets`."""
    if not plan.publishes_model:
        return {}
    if plan.builds_one_detector:
        return _first_and_continued(plan, sets)
    arms = [*(arm for arm in plan.arms if not arm.synth), *sets]
    steps, baseline = None, plan.detector()
    if plan.baseline_sets_steps:
        if not baseline.finished:
            return {}
        steps = Trained.load(baseline.folder).training.steps
    detectors = {
        arm.name: [plan.detector(arm, sets.get(arm), seed, steps) for seed in plan.seeds]
        for arm in arms
    }
    detectors[TRADITIONAL.name][0] = baseline
    return detectors


def _first_and_continued(plan: Plan, sets: Mapping[Arm, SynthJob]) -> Detectors:
    """Return the first detector, and then the same one continued with what has come since."""
    first, pseudo_labels = plan.first_detector, plan.usable_pseudo_labels
    first_arm = plan.first_arm if first.synthetic else TRADITIONAL
    after = first if first.finished else None
    if pseudo_labels and not pseudo_labels.finished:
        return {first_arm.name: [first]}
    later = [arm for arm in sets if arm.uses_generators or arm.uses_pseudo_labels]
    if later or pseudo_labels:
        arm = later[0] if later else plan.with_pseudo_labels(TRADITIONAL)
        continued = plan.detector(arm, sets.get(arm), after=after, pseudo_labels=pseudo_labels)
        return {first_arm.name: [first], arm.name: [continued]}
    if not (after and plan.continues_first_detector):
        return {first_arm.name: [first]}
    # The generators and the frames gave nothing new, so it goes on with the images that it had.
    cut_outs = plan.first_set if first.synthetic else None
    return {first_arm.name: [first, plan.detector(first_arm, cut_outs, after=after)]}
