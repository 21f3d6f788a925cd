"""The `serve` command."""

import sys
from contextlib import suppress
from typing import Annotated

from typer import Option

from coalray.cli.model import Model


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def serve(
    model: Model,
    host: Annotated[str, Option(help="Off loopback, COALRAY_API_KEY must be set.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    min_replicas: Annotated[int, Option(min=1)] = 1,
    max_replicas: Annotated[int | None, Option(min=1, help="By default one for each core.")] = None,
) -> None:
    """Answer POST /detect on Ray Serve, and take up any new model in MODEL."""
    from coalray.inference.card import ModelCard, model_name
    from coalray.serving.deployment import Scaling
    from coalray.serving.server import run_server

    def ready(card: ModelCard) -> None:
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        print(f"Serving {model}, {model_name(card.version)}, until Ctrl-C.")
        print(f"Open {url} in a browser, or try:")
        print(f"  curl --data-binary @photo.jpg {url}/detect", flush=True)

    scaling = Scaling(min_replicas=min_replicas, max_replicas=max_replicas)
    with suppress(KeyboardInterrupt):
        run_server(model, host, port, scaling, on_ready=ready, say=_say)
