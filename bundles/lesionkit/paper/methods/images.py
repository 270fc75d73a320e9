"""What was done to the scans."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from lesionkit.errors import in_words
from lesionkit.imaging.brain_crop import CropBrainLesiond
from lesionkit.imaging.crop import CropLesiond
from lesionkit.imaging.features.both import BothCropsd
from lesionkit.imaging.features.crop import LEAST_VIEW_MM, VIEW_WIDTH, WHITE, CropForFeaturesd
from lesionkit.imaging.features.sampling import POINT_RADIUS_MM
from lesionkit.imaging.finishing import ZScored
from lesionkit.imaging.prepare.step import SKULL_REMOVED, Prepared
from lesionkit.imaging.prostate_crop import CropProstateLesiond
from lesionkit.networks.feature_input import SIDE, SLICES
from lesionkit.paper.prose import author, counted, paragraph, plain
from lesionkit.paper.study import ScoredStudy


def preprocessing(study: ScoredStudy) -> list[str]:
    steps = list(_flat(study.content.dataset.transform.transforms))
    prepared = next((step for step in steps if isinstance(step, Prepared)), None)
    return [
        paragraph(_registration(study, prepared), _skull(study)) if prepared else "",
        paragraph(*map(_step, steps)),
        author("describe anything that was done to the scans before lesionkit read them."),
    ]


def _flat(steps: Sequence[Any]) -> Iterator[Any]:
    for step in steps:
        yield from [*step.network, step.features] if isinstance(step, BothCropsd) else [step]


def _registration(study: ScoredStudy, step: Prepared) -> str:
    if len(step.keys) < 2:
        return ""
    if step.prepare == "never" or (step.prepare == "auto" and not step.brain):
        return "The sequences were not registered: they were matched by the scanner coordinates in their headers."
    shifts = [facts["shift_mm"] for facts in map(study.facts, study.cases) if facts.get("movements")]
    rule = "The sequences' alignment at each lesion was checked by the agreement of their edges"
    if not shifts:
        return f"{rule}, and no sequence was moved."
    return (
        f"{rule}. For {len(shifts):,} of {counted(len(study.cases), 'lesion')}, at least one sequence was moved by "
        f"rigid registration (median of the largest shift at the lesion, {statistics.median(shifts):.1f} mm)."
    )


def _skull(study: ScoredStudy) -> str:
    facts = [own for own in map(study.facts, study.cases) if "skull" in own]
    removed = sum(SKULL_REMOVED in own.get("changes", ()) for own in facts)
    kept = sum(own["skull"] for own in facts)
    states = {
        "the skull was removed with deepbet [@deepbet]": removed,
        "the scans already had no skull": len(facts) - removed - kept,
        "the scans were used without skull stripping": kept,
    }
    return " ".join(f"For {counted(count, 'lesion')}, {state}." for state, count in states.items() if count)


def _step(step: Any) -> str:
    if type(step) is CropBrainLesiond:
        return f"{_cube(step)} {_scaling(step, _percentiles(step))}"
    if type(step) is CropProstateLesiond:
        shape, spacing = (" × ".join(f"{side:g}" for side in sides) for sides in (step.shape, step.spacing))
        return (
            f"The sequences were resampled by cubic B-spline onto one grid of {shape} voxels of {spacing} mm, centred "
            f"on the lesion in the slice plane of {plain(step.keys[0])}. {_scaling(step, _percentiles(step))}"
        )
    if type(step) is CropForFeaturesd:
        ball = f"each lesion was taken as a ball of {POINT_RADIUS_MM:g} mm radius round its centre, and "
        return (
            f"For the features, {'' if step.from_masks else ball}{SLICES} axial slices through the lesion were "
            f"resampled to {SIDE} × {SIDE} pixels, over {VIEW_WIDTH:g} times its width and at least "
            f"{LEAST_VIEW_MM:g} mm. "
            + _scaling(step, f"with 1 at {WHITE:g} times the median of its tissue in those slices")
        )
    if type(step) is ZScored:
        return "The crop as a whole was then standardised to a mean of 0 and an SD of 1."
    if type(step).__module__.startswith("lesionkit."):
        return ""
    return author(f"describe your own step of preprocessing, {plain(type(step).__name__)}.")


def _cube(crop: CropBrainLesiond) -> str:
    cube = f"A cube round the lesion's centre was resampled linearly to voxels of {crop.voxel_mm:g} mm."
    if len(crop.sizes) == 1 or not crop.from_masks:
        return f"{cube} Its side was {crop.sizes[-1]:g} mm."
    sizes, limits = (
        in_words((f"{mm:g}" for mm in own), last) for own, last in ((crop.sizes, "or"), (crop.thresholds, "and"))
    )
    return f"{cube} Its side was {sizes} mm, chosen by the lesion's longest side with cut-offs at {limits} mm."


def _percentiles(crop: CropLesiond) -> str:
    low, high = crop.percentiles
    whole = (low, high) == (0, 100)
    return "from its minimum to its maximum" if whole else f"from percentile {low:g} to percentile {high:g}"


def _scaling(crop: CropLesiond, rule: str) -> str:
    fixed = [f"{plain(name)} from {low:g} to {high:g}" for name, (low, high) in crop.fixed_ranges.items()]
    if len(fixed) == len(crop.keys):
        return f"Fixed ranges were mapped to 0–1: {in_words(fixed)}."
    return f"Each sequence was scaled to the range 0–1, {rule}" + (f", except for {in_words(fixed)}." if fixed else ".")
