"""Catching one patient under two names, by the content of the scans."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from lesionkit.cohort.case import Case
from lesionkit.cohort.manifest import split_conflicts
from lesionkit.errors import UserError, listing

logger = logging.getLogger(__name__)


def merge_duplicates(cases: Sequence[Case], scans: Mapping[str, str]) -> list[Case]:
    """Give one id to patients who share a scan. `scans` maps a case id to a fingerprint of its scan.

    Cohorts overlap, so pooled manifests are merged. Within one manifest it is a mistake, and refused.
    """
    patients = DisjointSet(case.patient_id for case in cases)
    anywhere: dict[str, Case] = {}
    in_manifest: dict[tuple[int, str], Case] = {}
    mistakes, merged = [], []
    for case in cases:
        scan = scans[case.case_id]
        if (twin := in_manifest.setdefault((case.manifest, scan), case)).patient_id != case.patient_id:
            mistakes.append(
                f"{twin.case_id} (patient {twin.patient_id}) and {case.case_id} (patient {case.patient_id})"
            )
        elif patients.merge((twin := anywhere.setdefault(scan, case)).patient_id, case.patient_id):
            merged.append(f"{case.patient_id} = {twin.patient_id}")
    if mistakes:
        raise UserError(f"One scan is under two patients. Give each pair one patient_id:{listing(mistakes)}")
    if merged:
        logger.warning(
            "%d patient(s) have the same scan under two names, and count as one:%s", len(merged), listing(merged)
        )
    names = {patient: min(group) for group in patients.subsets() for patient in group}
    result = [replace(case, patient_id=names[case.patient_id]) for case in cases]
    if conflicts := list(split_conflicts(result)):
        raise UserError(f"With patients who share a scan counted as one:{listing(conflicts)}")
    return result
