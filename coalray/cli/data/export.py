"""The `export` command, which writes a run's images for any other trainer."""

from typing import Annotated, Literal

from typer import Option

from coalray.cli.options import Run


def export(
    run: Run,
    kind: Annotated[
        Literal["coco", "yolo", "folders"],
        Option("--format", help="coco has masks. folders is for photos with no boxes."),
    ],
    out: Annotated[str, Option(metavar="DIR", help="A new folder.")],
) -> None:
    """Write the real and synthetic images for any other trainer."""
    from coalray.pipeline.export_dataset import export_dataset
    from coalray.store.address import open_folder

    exported = export_dataset(open_folder(run), kind, open_folder(out))
    sources, lost = exported.images_by_source, exported.lost_regions
    counts = ", ".join(f"{count} {source}" for source, count in sources.items())
    print(f"Wrote {sources.total()} images to {out}: {counts}. images.csv says which is which.")
    if lost:
        print(
            f"This format cannot hold the {lost} ignored regions, so a trainer will take them for "
            "belt. --format coco keeps them."
        )
