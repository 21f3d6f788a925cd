"""Pretrained weights: the only thing that coalray ever downloads."""

import os
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import RepositoryNotFoundError

from coalray.errors import UserError
from coalray.store.address import open_folder

FILE = "model.safetensors"
STANDARD_INCEPTION = "inception-v3-compat"
"""torch-fidelity's name for the network that published FIDs are measured by."""
STANDARD_INCEPTION_FILE = "weights-inception-2015-12-05-6726825d.pth"


def fetch_weights(name: str, folder: str | None, announce: Callable[[str], None]) -> bytes:
    """Return a model's weights: from the user's folder, the cache or huggingface.co.

    A name with no publisher before it is timm's.
    """
    if folder is None:
        return Path(_cached(name if "/" in name else f"timm/{name}", announce)).read_bytes()
    try:
        return (open_folder(folder) / name).read(FILE)
    except FileNotFoundError as error:
        raise UserError(
            f"The weights folder {folder} has no {name}/{FILE}. Fill it with "
            "`coalray fetch --out FOLDER` on a machine that has a network."
        ) from error


def standard_inception(folder: str | None) -> bytes | None:
    """Look in the user's weights folder, and in torch-fidelity's cache. Nothing is downloaded."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    hub = Path(os.environ.get("TORCH_HOME", cache), "hub/checkpoints")
    addresses = [folder, str(hub)] if folder else [str(hub)]
    for place in map(open_folder, addresses):
        if place.has(STANDARD_INCEPTION_FILE):
            return place.read(STANDARD_INCEPTION_FILE)
    return None


def _cached(repository: str, announce: Callable[[str], None]) -> str:
    """Return the path of a repository's weights in the hub's cache, downloading them if need be."""
    path = huggingface_hub.try_to_load_from_cache(repository, FILE)
    if isinstance(path, str):
        return path
    announce(f"Downloading pretrained weights, once, from huggingface.co/{repository}")
    try:
        # This comes first because the download itself retries for minutes when there is no network.
        url = huggingface_hub.hf_hub_url(repository, FILE)
        huggingface_hub.get_hf_file_metadata(url, timeout=10)
        return huggingface_hub.hf_hub_download(repository, FILE)
    except RepositoryNotFoundError as error:
        raise UserError(
            f"huggingface.co has no {repository}. Name a timm model with its tag, such as "
            "resnet18.a1_in1k."
        ) from error
    except Exception as error:  # The hub's errors share no base class with its HTTP client's.
        raise UserError(
            f"Cannot download {repository} from huggingface.co ({type(error).__name__}). Run "
            "`coalray fetch --out FOLDER` where there is a network, and add --set weights=FOLDER."
        ) from error
