"""3D Slicer's .seg.nrrd. Segments that overlap are in different layers, and the origin is that of the cropped box."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.outlines.segment import Segment
from lesionkit.imaging.volume import Volume


def segment_places(fields: Mapping[str, str]) -> list[int]:
    """Those of the segments that a header describes. A plain NRRD has none."""
    return sorted({int(found[1]) for key in fields if (found := re.match(r"segment(\d{1,9})_", key))})


def slicer_segments(stack: Volume, fields: Mapping[str, str]) -> list[Segment]:
    """A segment's number is its label value or, if those repeat between layers, its place in the list, from 1."""
    layers = stack.data.reshape(*stack.data.shape[:3], -1)
    places = segment_places(fields)

    def stated(key: str, place: int, default: int) -> int:
        text = fields.get(f"segment{place}_{key}", str(default))
        if not re.fullmatch(r"\d{1,9}", text) or (key == "layer" and int(text) >= layers.shape[3]):
            raise UserError(f"{stack.name} is damaged: it gives segment {place} the {key} {text!r}")
        return int(text)

    def draw(place: int, value: int) -> Volume:
        # Before Slicer 4.11, each segment had a layer of its own, and no value.
        layer = layers[..., stated("layer", place, place if layers.shape[3] > 1 else 0)]
        return replace(stack, data=np.asarray(layer == value if value else layer > 0))

    values = [stated("labelvalue", place, 0) for place in places]
    numbers = values if len(set(values) - {0}) == len(values) else range(1, len(values) + 1)
    return [
        Segment(number, _text(fields.get(f"segment{place}_name", "")), partial(draw, place, value))
        for number, place, value in zip(numbers, places, values, strict=True)
    ]


def _text(name: str) -> str:
    raw = name.encode(errors="surrogateescape")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")
