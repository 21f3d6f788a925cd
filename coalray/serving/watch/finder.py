"""What looks at the frames: a model here, or an endpoint."""

import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import httpx
from PIL import Image

from coalray.data.images import encode
from coalray.detector.detections import Detections
from coalray.detector.model import Detector
from coalray.errors import UserError
from coalray.serving.access import API_KEY
from coalray.serving.watch.sources import shown

_TRIES = 3


class EndpointError(UserError):
    """The endpoint gave no answer."""


class Finder(NamedTuple):
    thresholds: dict[str, float]
    detect: Callable[[Image.Image, float], Detections]


def open_finder(model: str) -> Finder:
    if not model.startswith(("http://", "https://")):
        detector = Detector.load(model)
        return Finder(detector.card.thresholds, detector.detect)
    endpoint = _Endpoint(model.rstrip("/").removesuffix("/detect"))
    return Finder(endpoint.ask("GET", "model", "thresholds")["thresholds"], endpoint.detect)


class _Endpoint:
    def __init__(self, url: str) -> None:
        key = os.environ.get(API_KEY)
        headers = {b"Authorization": f"Bearer {key.strip()}".encode()} if key else {}
        # Frames go straight to the plant's server, and not to a proxy that the shell names.
        self._url, self._client = url, httpx.Client(headers=headers, timeout=5, trust_env=False)

    def detect(self, picture: Image.Image, confidence: float) -> Detections:
        options = {"content": encode(picture), "params": {"confidence": confidence}}
        return Detections.model_validate(self.ask("POST", "detect", "predictions", **options))

    def ask(self, method: str, route: str, field: str, **options: Any) -> dict[str, Any]:
        for attempt in range(_TRIES):
            time.sleep(attempt / 2)
            try:
                reply = self._client.request(method, f"{self._url}/{route}", **options)
                cause = f"it answers {reply.status_code}"
                if reply.status_code == 200 and field in (body := reply.json()):
                    return body
            except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
                cause = f"it gives no answer ({type(error).__name__})"
        advice = f"Set {API_KEY} to its key" if "401" in cause else "Is `coalray serve` there?"
        raise EndpointError(f"Cannot use the endpoint {shown(self._url)}: {cause}. {advice}")
