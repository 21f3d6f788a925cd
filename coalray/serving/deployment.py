"""The Ray Serve application."""

import os

from fastapi import FastAPI
from pydantic import BaseModel
from ray import serve

from coalray.data.storage import Folder, open_folder
from coalray.detector.card import ONNX, ModelCard, find_model
from coalray.detector.model import Detector
from coalray.serving.api import API_KEY, create_api

_MAX_QUEUE = 64


class Arguments(BaseModel):
    model: str
    """A model folder or a run folder, local or `s3://`."""


def application(arguments: Arguments) -> serve.Application:
    folder, card = find_model(open_folder(arguments.model))
    return bind(folder, card, os.environ.get(API_KEY))


def bind(folder: Folder, card: ModelCard, key: str | None) -> serve.Application:
    """Replicas get the model itself, so they need no storage and never see a later one."""
    graph = card.read(folder, ONNX)

    def api() -> FastAPI:
        return create_api(Detector(card, graph, threads=1), key)

    @serve.deployment(name="detector", max_ongoing_requests=4, max_queued_requests=_MAX_QUEUE)
    @serve.ingress(api)
    class Replica:
        pass

    return Replica.bind()  # type: ignore[attr-defined]
