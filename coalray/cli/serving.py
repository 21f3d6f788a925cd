"""Commands that run until they are stopped: `serve` and `watch`."""

import json
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coalray.cli.model import Model
from coalray.data.boxes import Box
from coalray.errors import StageError, UserError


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


def watch(
    model: Annotated[str, Argument(metavar="MODEL", help="A model or run, or an endpoint's URL.")],
    video: Annotated[
        str,
        Argument(
            metavar="VIDEO", envvar="COALRAY_VIDEO", help="A file, a folder of frames or rtsp://."
        ),
    ],
    alarm: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="May be repeated. By default every class but coal."),
    ] = None,
    region: Annotated[
        str, Option(metavar="X0,Y0,X1,Y1", help="The belt, in fractions of the frame.")
    ] = "0,0,1,1",
    fps: Annotated[
        float | None, Option(min=0.001, max=1000, help="The frame rate of a folder of frames.")
    ] = None,
    webhook: Annotated[
        str | None,
        Option(metavar="URL", envvar="COALRAY_WEBHOOK", help="Also post each event to this URL."),
    ] = None,
    snapshots: Annotated[
        Path, Option(metavar="DIR", help="Save a picture of each alarm here.")
    ] = Path("alarms"),
    snapshot_mb: Annotated[
        int, Option(min=0, help="Delete the oldest snapshots beyond this size. 0 saves none.")
    ] = 500,
    annotated: Annotated[
        Path | None, Option(metavar="FILE", help="Write the video with boxes to this new MP4.")
    ] = None,
) -> None:
    """Print one JSON line for each object that passes, and for each fault of the camera."""
    from coalray.inference.card import model_name
    from coalray.video.detectors import open_detector
    from coalray.video.pictures import Snapshots, VideoWriter
    from coalray.video.sources import open_source, redact
    from coalray.video.watcher import Watcher, alarm_classes
    from coalray.video.webhook import Webhook

    belt = _parse_region(region)
    source = open_source(video, fps)
    detector = open_detector(model)
    classes = alarm_classes(alarm or (), detector.thresholds())
    watcher = Watcher(source, detector, alarms=alarm or (), warn=_say, region=belt)
    if Path(video).is_dir() and snapshots.resolve().is_relative_to(Path(video).resolve()):
        raise UserError("The snapshots would lie among the frames. Change --snapshots.")
    hook = Webhook(webhook, _say) if webhook else None
    if snapshot_mb:
        watcher.snapshots = Snapshots(snapshots, max_bytes=snapshot_mb * 1e6)
    try:
        with ExitStack() as cleanup, suppress(KeyboardInterrupt):
            if annotated:
                watcher.annotated = cleanup.enter_context(closing(VideoWriter(annotated)))
            name = model_name(detector.version)
            _say(f"Watching {redact(video)} for {', '.join(classes)}, with {name}.")
            for event in map(json.dumps, watcher.events()):
                if hook:
                    hook.post(event)
                print(event, flush=True)
    finally:
        unsent = hook.close() if hook else 0
    if unsent:
        raise StageError(f"{unsent} events did not reach the webhook. They were printed.")


def _parse_region(text: str) -> Box:
    with suppress(ValueError):
        x0, y0, x1, y1 = map(float, text.split(","))
        if 0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1:
            return x0, y0, x1, y1
    raise UserError(
        f"--region takes four fractions from 0 to 1, such as 0.2,0,0.8,1, not '{text}'."
    )
