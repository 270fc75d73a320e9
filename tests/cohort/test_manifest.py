import json

import openpyxl
import pytest
from lesionkit.cohort import cells
from lesionkit.cohort.manifest import read_manifest
from lesionkit.errors import UserError
from scripts import idh_bundle

from tests.helpers import BRAIN

HEADER = ["case_id", "flair", "t2", "t1", "t1c", "mask", "label"]
ROWS = [
    [name, *(f"José {number}/{part}.nii.gz" for part in HEADER[1:6]), label]
    for number, (name, label) in enumerate([("007", "mutant"), ("NA", "wildtype"), ("1e3", "")])
]


def text(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


def read(tmp_path, content, name="cases.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_manifest(tmp_path / name, BRAIN, idh_bundle.labels())


def test_ids_stay_as_typed_and_paths_start_at_the_manifest(tmp_path):
    cases = read(tmp_path, text([HEADER, *ROWS]))
    assert [(c.case_id, c.patient_id, c.label) for c in cases] == [
        ("007", "007", "mutant"),
        ("NA", "NA", "wildtype"),
        ("1e3", "1e3", None),
    ]
    assert cases[1].inputs["t1c"] == str(tmp_path / "José 1/t1c.nii.gz")


SAVED_AS = {
    "semicolons": text([HEADER, *ROWS], ";"),
    "tabs and CRLF": text([HEADER, *ROWS], "\t", "\r\n"),
    "BOM": text([HEADER, *ROWS]).encode("utf-8-sig"),
    "UTF-16": text([HEADER, *ROWS], "\t").encode("utf-16"),
    "Windows-1252": text([HEADER, *ROWS]).encode("cp1252"),
    "title and blank rows": text([["Cohort A; 2024"], [], HEADER, ROWS[0], [""] * 7, *ROWS[1:], []]),
    "other headers": text([[" Case ID", "T2F", "t2w", "t1n", "T1GD ", "seg", "LABEL"], *ROWS]),
    "stray spaces": text([HEADER, *ROWS], " , "),
    "backslashes": text([HEADER, *ROWS]).replace("/", "\\"),
    "columns in another order": text([[*row[::-1], "x"] for row in [HEADER, *ROWS]]),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_users_save_it_gives_the_same_cases(tmp_path, form):
    assert read(tmp_path, SAVED_AS[form]) == read(tmp_path, text([HEADER, *ROWS]))


def test_xlsx_gives_the_same_cases(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("cases")
    for row in [["A title"], HEADER, *ROWS]:
        sheet.append(row)
    sheet["A3"], sheet["A3"].number_format, sheet["G3"] = 7, "000", 1.0
    book.save(tmp_path / "cases.xlsx")
    assert read_manifest(tmp_path / "cases.xlsx", BRAIN, idh_bundle.labels()) == read(tmp_path, text([HEADER, *ROWS]))


def test_decathlon_json_binds_images_by_modality_name(tmp_path):
    items = [{"case_id": row[0], "image": row[4:0:-1], "mask": row[5], "label": row[6]} for row in ROWS]
    content = {"modality": dict(enumerate(["T1ce", "T1", "T2", "FLAIR"])), "training": items}
    assert read(tmp_path, json.dumps(content), "cases.json") == read(tmp_path, text([HEADER, *ROWS]))
    with pytest.raises(UserError, match="lacks the column"):
        read(tmp_path, json.dumps(items), "cases.json")


@pytest.mark.parametrize(
    ("typed", "label"),
    [
        *((typed, "wildtype") for typed in ("WT", "wild-type", " Wild Type", "IDH-wildtype", "0")),
        *((typed, "mutant") for typed in ("Mutated", "IDH1 p.R132H", "mutated (NOS)", "1.0", "IDH2 p.Arg172Trp")),
        *((typed, None) for typed in ("NOS/NEC", "NA", "-1", "Not Available", "")),
    ],
)
def test_label_spellings(typed, label):
    assert idh_bundle.labels()({"label": typed}) == label


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, [*ROWS[0][:6], "not mutated"]], r"line 2 \(case 007\).*'not mutated'.*wildtype, mutant"),
        ([HEADER, ROWS[0], ["007", *ROWS[1][1:]]], "line 3.*repeated from cases.csv, line 2"),
        ([HEADER, ROWS[0], ["008", *ROWS[0][1:]]], "two patients, 007 and 008"),
        (
            [[*HEADER, "patient_id", "split"], [*ROWS[0], "P", "train"], [*ROWS[1], "p", "Test"]],
            "P is in more than one",
        ),
        ([[*HEADER, "T1ce"], [*ROWS[0], "x"]], "'t1c' and 'T1ce' both mean t1c"),
        ([HEADER, [*ROWS[0], "more"]], "8 cells under 7 headers"),
        ([HEADER[:4], ROWS[0][:4]], "lacks the column.* t1c, mask"),
        ([HEADER], "has no cases"),
    ],
)
def test_mistakes_are_named(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text(rows))


def test_over_a_million_rows_are_refused(tmp_path):
    with pytest.raises(UserError, match="over 1,000,000 rows"):
        read(tmp_path, text([HEADER]) + "a,b\n" * (cells.MAX_ROWS + 1))
