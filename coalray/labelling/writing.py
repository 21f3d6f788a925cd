"""Writing drafts as the files that LabelMe and CVAT open."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from lxml import etree

from coalray.data.formats import drafts
from coalray.data.images import Size
from coalray.data.sample import Instance


class DraftLabels(NamedTuple):
    photo: str
    size: Size
    objects: Sequence[Instance]


def labelme_file(labels: DraftLabels) -> bytes:
    shapes: list[dict[str, object]] = [
        {
            "label": item.label,
            "points": _corners(item),
            "group_id": None,
            "description": "",
            "shape_type": "polygon" if item.polygons else "rectangle",
            "flags": {},
        }
        for item in labels.objects
    ]
    document = {
        "version": drafts.LABELME_VERSION,
        # LabelMe saves only after a change, so a frame that is right needs something to tick.
        "flags": {drafts.CHECKED: False},
        "shapes": shapes,
        "imagePath": labels.photo,
        "imageData": None,
        "imageWidth": labels.size[0],
        "imageHeight": labels.size[1],
    }
    return json.dumps(document, indent=2, ensure_ascii=False).encode()


def cvat_file(frames: Sequence[DraftLabels]) -> bytes:
    """Write "CVAT for images 1.1". Frames are numbered as CVAT sorts them, by name."""
    root = etree.Element("annotations")
    root.append(etree.Comment(drafts.CVAT_COMMENT))
    etree.SubElement(root, "version").text = "1.1"
    for number, frame in enumerate(sorted(frames, key=lambda frame: frame.photo)):
        width, height = map(str, frame.size)
        image = etree.SubElement(
            root, "image", id=str(number), name=frame.photo, width=width, height=height
        )
        for item in frame.objects:
            common = {"label": item.label, "source": "auto", "occluded": "0", "z_order": "0"}
            if item.polygons:
                points = ";".join(f"{x},{y}" for x, y in _corners(item))
                etree.SubElement(image, "polygon", common, points=points)
            else:
                left, top, right, bottom = map(str, item.box)
                etree.SubElement(image, "box", common, xtl=left, ytl=top, xbr=right, ybr=bottom)
    return etree.tostring(root, xml_declaration=True, encoding="utf-8", pretty_print=True)


def cvat_labels_file(classes: Sequence[str]) -> bytes:
    """Write the text for the Raw tab of a new CVAT task, whose labels no upload can create."""
    labels = [{"name": name, "type": "any", "attributes": []} for name in classes]
    labels.append({"name": drafts.CHECKED, "type": "tag", "attributes": []})
    return json.dumps(labels, indent=2, ensure_ascii=False).encode()


def _corners(item: Instance) -> list[tuple[float, float]]:
    values = item.polygons[0] if item.polygons else item.box
    return list(zip(values[0::2], values[1::2], strict=True))
