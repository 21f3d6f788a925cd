"""Renders `report.html`, a single file that embeds its pictures and has no script."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import jinja2

from coalray import __version__
from coalray.data.drawing import class_colour, with_labels
from coalray.data.images import encode
from coalray.data.index import DatasetSummary
from coalray.data.shards import ShardManifest
from coalray.evaluation import wording
from coalray.evaluation.coco import Evaluation
from coalray.evaluation.confusion import worst_false_alarms, worst_misses
from coalray.gan.sheets import top_of_sheet
from coalray.gan.stored import GeneratorManifest
from coalray.report import charts, pictures, summary
from coalray.report.results import Comparison, RunMetrics, in_words, trained_on
from coalray.report.table_text import as_text
from coalray.report.tables import Tables
from coalray.store.folder import Folder
from coalray.store.layout import REPORT
from coalray.training.history import History

_SYNTHETIC_SHOWN = 12


@dataclass(frozen=True)
class Model:
    """What the report shows of the delivered detector."""

    metrics: RunMetrics
    evaluation: Evaluation
    read: Callable[[int], bytes]
    """Reads one of the evaluation's photos by its index."""
    histories: dict[str, History]
    """The history of each training by its name, in the order in which they ran."""


@dataclass(frozen=True)
class ReportContent:
    """Everything that the report shows."""

    stamp: str
    """A fingerprint of the report's inputs, which tells whether a stored report is up to date."""
    name: str
    data: DatasetSummary
    generators: list[tuple[Folder, GeneratorManifest]]
    skipped: dict[str, str]
    """For each class without a generator, the reason."""
    synthetic: Folder | None
    model: Model | None
    comparison: Comparison | None
    tables: Tables | None = None
    live_version: int | None = None


def render(content: ReportContent) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("coalray.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        inline=_inline,
        jpeg=encode,
        colour=lambda index: "#{:02x}{:02x}{:02x}".format(*class_colour(index)),
        signed=lambda value: f"{value:+z.3f}",
        trained_on=trained_on,
        in_words=in_words,
        figure=lambda value: "n/a" if value is None else f"{value:.3f}",
    )
    return environment.get_template(f"{REPORT}.jinja").render(
        vars(content),
        version=__version__,
        generators=[_generator(*pair) for pair in content.generators],
        synthetic=content.synthetic and _synthetic(content.synthetic),
        model=content.model and _model(content.model, content),
        tables=as_text(content.tables) if content.tables else {},
        charts=charts,
        truth_colour=pictures.TRUTH_COLOUR,
        prediction_colour=pictures.PREDICTION_COLOUR,
    )


def _model(model: Model, content: ReportContent) -> dict[str, Any]:
    scores, matches = model.evaluation.scores(), model.evaluation.matches
    rows = summary.class_rows(scores, content.data)
    return vars(model) | {
        "scores": scores,
        "rows": rows,
        "sizes": wording.size_rows(scores),
        "outlines": wording.on_outlines(scores),
        "false_alarms": wording.on_false_alarms(scores),
        "strays": wording.on_stray_boxes(scores),
        "headline": summary.headline(rows),
        "synthesis": summary.on_synthesis(model.metrics, content.comparison),
        "photos": summary.on_photos(rows),
        "cautions": summary.cautions(rows, model.metrics, scores),
        "worst_misses": pictures.mistakes(worst_misses(matches), model.read),
        "worst_false_alarms": pictures.mistakes(worst_false_alarms(matches), model.read),
    }


def _generator(folder: Folder, manifest: GeneratorManifest) -> dict[str, Any]:
    return {
        "title": manifest.spec.title,
        "quality": manifest.quality,
        "examples": manifest.examples,
        "verdict": summary.on_generator(manifest.quality),
        "real": top_of_sheet(manifest.read(folder, "real.png"), manifest.elongation),
        "generated": top_of_sheet(manifest.read(folder, "samples.png"), manifest.elongation),
    }


def _synthetic(folder: Folder) -> dict[str, Any] | None:
    manifest = ShardManifest.load(folder)
    shown = []
    for sample in islice(manifest.samples(folder, "train"), _SYNTHETIC_SHOWN):
        labels = {sample.category, *(instance.label for instance in sample.objects)}
        key = {label: index for index, label in enumerate(manifest.classes) if label in labels}
        shown.append((with_labels(sample, manifest.classes, captions=False), key))
    return {"images": manifest.rows("train"), "shown": shown} if shown else None


def _inline(picture: bytes) -> str:
    """Return an SVG or a JPEG as a data URL."""
    kind = "svg+xml" if picture.startswith(b"<") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
