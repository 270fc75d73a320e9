"""The setting `segmenter`: masks for the rows that have none, and saying which masks a model made."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock
from lesionkit.cohort.case import Case
from lesionkit.errors import UserError
from lesionkit.evaluation.shortcuts import as_predictor
from lesionkit.files import RUN_LOCK, digest, file_name
from lesionkit.findings import warn
from lesionkit.imaging.outlines.reading import with_marked_point
from lesionkit.imaging.segmenter.drawing import Segmenter
from lesionkit.imaging.segmenter.saved import CORRECTED, origin, require_drawn
from lesionkit.spec.settings import Settings
from tqdm import tqdm

MASKS = "masks"


def with_drawn_masks(cases: Sequence[Case], segmenter: Segmenter, settings: Settings) -> list[Case]:
    """Each case gets a mask or a `problem`, and loses the sequences that only the segmenter reads."""
    drawn = _draw(cases, segmenter, settings) if not all(case.has_mask for case in cases) else cases
    return [
        replace(case, inputs={name: cell for name, cell in case.inputs.items() if name not in segmenter.own_sequences})
        for case in drawn
    ]


def _draw(cases: Sequence[Case], segmenter: Segmenter, settings: Settings) -> list[Case]:
    folder, unmasked = settings.output_dir / MASKS, [case for case in cases if not case.has_mask]
    try:
        segmenter.needed({name for case in cases for name in case.inputs})
    except UserError as error:
        raise UserError(f"In {len(unmasked)} case(s), {error}. Add the column, or name it with --columns.") from None
    segmenter.load()  # A fault of the bundle is no one case's.
    given = {Path(case.inputs["mask"]).resolve() for case in cases if case.has_mask}
    spellings = Counter(case.case_id.casefold() for case in cases)
    done = {}
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / RUN_LOCK):  # Other ranks wait, and then find the masks.
        for case in tqdm(unmasked, "Drawing masks", unit="case", delay=1, mininterval=1):
            # Some disks take a1 and A1 for one name.
            ending = f"-{digest(case.case_id)[:6]}" if spellings[case.case_id.casefold()] > 1 else ""
            mask = folder / f"{file_name(case.case_id)}{ending}.nii.gz"
            try:
                inputs = _with_typed_point(case.inputs)
                require_drawn(mask, case.inputs, segmenter, settings.cache_dir, kept=mask.resolve() in given)
                done[case.case_id] = replace(case, inputs={**inputs, "mask": str(mask)})
            except UserError as error:
                done[case.case_id] = replace(case, problem=str(error))
    return [done.get(case.case_id, case) for case in cases]


def _with_typed_point(inputs: Mapping[str, str]) -> dict[str, str]:
    """A file of markups may be in the mask's column, and `mask_value` may be choosing among its points."""
    cells = with_marked_point(inputs)
    return {name: cell if isinstance(cell, str) else " ".join(f"{x:.3f}" for x in cell) for name, cell in cells.items()}


def with_mask_origins(cases: Sequence[Case], classes: Sequence[str]) -> list[Case]:
    """A drawn mask is model-made also in a later run, whose manifest names it."""
    origins = {case.case_id: origin(Path(case.inputs["mask"])) for case in cases if case.has_mask}
    if not any(origins.values()):
        return list(cases)
    masked = [case for case in cases if case.case_id in origins]
    made = [case for case in masked if origins[case.case_id]]
    warn(
        f"A segmentation model drew the masks of {len(made)} of {len(cases)} case(s), and "
        f"{list(origins.values()).count(CORRECTED)} of those were changed since. Look at each on its scan.",
        (f"{case.case_id}: {origins[case.case_id]}" for case in made),
    )
    alone = as_predictor(masked, [str(bool(origins[case.case_id])) for case in masked], classes) if classes else None
    if alone and alone["predicts_label"]:
        warn(
            f"Whether a mask is model-made goes with the class: that alone gives an AUC of {alone['auc']:.2f}. "
            "A model may learn who drew the mask, and not the lesion. Let the segmenter draw them all."
        )
    origins = {case_id: found or "given" for case_id, found in origins.items()}
    return [replace(case, mask_origin=origins.get(case.case_id)) for case in cases]
