"""Putting scores into the words that both the terminal and the report use."""

from coalray.evaluation.scores import STRAY_RECALL, AveragePrecision, Scores, StrayRates

_SIZES = {
    "small": "under 10% of the photo",
    "medium": "10 to 40% of the photo",
    "large": "over 40% of the photo",
}
_PIXEL_SIZES = {
    "small": "small: under 32x32 px",
    "medium": "medium: up to 96x96 px",
    "large": "large: over 96x96 px",
}


def size_rows(scores: Scores) -> dict[str, AveragePrecision]:
    """Name each size that has objects: COCO's sizes first, and then the TMRC-SSD paper's."""
    rows = {_PIXEL_SIZES[size]: row for size, row in scores.per_pixel_size.items()}
    rows |= {_SIZES[size]: row for size, row in scores.per_size.items()}
    return {title: row for title, row in rows.items() if row.objects}


def on_outlines(scores: Scores) -> list[str]:
    """Say which objects mask AP leaves out, if it leaves out any."""
    if not scores.masks or scores.masks.objects == scores.objects:
        return []
    return [
        f"Mask AP counts only the objects that are labelled with an outline: "
        f"{scores.masks.objects} of {scores.objects}."
    ]


def on_false_alarms(scores: Scores) -> list[str]:
    """Tell the false alarms that would stop the belt for nothing from those on an object."""
    rows = scores.false_alarm_kinds.values()
    if not rows:
        return []
    stray = sum(row.stray for row in rows)
    sentences = [
        f"The model drew {_boxes(stray, 'stray')}, or {100 * stray / scores.photos:.1f} per "
        "hundred photos. A stray box lies on no labelled object, and would stop the belt for "
        "nothing."
    ]
    on_objects = {
        "loose": sum(row.loose for row in rows),
        "doubled": sum(row.doubled for row in rows),
        "wrong-class": sum(row.wrong_class for row in rows),
    }
    listed = [_boxes(count, kind) for kind, count in on_objects.items() if count]
    if listed:
        sentences.append(f"Its other false alarms lie on labelled objects: {', '.join(listed)}.")
    return sentences


def _boxes(count: int, kind: str) -> str:
    return f"{count} {kind} {'box' if count == 1 else 'boxes'}"


def on_stray_boxes(scores: Scores) -> list[str]:
    """Say how many photos have a stray box, and how many clear photos fire."""
    strays = scores.stray_boxes
    if not strays:
        return []

    def counts(rates: StrayRates) -> str:
        text = f"{rates.photos} of {scores.photos} photos ({rates.photo_rate:.1%}) have a stray box"
        if strays.clear_photos:
            fired = f"{rates.clear_photos} of {strays.clear_photos} clear photos"
            text += f", and {fired} ({rates.clear_photo_rate:.1%}) fire"
        return text

    sentences = [f"At the model's own thresholds, {counts(strays.at_own_thresholds)}."]
    if strays.at_90_found:
        sentences.append(
            f"At the threshold that finds {STRAY_RECALL:.0%} of the objects, which is "
            f"{strays.threshold:.3f}, {counts(strays.at_90_found)}."
        )
    elif strays.highest_recall is not None:
        sentences.append(
            f"No threshold finds {STRAY_RECALL:.0%} of the objects, so stray boxes are not counted "
            f"at one. The lowest finds {strays.highest_recall:.1%}."
        )
    return sentences
