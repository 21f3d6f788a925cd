"""The `serve` command."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from coalray.cli.options import Host, Model, Port
from coalray.cli.printing import say


def serve(
    model: Model,
    host: Host = "127.0.0.1",
    port: Port = 8000,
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
        run_server(model, host, port, scaling, on_ready=ready, say=say)
