"""The papers' tables as cells and sentences, which the terminal and the report both show."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from coalray.evaluation.scores import AveragePrecision
from coalray.report.results import in_words
from coalray.report.tables import (
    ClassRow,
    DetectorRow,
    DetectorTable,
    Effort,
    Fidelity,
    GeneratorRow,
    GeneratorTable,
    Tables,
)

_FIDELITY_HEADER = "IS", "FID", "KID", "recall"


class TextTable(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


def as_text(tables: Tables) -> dict[str, list[TextTable]]:
    """Return the tables under each heading."""
    sections = {}
    if tables.detectors:
        sections["Detectors compared"] = _detectors(tables.detectors)
    if tables.generators:
        sections["Generators compared"] = _generators(tables.generators)
    return sections


def _detectors(table: DetectorTable) -> list[TextTable]:
    models, first = table.models, next(iter(table.models.values()))
    accuracy = TextTable(
        f"On {table.photos} {'test' if table.split == 'test' else 'validation'} photos, "
        f"{_conditions(table)}",
        ["model", "AP50", "AP", "difference", "95% interval", ""],
        [[name, *_accuracy_cells(row)] for name, row in models.items()],
        [
            f"A difference is in AP, against {table.reference}. Its interval covers the luck of "
            "the photos, and not that of a seed."
        ],
    )
    by_class = TextTable(
        "AP50 by class, with AP in brackets",
        ["model", *first.per_class],
        [[name, *map(_ap_cell, row.per_class.values())] for name, row in models.items()],
    )
    counts = ", ".join(f"{row.objects} {size}" for size, row in first.per_size.items())
    by_size = TextTable(
        "AP50 by size, with AP in brackets",
        ["model", *first.per_size],
        [[name, *map(_ap_cell, row.per_size.values())] for name, row in models.items()],
        [f"Small boxes cover under 10% of a photo, and large ones over 40%. Objects: {counts}."],
    )
    cost = TextTable(
        "Size and speed",
        ["model", "input", "parameters", "steps", "training", "FPS"],
        [[name, *_cost_cells(row)] for name, row in models.items()],
        [
            _on_backbones(models),
            *_on_training({name: row.training for name, row in models.items()}),
            f"FPS is frames per second from a photo's bytes to its boxes, by {table.timed_on}.",
        ],
    )
    return [accuracy, by_class, by_size, cost]


def _accuracy_cells(row: DetectorRow) -> list[str]:
    cells, gain = [_number(row.ap50, ".3f"), _number(row.ap, ".3f")], row.difference
    if not gain:
        return [*cells, "", "", ""]
    verdict = in_words(gain) if gain.clear else "unclear"
    return [*cells, f"{gain.ap:+.3f}", f"{gain.low:+.3f} to {gain.high:+.3f}", verdict]


def _ap_cell(row: AveragePrecision) -> str:
    return f"{row.ap50:.3f} ({row.ap:.3f})" if row.objects else "n/a"


def _cost_cells(row: DetectorRow) -> list[str]:
    width, height = row.input_size
    effort = _effort_cells(row.training)
    return [f"{width}x{height}", f"{row.parameters:,}", *effort, f"{row.frames_per_second:.1f}"]


def _on_backbones(models: Mapping[str, DetectorRow]) -> str:
    users: dict[str, list[str]] = {}
    for name, row in models.items():
        users.setdefault(row.backbone, []).append(name)
    if len(users) == 1:
        return f"Every model has the backbone {next(iter(users))}."
    parts = (f"{backbone} in {', '.join(names)}" for backbone, names in users.items())
    return f"The backbones are {'; '.join(parts)}."


def _generators(table: GeneratorTable) -> list[TextTable]:
    models, first = table.models, next(iter(table.models.values()))
    classes = list(first.per_class)
    subject = classes[0] if len(classes) == 1 else f"{len(classes)} classes"
    method = (
        f"By {table.extractor} at {table.side} px, on {table.samples} samples of each generator "
        "against its real training images. The last row scores half of those against the rest. "
        "Higher is better for IS and recall, and lower for FID and KID."
    )
    faults = [
        f"{name} on {title} {' or '.join(row.faults)}."
        for name, model in models.items()
        for title, row in model.per_class.items()
        if row.faults
    ]
    if faults:
        faults.insert(0, "Some generators failed their checks, and their scores may flatter them.")
    tables = [_fidelity_table(f"On {subject}, {_conditions(table)}", models, [method, *faults])]
    if len(classes) > 1:
        for title in classes:
            rows = {name: model.per_class[title] for name, model in models.items()}
            references = first.per_class[title].references
            tables.append(_fidelity_table(f"On {title}, against {references} real images", rows))
    cost = TextTable(
        "Parameters, and the training of one class",
        ["model", "generator", "discriminator", "both", "steps", "training"],
        [[name, *_size_cells(row), *_effort_cells(row.training)] for name, row in models.items()],
        _on_training({name: row.training for name, row in models.items()}),
    )
    return [*tables, cost]


def _fidelity_table(
    title: str, rows: Mapping[str, GeneratorRow | ClassRow], notes: Sequence[str] = ()
) -> TextTable:
    cells = [[name, *_fidelity_cells(row)] for name, row in rows.items()]
    cells.append(["real against real", *_fidelity_cells(next(iter(rows.values())).floor)])
    return TextTable(title, ["model", *_FIDELITY_HEADER], cells, notes)


def _fidelity_cells(row: Fidelity) -> list[str]:
    inception_score = _number(row.inception_score, ".2f")
    return [inception_score, f"{row.fid:.1f}", f"{row.kid:.3f}", f"{row.recall:.2f}"]


def _size_cells(row: GeneratorRow) -> list[str]:
    counts = row.generator_parameters, row.discriminator_parameters
    return [f"{count:,}" for count in (*counts, sum(counts))]


def _conditions(table: DetectorTable | GeneratorTable) -> str:
    count = len(table.seeds)
    seeds = "with one seed" if count == 1 else f"as the mean of {count} seeds"
    return f"at equal {'steps' if table.equal == 'steps' else 'training time'}, {seeds}"


def _effort_cells(effort: Effort) -> list[str]:
    return [f"{effort.steps:,}", str(timedelta(seconds=round(effort.seconds)))]


def _on_training(efforts: Mapping[str, Effort]) -> list[str]:
    kinds = sorted({kind for effort in efforts.values() for kind in effort.hardware})
    notes = [f"Each trained on {kinds[0]}."]
    if len(kinds) > 1:
        notes = [f"Some trained on {' and some on '.join(kinds)}, so their times do not compare."]
    diverged = [name for name, effort in efforts.items() if effort.diverged]
    if diverged:
        notes.append(f"Training diverged, and so stopped early, for {', '.join(diverged)}.")
    return notes


def _number(value: float | None, style: str) -> str:
    return "n/a" if value is None else format(value, style)
