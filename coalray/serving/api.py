"""The endpoint's routes, as a FastAPI application that runs in each Ray Serve replica."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fastapi import FastAPI, HTTPException, Request, Response, Security
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from coalray.data.detections import Detections
from coalray.data.images import BadPhotoError, PhotoTooLargeError, Size, decode_resized, encode
from coalray.inference.card import ModelCard
from coalray.inference.detector import Detector
from coalray.inference.postprocessing import Candidates
from coalray.inference.preprocessing import Preprocessed
from coalray.serving.access import API_KEY
from coalray.serving.forms import read_form
from coalray.serving.gate import MAX_ONGOING_REQUESTS, PUBLIC_PATHS, Gate
from coalray.serving.pages import api_with_pages
from coalray.serving.queues import is_large
from coalray.store.fingerprints import checksum

T = TypeVar("T")

_PREVIEW_SIDE = 1600
_KEY = Security(HTTPBearer(description=f"The server's {API_KEY}, if it has one.", auto_error=False))
"""This only gives /docs its Authorize button. It is the gate that checks the key."""
_BINARY = {"type": "string", "format": "binary"}
_PHOTO_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _BINARY},
        "multipart/form-data": {
            "schema": {"type": "object", "required": ["file"], "properties": {"file": _BINARY}}
        },
    },
}
_CONFIDENCE = {
    "name": "confidence",
    "in": "query",
    "description": "Replaces the model's thresholds. It may also be a field of the form.",
    "schema": {"type": "number", "minimum": 0, "maximum": 1},
}
_UNSERVED_FIELDS = {
    "calibration",
    "held_back_photos",
    "pseudo_labelled_photos",
    "seen_photos",
    "traces",
    "validation_photos",
}
"""These are too long for a reply that clients poll. The traces also show the training photos."""
_ERROR_STATUSES = {
    400: "Not a photo, more than one, or an unknown option",
    401: "The key is missing or wrong",
    408: "The photo arrived too slowly",
    413: "Too many bytes or pixels",
    422: "The confidence is not a number from 0 to 1",
    503: "Busy, starting or stopping: see Retry-After",
}


class Refusal(BaseModel):
    detail: str


class _ModelHeaders:
    """Names the model in the headers of a replica's replies, apart from those that need no key."""

    def __init__(self, app: ASGIApp, card: ModelCard) -> None:
        self._app = app
        self._headers = {
            "X-Model-Version": str(card.version or "none"),
            # Models of two runs may have the same version, and so may two sets of thresholds.
            "X-Model-Checksum": checksum(card.model_dump_json().encode()),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["path"] not in PUBLIC_PATHS:
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        await self._app(scope, receive, send_with_headers)


DetectOne = Callable[[Preprocessed, float | None], Awaitable[str]]
"""Takes a photo and a confidence, and gives the detections as JSON."""


def detect_batch(
    detector: Detector, photos: list[Preprocessed], confidences: list[float | None]
) -> list[str]:
    """Run the model on all the photos, and return each one's detections as JSON."""
    outputs: Iterable[Candidates]
    if detector.card.preprocessing.tiling:
        # A photo's tiles are a batch already, and only one photo's outputs are held at a time.
        outputs = (detector.forward([photo])[0] for photo in photos)
    else:
        outputs = detector.forward(photos)
    return [
        detector.postprocess(photo, output, confidence).model_dump_json()
        for photo, output, confidence in zip(photos, outputs, confidences, strict=True)
    ]


def create_api(
    detector: Detector, key_digest: str | None, detect_batched: DetectOne | None = None
) -> FastAPI:
    """Build the application.

    A replica passes its `serve.batch` method as `detect_batched`. That decorator works only inside
    a replica, so elsewhere each photo runs alone.
    """
    api = api_with_pages()
    api.add_middleware(_ModelHeaders, card=detector.card)
    api.add_middleware(Gate, key_digest=key_digest)
    decoders = ThreadPoolExecutor(MAX_ONGOING_REQUESTS)
    # A few large photos at once would exhaust a replica's memory.
    large_decoder = ThreadPoolExecutor(1)
    errors: dict[int | str, dict[str, Any]] = {
        status: {"model": Refusal, "description": text} for status, text in _ERROR_STATUSES.items()
    }

    async def decode(decoder: Callable[[bytes], T], photo: bytes) -> T:
        threads = large_decoder if is_large(photo) else decoders
        try:
            return await asyncio.wrap_future(threads.submit(decoder, photo))
        except BadPhotoError as error:
            status = 413 if isinstance(error, PhotoTooLargeError) else 400
            raise HTTPException(status, f"Cannot use the photo: {error}.") from error

    async def detect_alone(photo: Preprocessed, confidence: float | None) -> str:
        (reply,) = await asyncio.to_thread(detect_batch, detector, [photo], [confidence])
        return reply

    detect_one = detect_batched or detect_alone

    @api.post(
        "/detect",
        response_model=Detections,
        responses=errors,
        dependencies=[_KEY],
        openapi_extra={"parameters": [_CONFIDENCE], "requestBody": _PHOTO_BODY},
    )
    async def detect(request: Request) -> Response:
        """Find objects in a photo, sent as the body or as the multipart field `file`."""
        form = await read_form(request)
        # An exception fails a whole batch, so a photo is decoded before it joins one.
        photo = await decode(detector.card.preprocessing.preprocess, form.photo)
        return Response(await detect_one(photo, form.confidence), media_type="application/json")

    @api.post(
        "/preview",
        response_class=Response,
        responses={200: {"content": {"image/jpeg": {}}}, **errors},
        dependencies=[_KEY],
        openapi_extra={"requestBody": _PHOTO_BODY},
    )
    async def preview(request: Request) -> Response:
        """The photo as the server decodes it: upright, in 8 bits, and small enough for a screen."""
        form = await read_form(request)
        return Response(await decode(_preview, form.photo), media_type="image/jpeg")

    @api.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ready"}

    @api.get("/model", dependencies=[_KEY])
    async def model() -> dict[str, Any]:
        """The version, classes, thresholds and scores of the model that is being served."""
        return detector.card.model_dump(mode="json", exclude=_UNSERVED_FIELDS)

    return api


def _preview(photo: bytes) -> bytes:
    def size_for(size: Size) -> Size:
        scale = min(1, _PREVIEW_SIDE / max(size))
        return max(1, round(scale * size[0])), max(1, round(scale * size[1]))

    picture, _ = decode_resized(photo, size_for)
    return encode(picture)
