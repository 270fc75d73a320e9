"""From the slices of one series to its volumes: copies are dropped, and b-values, echoes and the like are parted."""

import filecmp
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from lesionkit.importers.pacs.headers import Slice, Traits
from pydicom import dcmread


def volumes_in(slices: Sequence[Slice]) -> dict[str, list[Slice]]:
    """By a name such as `b1400` or `te90`, which is blank if there is just one."""
    scans = [one for one in slices if "LOCALIZER" not in one.traits.kind]  # Some 3D series carry their planning image.
    slices = _without_copies(scans or slices)
    # A trait counts only where it parts slices of one position. AcquisitionNumber may also change within a volume.
    telling: list[int] = []
    for index in range(len(Traits._fields)):
        if _places(slices, [*telling, index]) > _places(slices, telling):
            telling.append(index)
    shared = set.intersection(*(set(one.traits.kind) for one in slices))
    volumes = defaultdict(list)
    for one in slices:
        kind = "_".join(word for word in one.traits.kind if word not in shared).lower() or "other"
        words = [kind if index == 0 else f"{Traits._fields[index]}{one.traits[index]}" for index in telling]
        volumes["_".join(words)].append(one)
    return volumes


def _places(slices: Sequence[Slice], traits: Sequence[int]) -> int:
    return len({(one.position, *(one.traits[index] for index in traits)) for one in slices})


def _without_copies(slices: Sequence[Slice]) -> list[Slice]:
    """UIDs alone cannot tell: some anonymisers give a copy a new one, and others give all slices the same."""
    alike: dict[object, dict[Path, Slice]] = defaultdict(dict)
    for one in slices:
        alike[one.number, one.frame, one.position, one.traits][one.file] = one
    same: dict[tuple[Path, Path], bool] = {}
    kept = []
    for group in alike.values():
        # Of a whole copy and a cut-off or compressed one, the whole is the larger.
        first, *others = sorted(group, key=lambda file: -file.stat().st_size) if len(group) > 1 else group
        for other in others:
            if (first, other) not in same:
                same[first, other] = _is_copy(group[first], group[other])
        kept += [group[first], *(group[other] for other in others if not same[first, other])]
    return kept


def _is_copy(first: Slice, other: Slice) -> bool:
    if filecmp.cmp(first.file, other.file, shallow=False):
        return True
    try:
        pixels, other_pixels = (dcmread(one.file, force=True).PixelData for one in (first, other))
    except Exception:  # On damaged bytes, pydicom raises errors of every kind.
        return first.instance == other.instance
    return bool(pixels == other_pixels) or (first.instance == other.instance and len(pixels) != len(other_pixels))
