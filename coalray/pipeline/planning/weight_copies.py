"""Weights from outside, copied into the run folder for workers with no internet or shared disk."""

import io
import pickle
from collections.abc import Callable, Mapping

import torch

from coalray.config.generator import INCEPTION, TIMM_INCEPTION
from coalray.config.settings import Settings
from coalray.errors import UserError
from coalray.gan.spec import GeneratorSpec
from coalray.gan.stored import GENERATOR, GeneratorManifest
from coalray.pipeline.jobs.names import generator_stage, start_key
from coalray.pipeline.plan import Plan
from coalray.store.address import open_folder
from coalray.store.fingerprints import checksum, fingerprint
from coalray.store.folder import Folder
from coalray.store.layout import PRETRAINED
from coalray.store.manifest import find_damage, write_files
from coalray.store.run_file import RunFile
from coalray.training import downloads
from coalray.training.checkpoints import serialize
from coalray.training.downloads import STANDARD_INCEPTION

_NAME_DIGITS = 16
"""A copy's folder is named by so many digits of its checksum, as every other output's is."""


def copy_pretrained_models(
    out: Folder,
    settings: Settings,
    names: set[str],
    kept: Mapping[str, str] | None,
    say: Callable[[str], None],
) -> dict[str, str]:
    """Copy these pretrained models into the run, and return the fingerprint of each by its name.

    The copies in `kept`, which the run already has, are used again if they are whole.
    """
    known = dict(kept or {})
    if TIMM_INCEPTION in names and settings.quality.extractor == INCEPTION:
        # The standard Inception is preferred, but a run keeps the one that it has measured with.
        at_hand = TIMM_INCEPTION not in known and downloads.standard_inception(settings.weights)
        if at_hand or STANDARD_INCEPTION in known:
            names = (names - {TIMM_INCEPTION}) | {STANDARD_INCEPTION}
    for name in sorted(names):
        if name in known and _is_whole(out, known[name]):
            continue
        if name == STANDARD_INCEPTION:
            data = _as_safetensors(downloads.standard_inception(settings.weights) or b"")
        else:
            data = downloads.fetch_weights(name, settings.weights, say)
        known[name] = checksum(data)[:_NAME_DIGITS]
        out.write(f"{PRETRAINED}/{known[name]}/{downloads.FILE}", data)
    return known


def copy_starting_generators(
    plan: Plan, earlier: RunFile | None, say: Callable[[str], None]
) -> dict[str, str]:
    """Copy the generators that `generator.start_from` gives into the run, and name the copies."""
    address = plan.settings.generator.start_from
    if not address:
        return {}
    copies, incompatible = {}, {}
    for spec in plan.specs:
        key = start_key(address, spec)
        # A start is copied only once, since its source may be this very run.
        kept = earlier.pretrained.get(key) if earlier else None
        if kept and _still_fits(plan.out / f"{PRETRAINED}/{kept}", spec, plan):
            copies[key] = kept
            continue
        incompatibility: str | None = "there is no generator of that class"
        for source in _sources(address, spec, plan):
            incompatibility = GeneratorManifest.load(source).incompatibility(
                spec, plan.settings.generator
            )
            if not incompatibility:
                copies[key] = _copy_generator(source, plan.out)
                break
        if incompatibility:
            incompatible[spec.title] = incompatibility
    if incompatible and not copies:
        raise UserError(
            f"No generator can start from {address}: {next(iter(incompatible.values()))}."
        )
    for title, reason in incompatible.items():
        say(f"{title} does not start from {address}: {reason}.")
    return copies


def _is_whole(out: Folder, name: str) -> bool:
    path = f"{PRETRAINED}/{name}/{downloads.FILE}"
    return out.has(path) and checksum(out.read(path)).startswith(name)


def _as_safetensors(data: bytes) -> bytes:
    try:
        return serialize(torch.load(io.BytesIO(data), "cpu", weights_only=True))
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError) as error:
        raise UserError(
            f"{downloads.STANDARD_INCEPTION_FILE} is missing or damaged. Put it back, or set "
            f"quality.extractor={TIMM_INCEPTION}."
        ) from error


def _still_fits(copy: Folder, spec: GeneratorSpec, plan: Plan) -> bool:
    manifest = GeneratorManifest.find(copy)
    if not manifest or find_damage(copy):
        return False
    return not manifest.incompatibility(spec, plan.settings.generator)


def _sources(address: str, spec: GeneratorSpec, plan: Plan) -> list[Folder]:
    """List the generators at the address that this class may start from, the best first."""
    folder = open_folder(address)
    run = RunFile.find(folder)
    if not run:
        if not folder.has(GENERATOR):
            raise UserError(
                f"generator.start_from is {address}, which is neither a run nor a generator."
            )
        return [folder]
    stages = [generator_stage(one) for one in (spec, spec.pooled_with(plan.specs)) if one]
    folders = [folder / run.outputs[stage] for stage in stages if stage in run.outputs]
    return [candidate for candidate in folders if GeneratorManifest.find(candidate)]


def _copy_generator(source: Folder, out: Folder) -> str:
    manifest = GeneratorManifest.load(source)
    name = fingerprint(manifest.files)
    target = out / f"{PRETRAINED}/{name}"
    write_files(target, {file: manifest.read(source, file) for file in manifest.files})
    manifest.save(target)
    return name
