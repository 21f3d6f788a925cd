"""The `watch` command, which raises alarms from video."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from coalray.cli.video.options import DEFAULT_HISTORY
from coalray.errors import UserError


def watch(
    context: Context,
    model: Annotated[
        str | None, Argument(metavar="MODEL", help="A model or run, or an endpoint's URL.")
    ] = None,
    video: Annotated[
        str | None,
        Argument(
            metavar="VIDEO", envvar="COALRAY_VIDEO", help="A file, a folder of frames or rtsp://."
        ),
    ] = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="A plant file, in place of all other arguments and options."),
    ] = None,
    name: Annotated[str | None, Option(help="The camera's name in events.")] = None,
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
    mqtt: Annotated[
        str | None,
        Option(metavar="URL", envvar="COALRAY_MQTT", help="Also publish to this mqtt:// broker."),
    ] = None,
    heartbeat: Annotated[
        int, Option(min=0, max=86_400, help="Seconds between a camera's heartbeats. 0 sends none.")
    ] = 5,
    snapshots: Annotated[
        Path, Option(metavar="DIR", help="Keep the history and each alarm's pictures here.")
    ] = DEFAULT_HISTORY,
    snapshot_mb: Annotated[
        int, Option(min=0, help="Delete the oldest pictures beyond this size. 0 saves none.")
    ] = 500,
    annotated: Annotated[
        Path | None, Option(metavar="FILE", help="Write the video with its tracks to a new MP4.")
    ] = None,
) -> None:
    """Print one JSON line for each object that passes, and for each fault of a camera."""
    from pydantic import ValidationError

    from coalray.video.addresses import camera_name
    from coalray.video.outputs.console import Messages
    from coalray.video.plant import CameraSettings, ClassRule, Plant, first_fault_without_value
    from coalray.video.watch import Watch

    if config:
        _refuse_other_options(context)
        plant = Plant.load(config)
        receivers = {"webhook": plant.webhook or webhook, "mqtt": plant.mqtt or mqtt}
        plant = plant.model_copy(update=receivers)
    elif model and video:
        try:
            camera = CameraSettings(
                name=name or camera_name(video),
                video=video,
                fps=fps,
                region=_parse_region(region),
                alarms={label: ClassRule() for label in alarm} if alarm else None,
                annotated=annotated,
            )
        except ValidationError as error:
            raise UserError(f"Bad option {first_fault_without_value(error)}.") from None
        plant = Plant(
            name=camera.name,
            model=model,
            cameras=[camera],
            history=snapshots,
            evidence_mb=snapshot_mb,
            webhook=webhook,
            mqtt=mqtt,
            heartbeat=heartbeat,
        )
    else:
        raise UserError("Give MODEL and VIDEO, or a plant file with --config.")
    with closing(Messages()) as messages:
        Watch(plant, messages.say).run()


def _refuse_other_options(context: Context) -> None:
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if parameter.name != "config" and source and source.name == "COMMANDLINE":
            raise UserError(f"With --config, give {parameter.opts[0]} in the plant file.")


def _parse_region(text: str) -> list[tuple[float, float]]:
    with suppress(ValueError):
        x0, y0, x1, y1 = map(float, text.split(","))
        if 0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1:
            return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]
    raise UserError(
        f"--region takes four fractions from 0 to 1, such as 0.2,0,0.8,1, not '{text}'."
    )
