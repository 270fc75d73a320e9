"""A small manifest, and ways to save it."""

import csv
import io
import json
import re
import zipfile

import openpyxl
from lesionkit.cohort.labels import Labels
from lesionkit.cohort.manifest import read_manifest

HEADER = ["case_id", "patient_id", "t2", "mask", "label", "domain", "notes"]


def table(patients=6):
    """A header, and two visits of each patient."""
    rows = [
        [f"c{n}", f"P{n // 2 + 1:02}", f"c{n}/t2.nii", f"c{n}/seg.nii", ("no", "yes")[n // 2 % 2], "3T", "fine"]
        for n in range(2 * patients)
    ]
    return [list(HEADER), *rows]


def with_column(rows, header, values, replacing=None):
    kept = [[cell for name, cell in zip(rows[0], row, strict=True) if name != replacing] for row in rows]
    return [[*row, str(value)] for row, value in zip(kept, [header, *values], strict=False)]


def read(path, **options):
    return read_manifest(path, ["t2"], Labels(["no", "yes"]), **options)


def as_csv(folder, rows, name="cases.csv", separator=",", quoting=True):
    text = io.StringIO()
    if quoting:
        csv.writer(text, delimiter=separator).writerows(rows)
    else:
        text.writelines(separator.join(row) + "\n" for row in rows)
    (folder / name).write_bytes(text.getvalue().encode())
    return folder / name


def as_objects(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def as_json(folder, content):
    (folder / "cases.json").write_text(json.dumps(content))
    return folder / "cases.json"


def as_xlsx(folder, sheets, merged=(), hidden=(), edit=lambda sheet: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in (sheets if isinstance(sheets, dict) else {"cases": sheets}).items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    for area in merged:
        sheet.merge_cells(area)
    edit(sheet)
    book.save(folder / "cases.xlsx")
    return folder / "cases.xlsx"


def rewrite_sheet(path, pattern, replacement):
    """For what only a spreadsheet program writes."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    name = "xl/worksheets/sheet1.xml"
    parts[name], count = re.subn(pattern, replacement, parts[name])
    assert count
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path
