"""Weights from outside, copied into the run folder for workers with no internet or shared disk."""

import io
import pickle
from collections.abc import Callable

import torch

from coalray.config.settings import INCEPTION, TIMM_INCEPTION, Settings
from coalray.errors import UserError
from coalray.gan.stored import GeneratorManifest
from coalray.pipeline.plan import Plan, folder_name, start_key
from coalray.pipeline.run_file import RunFile
from coalray.store.address import open_folder
from coalray.store.fingerprints import checksum, fingerprint
from coalray.store.folder import Folder
from coalray.store.manifest import find_damage, write_files
from coalray.training import weights
from coalray.training.checkpoints import serialize

Say = Callable[[str], None]


def gather_models(
    out: Folder, settings: Settings, names: set[str], earlier: RunFile | None, say: Say
) -> dict[str, str]:
    """By model, the fingerprint of its weights. What was downloaded for the run stays its own."""
    downloaded = earlier and not earlier.settings["weights"] and not settings.weights
    known = dict(earlier.pretrained) if earlier and downloaded else {}
    standard = weights.STANDARD_INCEPTION
    if TIMM_INCEPTION in names and settings.quality.extractor == INCEPTION:
        at_hand = TIMM_INCEPTION not in known and weights.standard_inception(settings.weights)
        names = names - {TIMM_INCEPTION} | {standard} if at_hand or standard in known else names
    for name in sorted(names):
        if name in known and _is_sound(out, known[name]):
            continue
        if name == standard:
            data = _as_safetensors(weights.standard_inception(settings.weights) or b"")
        else:
            data = weights.fetch_weights(name, settings.weights, say)
        known[name] = checksum(data)[:16]
        out.write(f"pretrained/{known[name]}/{weights.FILE}", data)
    return known


def _is_sound(out: Folder, found: str) -> bool:
    path = f"pretrained/{found}/{weights.FILE}"
    return out.has(path) and checksum(out.read(path)).startswith(found)


def _as_safetensors(data: bytes) -> bytes:
    try:
        return serialize(torch.load(io.BytesIO(data), "cpu", weights_only=True))
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError) as error:
        raise UserError(
            f"{weights.STANDARD_INCEPTION_FILE} is missing or damaged. Put it back, or set "
            f"quality.extractor={TIMM_INCEPTION}."
        ) from error


def gather_starts(plan: Plan, earlier: RunFile | None, say: Say) -> dict[str, str]:
    """For each generator that `generator.start_from` has a start for, that start's fingerprint."""
    if not (address := plan.settings.generator.start_from):
        return {}
    found, misfits = {}, {}
    for spec in plan.specs[0]:
        key, settings = start_key(address, spec), plan.settings.generator
        kept = earlier.pretrained.get(key) if earlier else None
        # Taken once, since the source may be this very run.
        if kept and (copy := GeneratorManifest.find(plan.out / f"pretrained/{kept}")):
            whole = not find_damage(plan.out / f"pretrained/{kept}")
            if whole and not copy.misfit(spec, settings):
                found[key] = kept
                continue
        pool = spec.pooled_with(plan.specs[0])
        misfits[spec.title] = "there is no generator of that class"
        for source in _sources(address, [folder_name(s) for s in (spec, pool) if s]):
            manifest = GeneratorManifest.load(source)
            if misfit := manifest.misfit(spec, settings):
                misfits[spec.title] = misfit
                continue
            found[key] = fingerprint(manifest.files)
            target = plan.out / f"pretrained/{found[key]}"
            write_files(target, {name: manifest.read(source, name) for name in manifest.files})
            manifest.save(target)
            del misfits[spec.title]
            break
    if misfits and not found:
        raise UserError(f"No generator can start from {address}: {next(iter(misfits.values()))}.")
    for title, why in misfits.items():
        say(f"{title} does not start from {address}: {why}.")
    return found


def _sources(address: str, names: list[str]) -> list[Folder]:
    folder = open_folder(address)
    if run := RunFile.find(folder):
        paths = [run.outputs.get(f"generators/{name}") for name in names]
        return [folder / path for path in paths if path and GeneratorManifest.find(folder / path)]
    if not folder.has("generator.safetensors"):
        raise UserError(
            f"generator.start_from is {address}, which is neither a run nor a generator."
        )
    return [folder]
