"""The routes. A plain FastAPI application, which Ray Serve then replicates."""

import asyncio
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from importlib.resources import files
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException as StarletteError

from coalray import __version__
from coalray.data.detections import Detections
from coalray.data.images import BadPhotoError, PhotoTooLargeError, peek
from coalray.inference.detector import Detector
from coalray.serving.batching import Batcher
from coalray.serving.gate import Gate

AT_ONCE = 8
"""Requests in one replica, and so the largest batch."""

_LARGE_PIXELS = 10_000_000
"""Such photos are decoded one at a time, or a few would exhaust a replica's memory."""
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
_CAUSES = {
    400: "Not a photo",
    401: "The key is missing or wrong",
    408: "The photo arrived too slowly",
    413: "Too many bytes or pixels",
    503: "Busy or starting: see Retry-After",
}
_PAGE_POLICY = (
    "default-src 'none'; img-src blob: data:; connect-src 'self'; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline'; frame-ancestors 'none'"
)


class Refusal(BaseModel):
    detail: str


def create_api(detector: Detector, key: str | None) -> FastAPI:
    """key: its digest."""
    api = FastAPI(title="coalray", version=__version__, redoc_url=None)
    api.add_middleware(Gate, key=key)
    page = (files("coalray.serving") / "page.html").read_bytes()
    guess, threads = Batcher(detector.forward, AT_ONCE), ThreadPoolExecutor(AT_ONCE)
    one_large_photo = threading.Lock()

    def find(photo: bytes, confidence: float | None) -> str:
        """Decoding comes before the batch, so that a bad photo fails alone."""
        with one_large_photo if math.prod(peek(photo).size) > _LARGE_PIXELS else nullcontext():
            preprocessed = detector.card.preprocessing.preprocess(photo)
        return detector.postprocess(preprocessed, guess(preprocessed), confidence).model_dump_json()

    @api.post(
        "/detect",
        response_model=Detections,
        responses={n: {"model": Refusal, "description": text} for n, text in _CAUSES.items()},
        openapi_extra={"requestBody": _PHOTO_BODY},
    )
    async def detect(
        request: Request, confidence: Annotated[float | None, Query(ge=0, le=1)] = None
    ) -> Response:
        """Find objects in a photo, sent as the body or as the multipart field `file`."""
        try:
            work = threads.submit(find, await _photo(request), confidence)
            return Response(await asyncio.wrap_future(work), media_type="application/json")
        except BadPhotoError as error:
            status = 413 if isinstance(error, PhotoTooLargeError) else 400
            raise HTTPException(status, f"Cannot use the photo: {error}.") from error

    @api.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ready"}

    @api.get("/model")
    async def model() -> dict[str, Any]:
        """The classes, thresholds and scores of the model that is being served."""
        return detector.card.model_dump(mode="json", exclude={"seen_photos", "calibration"})

    @api.get("/", include_in_schema=False)
    async def index() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    return api


async def _photo(request: Request) -> bytes:
    if not request.headers.get("Content-Type", "").lower().startswith("multipart/form-data"):
        return await request.body()
    try:
        async with request.form() as form:
            if isinstance(file := form.get("file"), UploadFile):
                return await file.read()
    except (StarletteError, ValueError) as error:
        raise BadPhotoError("the multipart body is malformed") from error
    raise BadPhotoError("the form has no file in the field 'file'")
