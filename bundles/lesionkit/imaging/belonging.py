"""Which of a case's sequences a mask belongs to."""

from collections.abc import Mapping

from lesionkit.errors import UserError
from lesionkit.imaging.volume import Uids, Volume


def possible_sources(name: str, uids: Uids, scans: Mapping[str, Volume]) -> dict[str, Volume]:
    """The scans that the mask `name` may have been drawn on. It is refused if their headers rule all of them out."""
    studies = {scan.uids.study for scan in scans.values()} - {""}
    if uids.study and studies and uids.study not in studies:
        raise UserError(
            f"{name} belongs to another study ({uids.study}) than the scans ({', '.join(sorted(studies))}). "
            "Give the mask that was drawn on these scans"
        )
    frame = uids.frame_of_reference
    fitting = {
        key: scan
        for key, scan in scans.items()
        if _may_be_equal(uids.study, scan.uids.study) and _may_be_equal(frame, scan.uids.frame_of_reference)
    }
    if scans and not fitting:
        frames = sorted({scan.uids.frame_of_reference for scan in scans.values()})
        raise UserError(
            f"{name} is in another frame of reference ({frame}) than the scans ({', '.join(frames)}), so its positions "
            "may be other places in them. Give the series that it was drawn on, or a mask that was drawn on these"
        )
    return {key: scan for key, scan in fitting.items() if uids.has_series_of(scan.uids)} or fitting


def drawn_on(mask: Volume, scans: Mapping[str, Volume]) -> str | None:
    """The first sequence with the mask's grid, or else with its lattice, or else that its header singles out."""
    sources = possible_sources(mask.name, mask.uids, scans)
    on_lattice = [key for key, scan in sources.items() if mask.grid.on_lattice_of(scan.grid)]
    equal = [key for key in on_lattice if _same_box(mask, scans[key])]
    named = any(mask.uids.has_series_of(scan.uids) for scan in sources.values())
    return next(iter([*equal, *on_lattice, *(sources if named or len(sources) < len(scans) else ())]), None)


def _may_be_equal(one: str, other: str) -> bool:
    return one == other or not (one and other)


def _same_box(mask: Volume, scan: Volume) -> bool:
    return mask.data.size == scan.data.size and bool(scan.grid.contains(mask.grid.corners).all())
