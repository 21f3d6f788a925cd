"""Telling the user, before the work starts, what a plan keeps, redoes and needs."""

import json

from coalray.detector.data.image_cache import cached_size
from coalray.pipeline.display import Display
from coalray.pipeline.plan import Plan
from coalray.pipeline.planning.changes import describe_changes
from coalray.pipeline.request import Request
from coalray.store.run_file import RunFile

_BYTES_PER_PIXEL = 3


def announce(plan: Plan, request: Request, earlier: RunFile | None, display: Display) -> None:
    kept = [
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in plan.remembered.overrides.items()
        if name not in request.overrides
    ]
    if plan.minutes and request.minutes is None:
        kept.append(f"--minutes {plan.minutes:g}")
    if kept:
        display.say(f"The run keeps {', '.join(kept)}. --reset NAME goes back to a default.")
    if request.minutes is not None and plan.remembered.budgets[-1].fixed:
        fixed = " and ".join(plan.remembered.budgets[-1].fixed)
        display.say(f"--minutes leaves {fixed} as you set it.")
    for line in describe_changes(plan, earlier) if earlier else ():
        display.say(line)
    if plan.goal == "model" and plan.has_generators and plan.settings.synth.mix == "auto":
        display.say(
            "This run has generators, so it uses generated objects too. To train without them, "
            "add --set synth.mix=paste."
        )
    if plan.needs_detector and not plan.first_detector.finished:
        for line in plan.detector_setup.describe():
            display.say(line)
        gigabytes = _image_cache_bytes(plan) / 1e9
        if gigabytes >= 1:
            display.say(f"Each detector needs up to {gigabytes:.0f} GB of room in TMPDIR.")
    if plan.start and not plan.first_detector.finished:
        display.say(
            f"The detectors continue from {plan.start.title}. "
            "--set detector.start_from=scratch starts them afresh."
        )


def _image_cache_bytes(plan: Plan) -> int:
    images = len(plan.data.split("train"))
    if any(arm.synth for arm in plan.arms):
        images += plan.settings.synth.images
    if plan.unlabelled:
        images += len(plan.unlabelled.photos)
    width, height = cached_size(plan.detector_setup.preprocessing)
    return _BYTES_PER_PIXEL * width * height * images
