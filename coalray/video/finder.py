"""What looks at the frames: a model here, or an endpoint."""

import math
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import httpx
from PIL import Image

from coalray.data.detections import Detections
from coalray.data.images import encode
from coalray.errors import UserError
from coalray.inference.detector import Detector
from coalray.serving.access import API_KEY
from coalray.video.sources import shown

_TRIES, _FRESH_SECONDS = 3, 2


class Finder(NamedTuple):
    thresholds: Callable[[], dict[str, float]]
    detect: Callable[[Image.Image, float], Detections]


def local_finder(detector: Detector) -> Finder:
    return Finder(lambda: detector.card.thresholds, detector.detect)


def open_finder(model: str) -> Finder:
    if not model.startswith(("http://", "https://")):
        return local_finder(Detector.load(model))
    endpoint = _Endpoint(model.rstrip("/").removesuffix("/detect"))
    return Finder(endpoint.thresholds, endpoint.detect)


class _Endpoint:
    def __init__(self, url: str) -> None:
        key = os.environ.get(API_KEY)
        headers = {b"Authorization": f"Bearer {key.strip()}".encode()} if key else {}
        # Frames go straight to the plant's server, and not to a proxy that the shell names.
        self._url, self._client = url, httpx.Client(headers=headers, timeout=5, trust_env=False)
        self._thresholds: dict[str, float] = {}
        self._asked = -math.inf

    def thresholds(self) -> dict[str, float]:
        """The endpoint may be given a new model at any time."""
        if time.monotonic() - self._asked > _FRESH_SECONDS:
            self._thresholds = self.ask("GET", "model", "thresholds")["thresholds"]
            self._asked = time.monotonic()
        return self._thresholds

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
        raise UserError(f"Cannot use the endpoint {shown(self._url)}: {cause}. {advice}")
