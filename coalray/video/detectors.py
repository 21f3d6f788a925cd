"""The detector that `coalray watch` uses: a model in this process, or an HTTP endpoint."""

import math
import os
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

import httpx
from PIL import Image

from coalray.data.detections import Detections
from coalray.data.images import encode
from coalray.errors import UserError
from coalray.inference.card import ModelCard, model_name
from coalray.inference.detector import Detector
from coalray.serving.access import API_KEY
from coalray.serving.updates import POLL_SECONDS, follow_model
from coalray.store.folder import StorageError
from coalray.video.addresses import redact
from coalray.video.rules import lowest_tracked_confidence

_ATTEMPTS = 3
_BACKOFF_SECONDS = 0.5
_TIMEOUT_SECONDS = 5
_EXPLAINED_STATUSES = 400, 408, 413, 503
"""With these, the endpoint says why it refuses a frame."""


class DetectorLostError(UserError):
    """The endpoint or the model's store does not answer. The outage may be temporary."""


class ModelInfo(NamedTuple):
    version: int | None
    thresholds: dict[str, float]


class FrameDetector(Protocol):
    def model(self) -> ModelInfo:
        """Describe the model that is now in use."""

    def detect(self, picture: Image.Image) -> tuple[Detections, ModelInfo]:
        """Return the detections that are worth tracking, and the model that made them."""


def is_endpoint(model: str) -> bool:
    return model.startswith(("http://", "https://"))


class LocalDetector:
    """The model in a model folder or a run folder."""

    def __init__(self, address: str, threads: int = 0) -> None:
        self._address, self._threads = address, threads
        self._detector: Detector | None = None
        self._loading = threading.Lock()

    def model(self) -> ModelInfo:
        card = self._loaded().card
        return ModelInfo(card.version, card.thresholds)

    def detect(self, picture: Image.Image) -> tuple[Detections, ModelInfo]:
        detector = self._loaded()
        model = ModelInfo(detector.card.version, detector.card.thresholds)
        return detector.detect(picture, lowest_tracked_confidence(model.thresholds)), model

    def follow(
        self,
        check_classes: Callable[[Collection[str]], None],
        say: Callable[[str], None],
        stopping: threading.Event,
    ) -> None:
        """Switch to each new model whose classes pass the check, until `stopping` is set."""

        def switch_to(card: ModelCard) -> None:
            if card != self._loaded().card:
                check_classes(card.classes)
                self._detector = Detector.load(self._address, self._threads)
                name = model_name(self._detector.card.version)
                say(f"Now watching with the new model in {self._address}: {name}.")

        def warn(cause: str) -> None:
            say(f"The earlier model goes on watching. {cause}")

        # Until a first model has loaded, the cameras report why it does not.
        while self._detector is None:
            if stopping.wait(POLL_SECONDS):
                return
        follow_model(self._address, switch_to, warn, stopping)

    def _loaded(self) -> Detector:
        with self._loading:
            if self._detector is None:
                try:
                    self._detector = Detector.load(self._address, self._threads)
                except StorageError as error:
                    raise DetectorLostError(str(error)) from error
            return self._detector


class _Served(NamedTuple):
    model: ModelInfo
    checksum: str | None
    fetched_at: float


class RemoteDetector:
    """A client of `coalray serve`."""

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/").removesuffix("/detect")
        key = os.environ.get(API_KEY)
        headers = {b"Authorization": f"Bearer {key.strip()}".encode()} if key else {}
        # Frames must go straight to the plant's server, and not through the shell's HTTP proxy.
        self._client = httpx.Client(headers=headers, timeout=_TIMEOUT_SECONDS, trust_env=False)
        self._served = _Served(ModelInfo(None, {}), checksum=None, fetched_at=-math.inf)

    def model(self) -> ModelInfo:
        return self._described().model

    def detect(self, picture: Image.Image) -> tuple[Detections, ModelInfo]:
        """Detect again if another model has answered, since it has thresholds of its own."""
        photo, served = encode(picture), self._described()
        for _ in range(_ATTEMPTS):
            model = served.model
            query = {"confidence": lowest_tracked_confidence(model.thresholds)}
            found, checksum = self._request(
                "POST", "detect", expect="predictions", content=photo, params=query
            )
            if checksum == served.checksum:
                break
            served = self._describe()
        return Detections.model_validate(found), model

    def _described(self) -> _Served:
        served = self._served
        return self._describe() if time.monotonic() - served.fetched_at > POLL_SECONDS else served

    def _describe(self) -> _Served:
        card, checksum = self._request("GET", "model", expect="thresholds")
        model = ModelInfo(card.get("version"), card["thresholds"])
        self._served = served = _Served(model, checksum, time.monotonic())
        return served

    def _request(
        self, method: str, route: str, expect: str, **options: Any
    ) -> tuple[dict[str, Any], str | None]:
        """Return a reply with the field `expect`, and its model's checksum, within a few tries."""
        failure = f"Cannot use the endpoint {redact(self._url)}"
        for attempt in range(_ATTEMPTS):
            time.sleep(attempt * _BACKOFF_SECONDS)
            advice = "Is `coalray serve` there?"
            try:
                reply = self._client.request(method, f"{self._url}/{route}", **options)
                cause = f"it answers {reply.status_code}"
                if reply.status_code == httpx.codes.UNAUTHORIZED:
                    raise UserError(f"{failure}: {cause}. Set {API_KEY} to its key.")
                if reply.status_code == httpx.codes.OK:
                    body = reply.json()
                    if expect in body:
                        return body, reply.headers.get("X-Model-Checksum")
                elif reply.status_code in _EXPLAINED_STATUSES:
                    with suppress(ValueError, KeyError, TypeError):
                        advice = reply.json()["detail"]
            except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
                cause = f"it gives no answer ({type(error).__name__})"
        raise DetectorLostError(f"{failure}: {cause}. {advice}")
