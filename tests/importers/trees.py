"""Cohorts' folders as they are distributed, made of empty files, and reading back what is imported from them."""

import csv
from collections import Counter

from lesionkit.cohort.manifest import read_manifest
from lesionkit.importers.build import build_manifest
from lesionkit.importers.cohorts import importer_of
from lesionkit.importers.tasks import TASKS

from tests.helpers import sample_data


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def tree(folder, cases, template, words):
    return touch(folder, *(template.format(case=case, word=word) for case in cases for word in words.split()))


def brats(folder, *cases):
    return tree(folder, cases, "{case}/{case}_{word}.nii.gz", "flair t1 t1ce t2 seg")


def brats_2023(folder, *cases):
    return tree(folder, cases, "{case}/{case}-{word}.nii.gz", "t2f t2w t1n t1c seg")


def ucsf(folder, *cases):
    return tree(folder, cases, "{case}_nifti/{case}_{word}.nii.gz", "FLAIR T2 T1 T1c tumor_segmentation")


def upenn(folder, *cases):
    tree(folder, cases, "images_structural/{case}/{case}_{word}.nii.gz", "FLAIR T2 T1 T1GD")
    return tree(folder, cases, "automated_segm/{case}_{word}.nii.gz", "automated_approx_segm")


def written(path, *lines):
    path.write_text("\n".join(lines) + "\n")
    return path


def real_table(name):
    return sample_data("tables", name)


def rows_of(path):
    with path.open(encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def cases_of(manifest, task):
    return {case.case_id: case for case in read_manifest(manifest, TASKS[task].sequences, TASKS[task].labels)}


def imported(cohort, folder, *tables, task="", output=None, **options):
    """The cases as training would read them, by id, and what the command printed."""
    printed = build_manifest(cohort, folder, tables, task, output, overwrite=True, **options)
    return cases_of(output or folder / "manifest.csv", task or importer_of(cohort).tasks[0]), printed


def labels_of(cases):
    return {case_id: case.label for case_id, case in cases.items()}


def label_counts(cases):
    return Counter(labels_of(cases).values())


def patients_of(cases):
    return {case.patient_id for case in cases.values()}
