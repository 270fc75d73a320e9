"""One series for each sequence of a study, and its mask. Where the rules leave a choice, the case is left out."""

from collections.abc import Mapping, Sequence
from typing import cast

from lesionkit.errors import UserError
from lesionkit.imaging.outlines.names import listed, named_by
from lesionkit.importers.doubts import Doubt
from lesionkit.importers.pacs.headers import text_of
from lesionkit.importers.pacs.overrides import MASK, STUDY, Candidate, Overrides
from lesionkit.importers.pacs.rules import candidates_for, differ, is_picture
from lesionkit.importers.pacs.series import DicomSeries, Outline
from lesionkit.importers.pacs.studies import Study
from lesionkit.importers.survey import ImportRequest, LeftOut


class Chooser:
    def __init__(self, request: ImportRequest, overrides: Overrides) -> None:
        self.request, self.overrides = request, overrides
        self.doubts: dict[Doubt, None] = {}

    def candidates(self, study: Study) -> dict[str, list[DicomSeries]]:
        named = {name: found for name, found in self.overrides.named(study).items() if name != MASK}
        return candidates_for(self.request.sequences, study.series, cast(dict[str, list[DicomSeries]], named))

    def series(self, study: Study) -> dict[str, DicomSeries]:
        candidates, named = self.candidates(study), self.overrides.named(study)
        chosen = {sequence: found[0] for sequence, found in candidates.items() if len(found) == 1}
        spare = [s for s in study.series if s not in chosen.values() and len(s.slices) > 1 and not is_picture(s)]
        several = [sequence for sequence, found in candidates.items() if len(found) > 1]
        absent = [sequence for sequence, found in candidates.items() if not found]
        for sequence in several:
            self._doubt(study, sequence, candidates[sequence], "several series fit")
        for sequence in absent:
            if sequence not in named:
                self._doubt(study, sequence, spare, "no series fits by the rules")
        if several:
            numbers = " or ".join(one.number for one in candidates[several[0]])
            raise LeftOut(f"several series could be {several[0]}", f"series {numbers}")
        if missing := [sequence for sequence in absent if sequence not in self.request.optional_sequences]:
            raise LeftOut(f"no {', '.join(missing)}")
        self._require_usable(study, chosen, all_named=chosen.keys() <= named.keys())
        return chosen

    def _require_usable(self, study: Study, chosen: Mapping[str, DicomSeries], all_named: bool) -> None:
        if len(set(chosen.values())) < len(chosen):
            raise LeftOut("the table of series names one series as two sequences")
        for sequence, series in chosen.items():
            if len(series.slices) == 1:
                raise LeftOut(f"the {sequence} is a single image", f"series {series.number}")
            if len({one.position for one in series.slices}) < len(series.slices):
                raise LeftOut(f"the {sequence} has several slices at one position", f"series {series.number}")
        if differ(chosen.values(), "FrameOfReferenceUID") and not all_named:
            for sequence, series in chosen.items():
                self._doubt(
                    study, sequence, [series], "frames of reference differ: mark them all to use them as they are"
                )
            raise LeftOut("the series have different frames of reference")

    def outline(self, study: Study, mask_value: str, has_point: bool) -> Outline | None:
        named = self.overrides.named(study).get(MASK)
        found = study.outlines if named is None else cast(list[Outline], named)
        if mask_value:
            found = [one for one in found if _has_segments(one, mask_value)] or found
        if named is None and not mask_value:
            lesions = [one for one in found if one.may_be_a_lesion]
            if found and not lesions and not has_point:
                self._doubt(study, MASK, found, "no segment is named as a lesion would be")
                raise LeftOut("the only mask seems to outline no lesion")
            found = lesions
        if len(found) > 1:
            self._doubt(study, MASK, found, "several masks fit")
            raise LeftOut("several files could be mask", " or ".join(one.file.name for one in found))
        return found[0] if found else None

    def doubt_studies(self, studies: Sequence[Study]) -> None:
        for study in studies:
            about = f"{len(study.series)} series, {len(study.outlines)} mask(s)"
            ids = study.patient or study.case_id, study.name, STUDY
            self.doubts[Doubt(*ids, "", "", study.stated("StudyDescription"), about, "several studies fit")] = None

    def _doubt(self, study: Study, sequence: str, candidates: Sequence[Candidate], why: str) -> None:
        everything: Sequence[Candidate] = study.outlines if sequence == MASK else study.series
        for one in candidates:
            is_unique = one.number and sum(one.number in other.names for other in everything) == 1
            ids = study.patient or study.case_id, study.name, sequence
            name = one.number if is_unique else one.uid
            self.doubts[Doubt(*ids, name, "", one.description, _about(one, study), why)] = None


def _has_segments(outline: Outline, mask_value: str) -> bool:
    try:
        return bool(named_by(mask_value, outline.segments, outline.file.name))
    except UserError:
        return False


def _about(one: Candidate, study: Study) -> str:
    """What helps to choose."""
    if isinstance(one, Outline):
        return f"{one.file.name}, with the segments {listed(one.segments)}"
    time = text_of(one.header, "SeriesTime")
    has_mask = any(one.header.SeriesInstanceUID in outline.drawn_on for outline in study.outlines)
    facts = [
        f"{len(one.slices)} slices",
        time and f"taken at {time[:2]}:{time[2:4]}",
        has_mask and "has a mask drawn on it",
    ]
    return ", ".join(fact for fact in facts if fact)
