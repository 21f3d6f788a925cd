"""The `settings` and `fetch` commands, which prepare for a training."""

from typing import Annotated

from typer import Option

from coalray.cli.options import Assignments, Config, overrides_from

NamedPreset = Annotated[str, Option(help="smoke, cpu, gpu or paper.")]


def settings(
    preset: NamedPreset = "cpu",
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Print every setting with its meaning, as YAML that --config takes."""
    from coalray.config.overrides import described, resolve

    print("\n".join(described(resolve(preset, overrides_from(config, assignments)))))


def fetch(
    out: Annotated[
        str | None, Option(metavar="FOLDER", help="Also copy them here, for --set weights=FOLDER.")
    ] = None,
    preset: NamedPreset = "cpu",
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Download the pretrained weights now, so that a run needs no network."""
    from coalray.config.overrides import resolve
    from coalray.pipeline.tables.models import model_settings, pretrained_names
    from coalray.store.address import open_folder
    from coalray.training.downloads import FILE, fetch_weights

    overrides = overrides_from(config, assignments)
    resolved = resolve(preset, overrides)
    for name in sorted(resolved.pretrained() | pretrained_names(model_settings(preset, overrides))):
        data = fetch_weights(name, resolved.weights, print)
        if out:
            (open_folder(out) / name).write(FILE, data)
    print(f"The {preset} preset can now run without a network.")
