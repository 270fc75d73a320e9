"""What the headers of MHA and NRRD state. itk fills in what they leave out, and does not tell."""

import re
from pathlib import Path

from lesionkit.errors import UserError
from lesionkit.imaging.volume import require_readable_size

_MAX_HEADER_BYTES = 2**22
_NRRD_SPACES = ("right-anterior-superior", "left-anterior-superior", "left-posterior-superior", "ras", "las", "lps")
_NRRD_FIELDS = {"orientation": ("space",), "voxel spacing": ("space directions",), "position": ("space origin",)}
_MHA_FIELDS = {
    "orientation": ("TransformMatrix", "Rotation", "Orientation"),
    "voxel spacing": ("ElementSpacing", "ElementSize"),
    "position": ("Offset", "Position", "Origin"),
}


def _is_nrrd(path: Path) -> bool:
    return path.suffix.lower() in (".nrrd", ".nhdr")


def _key(name: str) -> str:
    return name.strip().lower().replace(" ", "")


def _read(path: Path) -> tuple[dict[str, str], list[str]]:
    """The fields, and the names of a list of data files if that ends the header."""
    fields = {}
    with path.open("rb") as stream:
        while stream.tell() < _MAX_HEADER_BYTES and (raw := stream.readline(_MAX_HEADER_BYTES)):
            line = raw.decode(errors="surrogateescape").strip()
            if not line and _is_nrrd(path):
                break
            if field := re.fullmatch(r"([^#:=]+)(?::=|:|=)(.*)", line):
                key, value = _key(field[1]), field[2].strip()
                fields[key] = value
                if key in ("elementdatafile", "datafile") and value.split()[:1] == ["LIST"]:
                    names = stream.read(_MAX_HEADER_BYTES).decode(errors="surrogateescape").splitlines()
                    return fields, [name.strip() for name in names if name.strip()]
                if key == "elementdatafile":
                    break
    return fields, []


def nrrd_fields(path: Path) -> dict[str, str]:
    """By their names in lower case, without spaces. Any other format has none."""
    return _read(path)[0] if _is_nrrd(path) and path.is_file() else {}


def data_files(path: Path) -> list[Path]:
    """The other files that hold the voxels: one, a list, or a numbered run such as `slice%03d.raw 1 40 1`."""
    fields, names = _read(path)
    value = fields.get("elementdatafile") or fields.get("datafile") or "LOCAL"
    if run := re.fullmatch(r"([^%]*%\d{0,2}d[^%]*?)((?:\s+-?\d{1,5})*)", value):
        given = [int(number) for number in run[2].split()]
        slices = int(fields.get("dimsize", "1").split()[-1][:5])
        first = given[0] if given else 1
        last = given[1] if len(given) > 1 else first + slices - 1
        step = given[2] if len(given) > 2 and given[2] else 1
        names = [run[1] % number for number in range(first, last + (1 if step > 0 else -1), step)]
    elif not names and value.upper() != "LOCAL":
        names = [value]
    return [_as_stored(path.parent / name) for name in names]


def _as_stored(file: Path) -> Path:
    """itk also finds a data file that was compressed after its header was written."""
    return next((found for ending in ("", ".gz", ".Z") if (found := Path(f"{file}{ending}")).exists()), file)


def require_usable_header(path: Path) -> None:
    fields = _read(path)[0]
    if not (shape := re.findall(r"\d{1,18}", fields.get("sizes") or fields.get("dimsize", ""))):
        raise UserError(f"{path} is truncated, damaged or not {'NRRD' if _is_nrrd(path) else 'MHA'}")
    require_readable_size(path, list(map(int, shape)))
    missing = [
        f"{what} ({names[0]})"
        for what, names in (_NRRD_FIELDS if _is_nrrd(path) else _MHA_FIELDS).items()
        if not any(fields.get(_key(name)) for name in names)
    ]
    if missing:
        raise UserError(f"{path} does not state its {' or '.join(missing)}. Save it again with its scan's geometry")
    if _is_nrrd(path) and fields["space"].lower() not in _NRRD_SPACES:
        raise UserError(f"{path} is in the space {fields['space']}, which does not say where the patient's left is")
    if units := set(re.findall(r"\w+", fields.get("spaceunits", ""))) - {"mm", "millimeter", "millimeters"}:
        raise UserError(f"{path} has its space units in {', '.join(sorted(units))}, but mm are needed")
    for file in data_files(path):
        if not file.is_file():
            raise UserError(f"{path} keeps its voxels in {file}, which does not exist")
