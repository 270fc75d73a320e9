"""From what a request or the datastore names, to the sequences, the lesion and the covariates of one case."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lesionkit.cohort.columns import column_name
from lesionkit.errors import UserError
from lesionkit.imaging.loading import as_tensor, in_order, read_sequences
from lesionkit.imaging.volume import Volume
from lesionkit.importers.lesion_files import lesion_files
from lesionkit.importers.series_names import names_a_scan
from lesionkit.shipping.description import inputs_in_words
from lesionkit.spec.declaration import LESION_COLUMNS, POINT_COLUMNS, Declaration, is_markups
from monailabel.interfaces.datastore import DefaultLabelTag

from tools.monai_label.datastore import CaseDatastore
from tools.monai_label.file_names import candidates
from tools.monai_label.places import Places
from tools.monai_label.segments import SUBMITTED_SEGMENTS, submitted_value

Scan = Path | Volume
"""A file, or one channel of a 4D file."""

_NO_COVARIATES = ("model", "device", "description", "session", "timeout", "run", "scans", "sequence", "sequences")
"""What these mean in a request is Label's or the app's. A covariate of such a name comes from the image's info."""


@dataclass(frozen=True)
class BoundCase:
    scans: dict[str, Scan]
    """Those that are there, in the model's order."""
    lesion: dict[str, Any]
    """The manifest's `mask`, `mask_value` and point columns."""
    covariates: dict[str, str]
    """Those that were given, perhaps as a blank."""

    @property
    def images(self) -> dict[str, Any]:
        """The scans, as preprocessing takes them."""
        return {name: as_tensor(scan) if isinstance(scan, Volume) else scan for name, scan in self.scans.items()}


def bind_case(
    request: Mapping[str, Any],
    takes: Declaration,
    datastore: CaseDatastore,
    further: Sequence[str] = (),
    needs_lesion: bool = True,
) -> BoundCase:
    """`scans` is an id in the datastore, a 4D file, a folder, a list of files, or files by sequence.

    `further` sequences are bound too, where a file is named so.
    """
    source, sequences, info = request["scans"], tuple(dict.fromkeys([*takes.sequences, *further])), {}
    stored_mask = None
    if isinstance(source, str) and datastore.holds(source):
        # Only a final label is a mask: a code map from stage 1 may be stored under another tag.
        info, stored_mask = datastore.get_image_info(source), datastore.get_label_uri(source, DefaultLabelTag.FINAL)
        if segments := datastore.get_label_info(source, DefaultLabelTag.FINAL).get(SUBMITTED_SEGMENTS):
            info["mask_value"] = submitted_value(Path(stored_mask), segments)  # The stored one was for another mask.
        source = datastore.image_path(source)
    order = request.get("sequences") or info.get("sequences") or takes.sequences
    found = _files(source, sequences, order, datastore.places)
    needed = takes.required_sequences or (sequences if found.keys().isdisjoint(sequences) else ())
    if missing := [name for name in needed if name not in found]:
        raise UserError(
            f"The sequence(s) {', '.join(missing)} are missing. This model takes {inputs_in_words(takes)}, "
            f"and each file's name must say its sequence, as in {missing[0]}.nii.gz."
        )
    drawn = request.get("label") and str(datastore.places.allowed(request["label"]))
    if "mask" in found and not (drawn or stored_mask or request.get("stored_lesion") is False):
        stored_mask = _only("mask", found["mask"])
    lesion = _lesion({**request, "mask": drawn}, {**info, "mask": stored_mask})
    lesion |= {
        name: str(datastore.places.allowed(lesion[name])) for name in POINT_COLUMNS if is_markups(lesion.get(name))
    }
    if needs_lesion and not lesion.keys() & {"mask", *POINT_COLUMNS}:
        raise UserError(
            "There is no mask to say where the lesion is. Draw one and send it as `label`, or store one: in 3D Slicer, "
            "press Submit Label first. A `point_ras` or `point_lps` may do in its place."
        )
    params = {name: value for name, value in request.items() if name not in _NO_COVARIATES}
    covariates = cells_in(info, takes.covariate_names) | cells_in(params, takes.covariate_names)
    return BoundCase({name: _only(name, found[name]) for name in sequences if name in found}, lesion, covariates)


def cells_in(values: Mapping[str, Any], names: Iterable[str]) -> dict[str, str]:
    """Those of `names` that `values` has, spelt as a manifest's header may be. None is a blank."""
    cells = {}
    for name in names:
        keys = [key for key in values if column_name(key) == name]
        typed = {"" if values[key] is None else str(values[key]).strip() for key in keys}
        if len(typed) > 1:
            raise UserError(f"{' and '.join(keys)} give different values for {name}. Make them agree.")
        if typed:
            cells[name] = typed.pop()
    return cells


def _files(source: Any, sequences: Sequence[str], order: Any, places: Places) -> Mapping[str, Sequence[Scan]]:
    """The candidates for each sequence, and for the mask."""
    if isinstance(source, dict):
        return {column_name(name): [places.allowed(path)] for name, path in source.items() if path}
    if isinstance(source, list):
        paths = [places.allowed(path) for path in source]
        if any(names_a_scan(path.name) for path in paths) or candidates(paths, sequences):
            return candidates(paths, sequences)
        return {name: [path] for name, path in in_order(paths, _names(order)).items()}
    if not source or not (path := places.allowed(source)).exists():
        raise UserError(f"There is no image {source!r} in the studies, nor a session of that name.")
    if path.is_dir():
        found = candidates(paths := sorted(path.iterdir()), sequences, path.name)
        return found if "mask" in found or not (outlines := lesion_files(paths)) else found | {"mask": outlines}
    return {name: [channel] for name, channel in read_sequences(path, _names(order)).items()}


def _only(column: str, scans: Sequence[Scan]) -> Scan:
    if len(scans) > 1:
        raise UserError(f"Both {scans[0].name} and {scans[1].name} are named as {column}. Keep one.")
    return scans[0]


def _names(order: Any) -> list[str]:
    typed = order if isinstance(order, list | tuple) else str(order).replace(",", " ").split()
    names = [column_name(str(name)) for name in typed]
    if len(set(names)) < max(len(names), 1):
        raise UserError(f"sequences must name each channel or file once, not {order!r}.")
    return names


def _lesion(request: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    def filled(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: values[name] for name in LESION_COLUMNS if values.get(name) not in (None, "")}

    given, kept = filled(request), filled(stored)
    if "mask" in given or request.get("stored_lesion") is False:
        kept = {}  # The stored point and mask_value describe the stored mask, and not a new drawing.
    elif given.keys() & POINT_COLUMNS:
        kept = {name: value for name, value in kept.items() if name not in POINT_COLUMNS}
    return kept | given
