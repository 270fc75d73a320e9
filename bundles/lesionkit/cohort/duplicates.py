"""Catching one patient under two names, and one lesion under two labels, by the content of the scans."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from lesionkit import findings
from lesionkit.cohort.case import Case
from lesionkit.cohort.manifest import split_conflicts
from lesionkit.errors import UserError, listing
from lesionkit.spec.declaration import LESION_COLUMNS
from scipy.cluster.hierarchy import DisjointSet

SAME_LESION_MM = 10
"""How far apart two cohorts may put the centre of one lesion."""
SAME_PLACE_MM = 0.5

Centers = Mapping[str, Sequence[float]]


def merge_duplicates(
    cases: Sequence[Case], scans: Mapping[str, str | Sequence[str]], centers: Centers | None = None
) -> list[Case]:
    """Give one id to patients who share a scan, and refuse a lesion that has two labels.

    By case id, `scans` has the fingerprint of one sequence or of each, and `centers` the lesion's centre in RAS mm.
    Cohorts overlap, so pooled manifests are merged. Within one manifest it is a mistake, and refused.
    """
    groups = _sharing_a_scan(cases, scans)
    patients = DisjointSet(case.patient_id for case in cases)
    mistakes, merged = set(), []
    for group in groups:
        in_manifest: dict[int, Case] = {}
        for case in group:
            if (twin := in_manifest.setdefault(case.manifest, case)).patient_id != case.patient_id:
                mistakes.add(
                    f"{twin.case_id} (patient {twin.patient_id}) and {case.case_id} (patient {case.patient_id})"
                )
            elif patients.merge(group[0].patient_id, case.patient_id):
                merged.append(f"{case.patient_id} = {group[0].patient_id}")
    if mistakes:
        raise UserError(f"One scan is under two patients. Give each pair one patient_id:{listing(sorted(mistakes))}")
    if disputed := {pair for group in groups for pair in _disputed(group, centers or {})}:
        raise UserError(
            f"One lesion of one scan has two labels. Mend one of each pair, or remove it:{listing(sorted(disputed))}"
        )
    if merged:
        findings.warn(f"{len(merged)} patient(s) have the same scan under two names, and count as one.", merged)
    names = {patient: min(group) for group in patients.subsets() for patient in group}
    result = [replace(case, patient_id=names[case.patient_id]) for case in cases]
    if conflicts := list(split_conflicts(result)):
        raise UserError(
            f"Patients who share a scan count as one person, and that causes these problems:{listing(conflicts)}"
        )
    return result


def _sharing_a_scan(cases: Sequence[Case], scans: Mapping[str, str | Sequence[str]]) -> list[list[Case]]:
    """The cases that have one sequence in common, by its fingerprint or by its file."""
    holders = defaultdict(list)
    for case in cases:
        fingerprints = scans[case.case_id]
        files = [path for name, path in case.inputs.items() if name not in LESION_COLUMNS]
        for mark in dict.fromkeys([*([fingerprints] if isinstance(fingerprints, str) else fingerprints), *files]):
            holders[mark].append(case)
    return list({tuple(map(id, group)): group for group in holders.values() if len(group) > 1}.values())


def _disputed(group: Sequence[Case], centers: Centers) -> Iterator[str]:
    """Pairs of one scan's cases that are one lesion, with different labels."""
    labelled = [case for case in group if case.label is not None]

    def distance(one: Case, other: Case) -> float:
        if one.case_id in centers and other.case_id in centers:
            return math.dist(centers[one.case_id], centers[other.case_id])
        return 0 if all(one.inputs.get(name) == other.inputs.get(name) for name in LESION_COLUMNS) else math.inf

    def is_nearest(one: Case, other: Case) -> bool:
        return distance(one, other) <= min(distance(one, case) for case in labelled if case.manifest == other.manifest)

    for one, other in combinations(labelled, 2):
        if one.label != other.label and (apart := distance(one, other)) <= SAME_LESION_MM:
            # Two rows of one manifest are neighbouring lesions, unless they are in the very same place.
            pooled = one.manifest != other.manifest
            if apart <= SAME_PLACE_MM or (pooled and is_nearest(one, other) and is_nearest(other, one)):
                yield f"{one.case_id} is {one.label}, but {other.case_id} is {other.label}"
