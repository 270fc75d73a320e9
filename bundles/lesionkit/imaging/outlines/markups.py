"""A point that was marked in 3D Slicer, from .mrk.json or .fcsv."""

import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.outlines.names import listed, named_by
from lesionkit.imaging.volume import LPS_TO_RAS
from nibabel.affines import apply_affine

_MAX_BYTES = 2**24
_TO_RAS = {"LPS": LPS_TO_RAS, "RAS": np.eye(4), "1": LPS_TO_RAS, "0": np.eye(4)}  # Older files give a number.
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label"


@dataclass(frozen=True, eq=False)
class _Mark:
    number: int
    name: str
    position: np.ndarray


def marked_point(path: Path, mask_value: Any = None) -> np.ndarray:
    """In RAS. Of several points, `mask_value` gives the label or the number, from 1."""
    if not path.is_file():
        raise UserError(f"{path} does not exist")
    if path.stat().st_size > _MAX_BYTES:
        raise UserError(f"{path} is over the limit of 16 MiB for markups")
    try:
        text = path.read_text("utf-8-sig", errors="replace")
        points = list(_in_fcsv(path, text) if path.suffix.lower() == ".fcsv" else _in_json(path, text))
    except PermissionError:
        raise UserError(f"{path} cannot be read: permission denied") from None
    except (ValueError, KeyError, IndexError, TypeError, AttributeError, RecursionError, csv.Error):
        raise UserError(f"{path} is truncated, damaged or not a file of 3D Slicer's markups") from None
    marks = [_Mark(number, *point) for number, point in enumerate(points, start=1)]
    if not marks:
        raise UserError(f"{path} has no point that was placed")
    chosen = marks if mask_value is None else named_by(mask_value, marks, str(path))
    if len(chosen) > 1:
        raise UserError(
            f"{path} has several points: {listed(chosen)}. Give one's label or number as mask_value or, beside a "
            "mask, keep only that point in the file"
        )
    return chosen[0].position


def _in_json(path: Path, text: str) -> Iterator[tuple[str, np.ndarray]]:
    for markup in json.loads(text)["markups"]:
        if (kind := markup.get("type", "Fiducial")) != "Fiducial":
            raise UserError(f"{path} holds a markup of the type {kind}. Mark the lesion with a point list")
        units = markup.get("coordinateUnits", "mm")
        if (unit := units if isinstance(units, str) else units[0]) != "mm":
            raise UserError(f"{path} has its positions in {unit}, but mm are needed")
        for point in markup.get("controlPoints", ()):
            if point.get("positionStatus", "defined") == "defined":
                yield str(point.get("label", "")), _in_ras(path, point["position"], markup.get("coordinateSystem"))


def _in_fcsv(path: Path, text: str) -> Iterator[tuple[str, np.ndarray]]:
    header = {key.lower(): value.strip() for key, value in re.findall(r"^#\s*(\w+)\s*=(.*)", text, re.M)}
    columns = [name.strip() for name in header.get("columns", _FCSV_COLUMNS).split(",")]
    for cells in csv.reader(line for line in text.splitlines() if line.strip() and not line.startswith("#")):
        row = dict(zip(columns, cells, strict=False))
        # Slicer 5 adds a cell without a header, which is 2 for a point that was placed.
        if columns[-1] != "associatedNodeID" or cells[len(columns) : len(columns) + 1] not in (["0"], ["1"], ["3"]):
            yield row.get("label", ""), _in_ras(path, [row[axis] for axis in "xyz"], header.get("coordinatesystem"))


def _in_ras(path: Path, position: Any, system: Any) -> np.ndarray:
    numbers = np.array(position, float)
    if numbers.shape != (3,) or not np.isfinite(numbers).all():
        raise ValueError("not a position")
    if (to_ras := _TO_RAS.get(str(system).upper())) is None:
        raise UserError(f"{path} does not say whether its points are in LPS or RAS. Save it again from 3D Slicer")
    return apply_affine(to_ras, numbers)
