"""A backbone's pretrained weights: the only thing that coalray ever downloads."""

import re
from collections.abc import Callable

import huggingface_hub
from huggingface_hub.errors import RepositoryNotFoundError

from coalray.config.settings import DetectorSettings
from coalray.data.storage import open_folder
from coalray.errors import UserError

FILE = "model.safetensors"


def backbone_weights(settings: DetectorSettings, announce: Callable[[str], None]) -> bytes:
    """From the user's folder if one is set, else from the cache, else from huggingface.co."""
    if not re.fullmatch(r"\w[\w.-]*", settings.backbone):
        raise UserError(
            f"detector.backbone is m-densenet or a timm model's name, not '{settings.backbone}'."
        )
    folder = open_folder(settings.weights or _cached(f"timm/{settings.backbone}", announce))
    try:
        return folder.read(FILE)
    except FileNotFoundError as error:
        raise UserError(f"detector.weights names {folder}, which holds no {FILE}.") from error


def _cached(repository: str, announce: Callable[[str], None]) -> str:
    path = huggingface_hub.try_to_load_from_cache(repository, FILE)
    if not isinstance(path, str):
        announce(f"Downloading the backbone's weights, once, from huggingface.co/{repository}")
        try:
            # Asked first because the download itself retries for minutes when there is no network.
            url = huggingface_hub.hf_hub_url(repository, FILE)
            huggingface_hub.get_hf_file_metadata(url, timeout=10)
            path = huggingface_hub.hf_hub_download(repository, FILE)
        except RepositoryNotFoundError as error:
            raise UserError(
                f"huggingface.co has no {repository}. Set detector.backbone to a timm model with "
                "its tag, such as resnet18.a1_in1k."
            ) from error
        except Exception as error:  # the hub's errors share no base class with its HTTP client's
            raise UserError(
                f"Cannot download {repository} from huggingface.co ({type(error).__name__}). Copy "
                f"its {FILE} into a folder and add --set detector.weights=FOLDER."
            ) from error
    return path.removesuffix(FILE)
