"""Choosing the model that the detectors continue from, if any."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from coalray.config.detector import SCRATCH, NetworkSettings
from coalray.errors import UserError
from coalray.inference.card import ModelCard
from coalray.pipeline.jobs.seen import pixels_of
from coalray.pipeline.plan import Plan
from coalray.pipeline.request import Request
from coalray.pipeline.versions.registry import ModelVersions, find_starting_model
from coalray.store import layout
from coalray.store.fingerprints import fingerprint
from coalray.store.folder import Folder
from coalray.store.manifest import find_damage
from coalray.store.run_file import StartingModel
from coalray.store.snapshots import restore, snapshot


def with_starting_model(
    plan: Plan, request: Request, past: Sequence[StartingModel], say: Callable[[str], None]
) -> Plan:
    """Return the plan with its start. The choice is recorded, so that it is made only once."""
    plan = replace(plan, remembered=replace(plan.remembered, starts=past))
    address = plan.settings.detector.start_from
    if not plan.needs_detector or plan.goal == "compare" or address == SCRATCH:
        return plan
    earlier = [start for start in past if start.address == address and _is_whole(plan, start)]
    start: StartingModel | None
    if address:
        start = _given_start(plan, address, earlier, "detector.start_from" in request.overrides)
    else:
        start = _for_this_data(plan, earlier) or _from_live_model(plan, say)
    if not start:
        return plan

    starts = [*(other for other in past if other != start), start]
    continued = replace(plan, start=start, remembered=replace(plan.remembered, starts=starts))
    incompatibility = _incompatibility(ModelCard.load(_folder(plan, start)), plan)
    if incompatibility and address:
        raise UserError(
            f"The detector cannot continue from {address}: {incompatibility}. "
            "Use its settings, or add --reset detector.start_from."
        )
    if incompatibility:
        if not plan.first_detector.folder.files():
            say(f"The detectors start afresh, and not from {start.title}: {incompatibility}.")
        return plan
    return continued


def _for_this_data(plan: Plan, starts: Sequence[StartingModel]) -> StartingModel | None:
    return next((one for one in reversed(starts) if one.training_data == plan.training_data), None)


def _given_start(
    plan: Plan, address: str, earlier: Sequence[StartingModel], is_named: bool
) -> StartingModel:
    """Copy the model at the address when the command names it, and otherwise keep the last copy."""
    if earlier and not is_named:
        return earlier[-1].model_copy(update={"training_data": plan.training_data})
    folder, card = find_starting_model(address)
    # Training replaces this run's own live model, and a repeated command must not start from that.
    kept = _for_this_data(plan, earlier)
    if kept and str(folder) == f"{plan.out}/{layout.MODEL}":
        return kept
    return _copy(plan, folder, card, address, title=address)


def _from_live_model(plan: Plan, say: Callable[[str], None]) -> StartingModel | None:
    """Copy the live model, if the run now has training photos that are new to it.

    A model that was itself continued is also continued when only labels have changed, since its
    short budget would not be enough to train afresh.
    """
    versions = ModelVersions(plan.out)
    live = versions.live(say)
    if not live or plan.first_detector.folder.files():  # A detector that has begun afresh goes on.
        return None
    folder = versions.folder(live.number)
    card, photos = ModelCard.load(folder), pixels_of(plan.data, "train")
    added = not photos <= card.seen.labelled
    relabelled = live.continued_from is not None and photos == card.seen.labelled
    if card.seen_photos is None or not (added or relabelled):
        return None
    return _copy(plan, folder, card, None, title=f"version {live.number}")


def _copy(
    plan: Plan, source: Folder, card: ModelCard, address: str | None, title: str
) -> StartingModel:
    name = fingerprint(card.files, card.classes)
    start = StartingModel(
        address=address, training_data=plan.training_data, copy_name=name, title=title
    )
    if not _is_whole(plan, start):
        card.copy_model(source, _folder(plan, start))
    return start


def _folder(plan: Plan, start: StartingModel) -> Folder:
    return plan.out / f"{layout.PRETRAINED}/{start.copy_name}"


def _is_whole(plan: Plan, start: StartingModel) -> bool:
    folder = _folder(plan, start)
    return folder.has(ModelCard.FILE) and not find_damage(folder, kind=ModelCard)


def _incompatibility(card: ModelCard, plan: Plan) -> str | None:
    """Say why the detectors cannot continue from this model, if they cannot."""
    seen = card.seen
    leaks_val = seen.trained & pixels_of(plan.data, "val")
    leaks_test = (seen.trained | seen.validated) & pixels_of(plan.data, "test")
    if leaks_val or leaks_test:
        return "it has seen photos that are now held out"
    theirs = snapshot(restore(NetworkSettings, card.network))
    for name, ours in snapshot(plan.settings.detector, NetworkSettings).items():
        # A mask head that differs starts afresh on the other model's detector.
        if theirs[name] != ours and not name.startswith("mask"):
            return f"its detector.{name} is {theirs[name]}, not {ours}"
    return None
