"""The Ray Serve application."""

import ray
from fastapi import FastAPI
from pydantic import BaseModel, PositiveFloat, PositiveInt
from ray import serve
from starlette.types import Message, Scope

from coalray.inference.card import ONNX, ModelCard, find_model
from coalray.inference.detector import Detector, has_cuda
from coalray.ray_backend import compat
from coalray.serving.access import key_digest
from coalray.serving.api import AT_ONCE, create_api
from coalray.serving.gate import MAX_QUEUE
from coalray.serving.proxy import DEPLOYMENT
from coalray.store.address import open_folder

_SHARE_OF_A_GPU = 0.25


class Scaling(BaseModel):
    min_replicas: PositiveInt = 1
    max_replicas: PositiveInt | None = None
    """By default one for each core, or two for each GPU."""
    cpus: PositiveFloat = 0.5
    """What a replica asks of Ray. It uses a whole core, and half leaves room for its successor."""


class Arguments(Scaling):
    model: str
    """A model folder or a run folder, local or `s3://`."""


def application(arguments: Arguments) -> serve.Application:
    return bind(*tried(arguments.model), arguments)


def tried(address: str) -> tuple[ModelCard, bytes]:
    """A model that has loaded and answered here, so that a broken one reaches no replica."""
    folder, card = find_model(open_folder(address))
    Detector(card, graph := card.read(folder, ONNX), threads=1)
    return card, graph


def bind(card: ModelCard, graph: bytes, scaling: Scaling) -> serve.Application:
    """Replicas get the model itself, so they need no storage and never see a later one."""
    key, resources = key_digest(), ray.cluster_resources() if ray.is_initialized() else {}
    gpus = int(resources.get("GPU", 0)) if has_cuda() else 0
    most = scaling.max_replicas or 2 * gpus or int(resources.get("CPU", 1))

    @serve.deployment(
        name=DEPLOYMENT,
        ray_actor_options={"num_cpus": scaling.cpus, "num_gpus": _SHARE_OF_A_GPU if gpus else 0},
        max_ongoing_requests=AT_ONCE,
        max_queued_requests=2 * MAX_QUEUE,
        backpressure_config={"retry_after_s": 1},
        autoscaling_config={
            "min_replicas": scaling.min_replicas,
            "max_replicas": max(most, scaling.min_replicas),
            "target_ongoing_requests": 3,
            "look_back_period_s": 15,
            "upscale_delay_s": 3,
            "downscale_delay_s": 300,
        },
        max_surge_percent=100,
        health_check_period_s=2,
    )
    @serve.ingress()
    class Replica:
        def __init__(self) -> None:
            compat.bind_replica_to_node_address()
            self._api = create_api(Detector(card, graph, threads=1), key)

        def __serve_build_asgi_app__(self) -> FastAPI:
            return self._api

        async def answer(self, scope: Scope, body: bytes) -> list[Message]:
            """A whole request at once, from `proxy.py`."""
            messages: list[Message] = []

            async def receive() -> Message:
                return {"type": "http.request", "body": body}

            async def send(message: Message) -> None:
                messages.append(message)

            await self._api(scope, receive, send)
            return messages

    return Replica.bind()  # type: ignore[attr-defined]
