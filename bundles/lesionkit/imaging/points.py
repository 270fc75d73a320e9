"""A lesion's position, as users type it."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
from lesionkit.errors import UserError
from lesionkit.imaging.volume import LPS_TO_RAS, position_text
from nibabel.affines import apply_affine

POINT_REACH_MM = 10.0
"""How far from a mask's component a point may lie, and still pick it."""
_WRAPPING = re.compile(r"""(np\.)?(array|float\d+|tensor)(?=\()|[\[\](){}<>"']|mm""")
_LABELLED = re.compile(r"x\s*[=:](.*)y\s*[=:](.*)z\s*[=:](.*)", re.S)
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|\.\d+)(e[+-]?\d+)?")


def given_point(data: Mapping[str, Any]) -> np.ndarray | None:
    points = {
        key: apply_affine(to_ras, _three_numbers(key, data[key]))
        for key, to_ras in (("point_ras", np.eye(4)), ("point_lps", LPS_TO_RAS))
        if data.get(key) is not None
    }
    return one_point(points) if points else None


def one_point(points: Mapping[str, np.ndarray]) -> np.ndarray:
    """A point that is given in several places must be the same in each."""
    (name, first), *others = points.items()
    for other, point in others:
        if np.linalg.norm(point - first) > 1:
            raise UserError(f"{name} and {other} disagree: {position_text(first)} and {position_text(point)}")
    return first


def _three_numbers(key: str, value: Any) -> np.ndarray:
    try:
        numbers = np.array([float(part) for part in (_parts(value) if isinstance(value, str) else value)])
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if len(numbers) != 3 or not np.isfinite(numbers).all():
        raise UserError(f"{key} must be three numbers in mm, such as 25.7 31.9 -38.5, or a markups file, not {value!r}")
    return numbers


def _parts(typed: str) -> list[str]:
    """The three numbers, or none if it is unclear which commas part them and which are decimal commas."""
    text = re.sub(r"[−\u2010-\u2014]", "-", unicodedata.normalize("NFKC", typed).lower().replace("\u200b", ""))
    text = _WRAPPING.sub(" ", text).strip(" \t\r\n,;")
    if labelled := _LABELLED.fullmatch(text):
        text = ";".join(part.strip(" \t\r\n,;") for part in labelled.groups())
    for separator in (r"[;|/\\x×]", ",", r"\s+,|,\s+", r"\s+", r"[,;]?\s+"):
        parts = [part.strip() for part in re.split(separator, text)]
        if len(parts) != 3 or not all(map(_NUMBER.fullmatch, parts)):
            continue
        commas = ["," in part for part in parts]
        # `25,5, 31, 38` and `25,5 31.2 38` could as well be four numbers.
        if any(commas) and ("." in text or (text.count(",") > sum(commas) and not all(commas))):
            return []
        return [part.replace(",", ".") for part in parts]
    return []
