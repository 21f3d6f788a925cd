"""The routes. A plain FastAPI application, which Ray Serve then replicates."""

import ipaddress
import secrets
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from coalray import __version__
from coalray.data.images import BadPhotoError, PhotoTooLargeError
from coalray.detector.detections import Detections
from coalray.detector.model import Detector

API_KEY = "COALRAY_API_KEY"
MAX_BODY_BYTES = 32 * 2**20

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


def create_api(detector: Detector, key: str | None) -> FastAPI:
    """Without a key, only requests that arrive on a loopback address are answered."""
    api = FastAPI(title="coalray", version=__version__, redoc_url=None)

    async def admit(request: Request) -> None:
        challenge = {"WWW-Authenticate": "Bearer"}
        if key:
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(
                given.encode(), key.encode()
            ):
                raise HTTPException(401, "Send the API key as a bearer token.", challenge)
        elif not is_loopback((request.scope.get("server") or [""])[0]):
            raise HTTPException(401, f"Off loopback, the server needs {API_KEY} set.", challenge)

    @api.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ready"}

    @api.get("/model", dependencies=[Depends(admit)])
    async def model() -> dict[str, Any]:
        """The classes, thresholds and scores of the model that is being served."""
        return detector.card.model_dump(mode="json", exclude={"seen_photos", "calibration"})

    @api.post("/detect", dependencies=[Depends(admit)], openapi_extra={"requestBody": _PHOTO_BODY})
    async def detect(
        request: Request, confidence: Annotated[float | None, Query(ge=0, le=1)] = None
    ) -> Detections:
        """Find objects in a photo, sent as the body or as the multipart field `file`."""
        try:
            return await run_in_threadpool(detector.detect, await _photo(request), confidence)
        except BadPhotoError as error:
            status = 413 if isinstance(error, PhotoTooLargeError) else 400
            raise HTTPException(status, f"Cannot use the photo: {error}.") from error

    return api


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def _photo(request: Request) -> bytes:
    async def body() -> AsyncIterator[bytes]:
        size = 0
        async for chunk in request.stream():
            if (size := size + len(chunk)) > MAX_BODY_BYTES:
                raise PhotoTooLargeError(f"the request is larger than {MAX_BODY_BYTES >> 20} MiB")
            yield chunk

    if not request.headers.get("Content-Type", "").lower().startswith("multipart/form-data"):
        return b"".join([chunk async for chunk in body()])
    try:
        form = await MultiPartParser(request.headers, body()).parse()  # type: ignore[arg-type]
    except (MultiPartException, ValueError) as error:
        raise BadPhotoError("the multipart body is malformed") from error
    try:
        if not isinstance(file := form.get("file"), UploadFile):
            raise BadPhotoError("the form has no file in the field 'file'")
        return await file.read()
    finally:
        await form.close()
