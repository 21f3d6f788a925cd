"""Choosing the model that the detectors continue from, if any."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from coalray.config.settings import SCRATCH, NetworkSettings
from coalray.data.sample import SPLITS
from coalray.errors import UserError
from coalray.inference.card import ModelCard, find_model
from coalray.pipeline.plan import Plan
from coalray.pipeline.request import Request
from coalray.pipeline.versions.registry import ModelVersions
from coalray.store import layout
from coalray.store.address import open_folder
from coalray.store.fingerprints import fingerprint
from coalray.store.folder import Folder
from coalray.store.manifest import find_damage
from coalray.store.run_file import Start
from coalray.store.snapshots import restore, snapshot


def with_start(
    plan: Plan, request: Request, past: Sequence[Start], say: Callable[[str], None]
) -> Plan:
    """Return the plan with its start. The choice is recorded, so that it is made only once."""
    plan = replace(plan, memory=replace(plan.memory, starts=past))
    address = plan.settings.detector.start_from
    if not plan.needs_detector or plan.goal == "compare" or address == SCRATCH:
        return plan
    earlier = [start for start in past if start.address == address and _is_whole(plan, start)]
    start = next((one for one in earlier if one.training_data == plan.training_data), None)
    if not start and address:
        source = open_folder(address)
        if earlier and "detector.start_from" not in request.overrides:
            source = plan.out / f"{layout.PRETRAINED}/{earlier[-1].copy_name}"
        start = _copy(plan, find_model(source)[0], address, title=address)
    elif not start:
        start = _from_live_model(plan, say)
    if not start:
        return plan

    starts = [*(other for other in past if other != start), start]
    continued = replace(plan, start=start, memory=replace(plan.memory, starts=starts))
    misfit = _misfit(ModelCard.load(plan.out / f"{layout.PRETRAINED}/{start.copy_name}"), plan)
    if misfit and address:
        raise UserError(
            f"The detector cannot continue from {address}: {misfit}. Use its settings, or add "
            "--reset detector.start_from."
        )
    if misfit:
        if not plan.detector().folder.files():
            say(f"The detectors start afresh, and not from {start.title}: {misfit}.")
        return plan
    return continued


def _from_live_model(plan: Plan, say: Callable[[str], None]) -> Start | None:
    """Copy the live model, if the run now has training photos that are new to it."""
    versions = ModelVersions(plan.out)
    live = versions.live(say)
    if not live or plan.detector().folder.files():  # A detector that has begun afresh goes on.
        return None
    folder = versions.folder(live.number)
    card = ModelCard.load(folder)
    photos = {split: {photo.pixels for photo in plan.data.split(split)} for split in SPLITS}
    if card.seen_photos is None or photos["train"] <= card.seen.trained:
        return None
    title = f"version {live.number}"
    if card.seen.trained & photos["val"] or photos["test"].intersection(card.seen_photos):
        say(f"The detectors start afresh, because {title} has seen photos that are now held out.")
        return None
    return _copy(plan, folder, None, title)


def _copy(plan: Plan, source: Folder, address: str | None, title: str) -> Start:
    card = ModelCard.load(source)
    name = fingerprint(card.files, card.classes)
    card.copy_model(source, plan.out / f"{layout.PRETRAINED}/{name}")
    return Start(address=address, training_data=plan.training_data, copy_name=name, title=title)


def _is_whole(plan: Plan, start: Start) -> bool:
    folder = plan.out / f"{layout.PRETRAINED}/{start.copy_name}"
    return folder.has(ModelCard.FILE) and not find_damage(folder, kind=ModelCard)


def _misfit(card: ModelCard, plan: Plan) -> str | None:
    """Name a setting in which the model's network differs from the one that is to be trained."""
    theirs = snapshot(restore(NetworkSettings, card.network))
    for name, ours in snapshot(plan.settings.detector, NetworkSettings).items():
        if theirs[name] != ours:
            return f"its detector.{name} is {theirs[name]}, not {ours}"
    return None
