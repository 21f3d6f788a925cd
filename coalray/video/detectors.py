"""The detector that `coalray watch` uses: a model in this process, or an HTTP endpoint."""

import math
import os
import time
from typing import Any, Protocol

import httpx
from PIL import Image

from coalray.data.detections import Detections
from coalray.data.images import encode
from coalray.errors import UserError
from coalray.inference.detector import Detector
from coalray.serving.access import API_KEY
from coalray.video.sources import redact

_ATTEMPTS = 3
_BACKOFF_SECONDS = 0.5
_TIMEOUT_SECONDS = 5
_THRESHOLDS_CACHE_SECONDS = 2


class FrameDetector(Protocol):
    def thresholds(self) -> dict[str, float]:
        """Return the model's confidence threshold for each class."""

    @property
    def version(self) -> int | None:
        """The version of the model that last gave its thresholds."""

    def detect(self, picture: Image.Image, confidence: float) -> Detections:
        """Return the detections whose confidence is at least `confidence`."""


def open_detector(model: str) -> FrameDetector:
    """Open a model folder, a run folder or an endpoint's URL."""
    if model.startswith(("http://", "https://")):
        return RemoteDetector(model.rstrip("/").removesuffix("/detect"))
    return LocalDetector(Detector.load(model))


class LocalDetector:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self.version = detector.card.version

    def thresholds(self) -> dict[str, float]:
        return self._detector.card.thresholds

    def detect(self, picture: Image.Image, confidence: float) -> Detections:
        return self._detector.detect(picture, confidence)


class RemoteDetector:
    """A client of `coalray serve`."""

    def __init__(self, url: str) -> None:
        self._url = url
        key = os.environ.get(API_KEY)
        headers = {b"Authorization": f"Bearer {key.strip()}".encode()} if key else {}
        # Frames must go straight to the plant's server, and not through the shell's HTTP proxy.
        self._client = httpx.Client(headers=headers, timeout=_TIMEOUT_SECONDS, trust_env=False)
        self._thresholds: dict[str, float] = {}
        self._fetched_at = -math.inf
        self.version: int | None = None

    def thresholds(self) -> dict[str, float]:
        # The cache is brief, because the endpoint may be given a new model at any time.
        if time.monotonic() - self._fetched_at > _THRESHOLDS_CACHE_SECONDS:
            card = self._request("GET", "model", expect="thresholds")
            self._thresholds, self.version = card["thresholds"], card.get("version")
            self._fetched_at = time.monotonic()
        return self._thresholds

    def detect(self, picture: Image.Image, confidence: float) -> Detections:
        options = {"content": encode(picture), "params": {"confidence": confidence}}
        reply = self._request("POST", "detect", expect="predictions", **options)
        return Detections.model_validate(reply)

    def _request(self, method: str, route: str, expect: str, **options: Any) -> dict[str, Any]:
        """Return the JSON reply, trying a few times to get one that has the field `expect`."""
        for attempt in range(_ATTEMPTS):
            time.sleep(attempt * _BACKOFF_SECONDS)
            try:
                reply = self._client.request(method, f"{self._url}/{route}", **options)
                cause = f"it answers {reply.status_code}"
                if reply.status_code == 200:
                    body = reply.json()
                    if expect in body:
                        return body
            except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
                cause = f"it gives no answer ({type(error).__name__})"
        advice = f"Set {API_KEY} to its key" if "401" in cause else "Is `coalray serve` there?"
        raise UserError(f"Cannot use the endpoint {redact(self._url)}: {cause}. {advice}")
