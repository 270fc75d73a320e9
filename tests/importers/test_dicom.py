import shutil
from itertools import product

import numpy as np
import pytest
from lesionkit.cohort.case import Case
from lesionkit.errors import UserError
from lesionkit.imaging.cache import CropCache
from lesionkit.imaging.loading import LoadImagesd, read_volume
from lesionkit.importers.build import build_manifest
from pydicom import dcmread
from pydicom.uid import BasicTextSRStorage, MediaStorageDirectoryStorage, SecondaryCaptureImageStorage, generate_uid

from tests.dicom import edit, write_enhanced
from tests.helpers import sample_data
from tests.importers.exports import FlatExport
from tests.importers.trees import cases_of, rows_of, written
from tests.outlines import item, write_markups, write_seg

DWI = {"sequences": ["t2", "dwi"]}


@pytest.fixture
def export(tmp_path):
    return FlatExport(tmp_path / "export")


@pytest.fixture
def typed(tmp_path):
    return lambda *lines, name="table.csv": written(tmp_path / name, *lines)


def assert_reads(export, cell, *key):
    np.testing.assert_array_equal(read_volume(export.folder / cell).data, export.voxels[key])


def test_a_flat_export_with_clutter_and_copies_reads_as_its_series_and_is_left_unchanged(export):
    first, second = export.prostate("A"), export.prostate("B")
    export.series("A", "t2_tse_tra", 3, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    export.series("A", "t2_tse_tra", 4, SOPClassUID=SecondaryCaptureImageStorage)
    export.series("A", "t2_tse_tra", 5, Modality="CT")
    export.series("A", "t2_tse_tra", 6, Modality="SR", SOPClassUID=BasicTextSRStorage)
    shutil.copy(first[0], export.folder / "copy")
    edit([shutil.copy(first[1], export.folder / "copy with a new UID")], SOPInstanceUID=generate_uid())
    (export.folder / "A cut-off copy").write_bytes(first[2].read_bytes()[:-10])
    edit(second, SOPInstanceUID="1.2.3")
    for name, content in {
        "DICOMDIR": bytes(128) + b"DICM",
        "zeros": bytes(10**6),
        "empty": b"",
        "a.zip": b"PK",
    }.items():
        (export.folder / name).write_bytes(content)
    before = {file: file.read_bytes() for file in export.folder.iterdir()}
    rows = export.imported()
    assert list(rows) == ["A", "B"]
    for patient, row in rows.items():
        assert_reads(export, row["t2"], patient, "1")
        assert_reads(export, row["adc"], patient, "2")
    assert "2 localizer(s) or picture(s), 3 other file(s) of modality CT" in export.printed
    assert "1 archive(s) must be unpacked" in export.printed
    assert all(file.read_bytes() == content for file, content in before.items())
    assert "is up to date." in build_manifest("dicom", export.folder, task="significance")
    export.folder = export.folder.rename(export.folder.with_name("moved"))
    assert_reads(export, rows["B"]["t2"], "B", "1")


def test_several_processes_give_the_manifest_of_one(export, monkeypatch):
    export.prostate("A")
    directory = dcmread(export.prostate("B")[0])
    directory.clear()
    directory.file_meta.MediaStorageSOPClassUID = MediaStorageDirectoryStorage
    directory.save_as(export.folder / "a renamed DICOMDIR")
    alone = export.imported()
    monkeypatch.setattr("lesionkit.importers.pacs.export._FILES_FOR_PROCESSES", 1)
    monkeypatch.setattr("lesionkit.importers.pacs.export._BATCH", 1)
    monkeypatch.setattr("lesionkit.parallel._WORTH_PROCESSES", 1)
    assert export.imported() == alone
    assert "damaged" not in export.printed


def test_a_series_with_a_folder_or_a_file_to_itself_needs_no_list(export):
    files = export.prostate("A")
    (export.folder / "x/y").mkdir(parents=True)
    write_enhanced(export.folder / "enhanced", files[3:])
    for file in files:
        file.rename(export.folder / "x/y" / file.name) if file in files[:3] else file.unlink()
    row = export.imported()["A"]
    assert (row["t2"], row["adc"]) == ("x/y", "enhanced")
    assert not (export.folder / "manifest_series").exists()


def test_the_cache_watches_a_listed_series_alone_and_a_replaced_slice_is_refused(export, tmp_path):
    own, others = export.prostate("A"), export.prostate("B")
    listed = export.folder / export.imported()["A"]["t2"]
    cache, case = CropCache([], tmp_path), Case("A", "A", {"t2": str(listed)})
    entry = cache.entry(case)
    export.imported()
    edit(others, StudyDescription="changed")
    assert cache.entry(case) == entry
    shutil.copy(others[2], own[2])
    assert cache.entry(case) != entry
    with pytest.raises(UserError, match="IM0002 is no longer the image"):
        read_volume(listed)
    own[2].unlink()
    with pytest.raises(UserError, match="IM0002 does not exist"):
        read_volume(listed)


@pytest.mark.parametrize(
    ("cut_at", "refused"),
    [(b"\2\0\1\0", "A1 A2 B1 B2"), (b"tse_tra", "A1 B1"), (b"\x20\0\x0d\0", "A1"), (b"\x28\0\x10\0", "A1")],
    ids=["the start", "the description", "the study's UID", "the rows"],
)
def test_a_damaged_end_slice_stops_each_series_that_it_may_belong_to(export, cut_at, refused):
    last = export.prostate("A")[2]
    export.prostate("B")
    last.write_bytes(last.read_bytes().partition(cut_at)[0])
    rows = export.imported()
    assert "1 DICOM file(s) are too damaged" in export.printed
    for patient, (number, sequence) in product("AB", {"1": "t2", "2": "adc"}.items()):
        if patient + number in refused:
            with pytest.raises(UserError, match="IM0002"):
                read_volume(export.folder / rows[patient][sequence])
        else:
            assert_reads(export, rows[patient][sequence], patient, number)


def test_a_damaged_outline_and_one_with_anothers_uid_are_still_candidates(export):
    scans = {patient: export.prostate(patient)[0] for patient in "ABC"}
    export.outline(scans["A"], "Lesion")
    for number in (300, 301):
        export.outline(scans["B"], "Lesion", number=number, SOPInstanceUID="1.2")
        last = export.outline(scans["C"], "Lesion", number=number)
    last.write_bytes(last.read_bytes().rpartition(b"\x20\0\x0e\0")[0])  # Before its own SeriesInstanceUID.
    assert list(export.imported()) == ["A"]
    assert export.left_out() == dict.fromkeys("BC", "several files could be mask")


def test_the_first_of_two_studies_on_one_day_needs_both_their_times(export):
    for patient, time in (("A", "080000"), ("B", "")):
        export.prostate(patient)
        export.prostate(patient, StudyInstanceUID="1.2", StudyTime=time)
    assert list(export.imported(time_points="first")) == ["A_1.2"]
    assert list(export.left_out().values()).count("the headers do not say which study is the first") == 2


def test_the_headers_fill_in_what_the_table_does_not_say(export, typed):
    export.prostate("A", PatientAge="067Y", PatientSex="M", InstitutionName="=North", MagneticFieldStrength="2.89362")
    export.prostate("B", PatientBirthDate="19600201", PatientSex="F", MagneticFieldStrength=15000)
    export.prostate("C", PatientAge="000Y", PatientBirthDate="19000101", InstitutionName="Anonymous")
    export.prostate("D", PatientAge="050Y")
    rows = export.imported(typed("MRN,Age,label", "D,51,significant", "A,,")).values()
    assert [[row[name] for name in ("age", "sex", "domain", "field_strength", "label")] for row in rows] == [
        ["67", "male", "'=North", "3", ""],
        ["63", "female", "", "1.5", ""],
        ["", "", "", "", ""],
        ["51", "", "", "", "significant"],
    ]


def test_a_marked_list_of_doubts_settles_them_and_is_never_replaced(export):
    for patient in "ABC":
        export.prostate(patient)
    export.series("B", "t2_tse_tra", 3)
    export.series("C", "t2_tse_tra", 3)
    assert list(export.imported()) == ["A"]
    assert export.left_out() == dict.fromkeys("BC", "several series could be t2")
    assert export.doubts() == [("B", "t2", "1"), ("B", "t2", "3"), ("C", "t2", "1"), ("C", "t2", "3")]
    file = export.folder / "manifest_doubts.csv"
    with pytest.raises(UserError, match="chooses nothing"):
        export.imported(series=[file])
    file.write_text(marked := file.read_text().replace("t2,3,,", "t2,3,x,", 1))
    export.imported()
    assert "count only if you give it as --series" in export.printed
    assert_reads(export, export.imported(series=[file])["B"]["t2"], "B", "3")
    assert file.read_text() == marked
    assert export.doubts("manifest_doubts_2.csv") == [("C", "t2", "1"), ("C", "t2", "3")]


def test_unknown_names_are_listed_and_one_row_can_name_them_for_all(export, typed):
    for patient in ("001", "002"):
        export.series(patient, "Sequence A", 1)
        export.series(patient, "ADC", 2)
    export.series("002", "Sequence B", 3)
    with pytest.raises(UserError, match=r"(?s)no complete case.*no t2: 001, 002.*manifest_doubts"):
        export.imported()
    assert export.doubts() == [("001", "t2", "1"), ("002", "t2", "1"), ("002", "t2", "3")]
    rows = export.imported(series=[typed("Patient;Sequence;Series", "2;T2w;3,0", "*;t2;sequence a")])
    assert [row["t2_series"] for row in rows.values()] == ["1", "3"]
    assert not (export.folder / "manifest_doubts.csv").exists()


def test_every_faulty_row_of_the_table_of_series_is_reported(export, typed):
    export.prostate("A")
    export.series("A", "t2_tse_tra", 3)
    faults = {
        "Z,,t2,1": "no patient Z",
        ",,t2,1": "patient_id is empty",
        "A,,t2,9": "has no series '9'",
        "A,2001-01-01,t2,1": "has no study",
        "A,,t2,t2_tse_tra": "fits several series",
        "*,,t2,typo": "no study has",
        "A,,t2,1\nA,,t2,3": "another t2",
    }
    with pytest.raises(UserError, match="(?s)7 problem.*" + ".*".join(faults.values())):
        export.imported(series=[typed("patient_id,study,sequence,series", *faults)])


@pytest.mark.parametrize("form", ["standard", "siemens", "enhanced"])
def test_the_b_values_of_one_series_are_candidates_of_their_own(export, typed, form):
    export.prostate("A")
    files = {b: export.series("A", "AX DWI", 5, part=f":b{b}", Manufacturer="SIEMENS") for b in (50, 1400)}
    for b, own in files.items():
        for file in own:
            image = dcmread(file)
            image.add_new(*((0x0019100C, "OB", b"%-4d" % b) if form == "siemens" else (0x00189087, "FD", b)))
            image.save_as(file)
    if form == "enhanced":
        mixed = [file for pair in zip(*files.values(), strict=True) for file in pair]
        image = dcmread(write_enhanced(export.folder / "both", mixed))
        for frame, file in zip(image.PerFrameFunctionalGroupsSequence, mixed, strict=True):
            frame.MRDiffusionSequence = [item(DiffusionBValue=dcmread(file).DiffusionBValue)]
            file.unlink()
        image.save_as(export.folder / "both")
    with pytest.raises(UserError, match="several series could be dwi"):
        export.imported(**DWI)
    assert export.doubts() == [("A", "dwi", "5:b50"), ("A", "dwi", "5:b1400")]
    row = export.imported(series=[typed("patient_id,sequence,series", "*,dwi,AX DWI:b1400")], **DWI)["A"]
    assert_reads(export, row["dwi"], "A", "5:b1400")


def test_echoes_maps_and_repeats_within_a_series(export):
    export.series("A", "t2_tse_tra", 1, ImageType=["ORIGINAL", "PRIMARY", "M"])
    export.series("A", "t2_tse_tra", 1, part="phase", ImageType=["ORIGINAL", "PRIMARY", "P"])
    export.series("A", "diffusion", 2, ImageType=["ORIGINAL", "PRIMARY", "M"])
    export.series("A", "diffusion", 2, part="map", ImageType=["DERIVED", "PRIMARY", "ADC"])
    export.prostate("B", EchoTime=20)
    export.series("B", "t2_tse_tra", 1, part="late", EchoTime=90)
    export.prostate("C")
    export.series("C", "t2_tse_tra", 1, part="again")
    row = export.imported()["A"]
    assert_reads(export, row["t2"], "A", "1")
    assert_reads(export, row["adc"], "A", "2map")
    assert export.doubts() == [("B", "t2", "1:te20"), ("B", "t2", "1:te90")]
    assert export.left_out()["C"] == "the t2 has several slices at one position"


def test_two_frames_of_reference_need_the_users_word(export, typed):
    edit(export.prostate("A")[3:], FrameOfReferenceUID=generate_uid())
    with pytest.raises(UserError, match="different frames of reference"):
        export.imported()
    assert list(export.imported(series=[typed("patient_id,sequence,series", "A,t2,1", "A,adc,2")])) == ["A"]


def test_a_point_is_never_given_to_a_study_by_guess(export, typed):
    export.prostate("A", date="20240131")
    export.series("A", "t2_tse_tra", 1, date="20250201")
    points = typed("patient_id,point_lps", "A,1 1 1", "A,2 2 2")
    with pytest.raises(UserError, match="a row of the table fits several studies"):
        export.imported(points)
    assert export.doubts() == [("A", "study", "")] * 2
    choice = typed("patient_id,study,sequence,series", "A,31-Jan-24,study,", name="series.csv")
    dated = typed("patient_id,MRI date,point_lps", "A,31.01.2024,1 1 1", "A,1/31/24,2 2 2", name="dated.csv")
    for table, options in ((points, {"series": [choice]}), (points, {"time_points": "first"}), (dated, {})):
        rows = export.imported(table, **options)
        assert [(case, row["patient_id"], row["point_lps"]) for case, row in rows.items()] == [
            ("A_20240131_1", "A", "1 1 1"),
            ("A_20240131_2", "A", "2 2 2"),
        ]
        assert list(export.left_out()) == ["A_20250201"]


def test_a_label_counts_for_all_of_a_patients_studies_but_not_for_a_namesakes(export, typed):
    for date, sex in (("20240131", "M"), ("20250201", "F")):
        export.prostate("A", date=date)
        export.prostate("B", date=date, PatientSex=sex)
    rows = export.imported(typed("id,label", "A,significant", "B,significant", "Z,significant"))
    assert [(row["patient_id"], row["label"]) for row in rows.values()] == [("A", "significant")] * 2
    assert sorted(export.left_out()) == ["B_20240131", "B_20250201", "Z"]


def test_a_table_may_say_whose_the_scans_are(export, typed):
    for name in ("1", "2", "3"):
        export.prostate(name)
    export.prostate("Anonymous", AccessionNumber="X77")
    export.imported()
    assert list(export.left_out().values()) == ["the headers name no patient"]
    rows = export.imported(typed("case_id,patient_id", "1,P", "2,P", "X77,Q"))
    assert [row["patient_id"] for row in rows.values()] == ["Q", "P", "P"]
    assert export.left_out() == {"3": "no table says who the patient is"}
    pseudonyms = typed("patient_id,MRN,point_lps", "P,1,1 1 1", "P,1,2 2 2", "P,2,1 1 1")
    assert [row["patient_id"] for row in export.imported(pseudonyms, columns="{dicom_id:MRN}").values()] == ["P"] * 3
    crossed = typed("case_id,patient_id,age", "1,2,50", "2,1,60")
    with pytest.raises(UserError, match="two patients of the export"):
        export.imported(crossed)
    rows = export.imported(crossed, columns="{dicom_id:patient_id}")
    assert (rows["1"]["patient_id"], rows["1"]["age"], rows["1"]["t2"].split("/")[1][:4]) == ("2", "50", "2_t2")


def test_lesions_are_matched_across_tables(export, typed):
    export.prostate("007")
    findings = typed("Hospital No,pos,psa", "7,1 1 1,4", "7,2 2 2,4")
    grades = typed("Hospital No,pos,label", "7,2.01 2 2,significant", name="grades.csv")
    rows = export.imported(findings, grades, columns="{patient_id:Hospital No,point_lps:pos}")
    assert [(case, row["label"], row["psa"]) for case, row in rows.items()] == [
        ("007_1", "", "4"),
        ("007_2", "significant", "4"),
    ]
    with pytest.raises(UserError, match="repeated from line 2"):
        export.imported(typed("id,label", "7,significant", "7,insignificant"))


def test_a_studys_outline_is_its_mask(export, typed):
    scans = {patient: export.prostate(patient)[0] for patient in "ABCDEFG"}
    seg = export.outline(scans["A"], "Lesion", StudyInstanceUID=generate_uid())
    export.outline(scans["A"], "Whole prostate", number=301)
    contours = export.outline(scans["B"], "GTV", modality="RTSTRUCT")
    shutil.copy(contours, export.folder / "A copy")
    readers = [export.outline(scans["C"], "Lesion", number=number) for number in (300, 301)]
    export.outline(scans["D"], "Prostate", "Peripheral zone")
    two = [export.outline(scans["E"], name) for name in ("Left", "Right")]
    own = typed(name="g.nii.gz")
    table = typed("id,mask_value,mask", "E,right,", "E,Left,", "G,,g.nii.gz")
    masks = {case: row["mask"] for case, row in export.imported(table).items()}
    assert masks == {"A": seg.name, "B": contours.name, "E_1": two[1].name, "E_2": two[0].name, "G": f"../{own.name}"}
    assert list(export.left_out()) == ["C", "D", "F"]
    assert export.doubts() == [("C", "mask", "300"), ("C", "mask", "301"), ("D", "mask", "300")]
    choice = typed("patient_id,sequence,series", "C,mask,301", name="series.csv")
    rows = export.imported(table, series=[choice], keep_unmarked=True)
    assert (rows["C"]["mask"], rows["F"]["mask"]) == (readers[1].name, "")


def test_a_whole_seg_and_a_file_of_markups_are_read_through_the_manifest(export, typed, tmp_path):
    inside = np.pad(np.ones((2, 2, 1)), ((1, 2), (1, 1), (1, 1)))
    write_seg(export.folder / "outline", export.prostate("A")[:3], {"Gland": np.ones((5, 4, 3)), "Lesion": inside})
    export.prostate("B")
    write_markups(tmp_path / "b.mrk.json", {"F-1": (1.0, 1.0, 3.0)})
    export.imported(typed("id,mask_value,point_ras", "A,lesion,", "B,,b.mrk.json"))
    cases = cases_of(export.folder / "manifest.csv", "significance")
    outlined, marked = (LoadImagesd(["t2", "adc"])(cases[name].inputs) for name in ("A", "B_1"))
    assert outlined["mask"].sum() == inside.sum()
    np.testing.assert_allclose(marked["point_ras"], [1, 1, 3])


def test_a_flat_copy_of_prostatex_gives_the_same_scans(tmp_path, typed):
    source, export = sample_data("prostatex"), FlatExport(tmp_path / "flat")
    export.folder.mkdir()
    for file in sorted(source.glob("ProstateX-000[01]/*/*/*"), key=lambda file: file.name):
        shutil.copyfile(file, export.folder / export.names(1)[0])
    assert list(export.imported(source / "significance.csv")) == ["ProstateX-0000_1"]
    assert export.doubts() == [("ProstateX-0001", "t2", "6"), ("ProstateX-0001", "t2", "10")]
    choice = typed("patient_id,sequence,series", "ProstateX-0001,t2,10")
    rows = export.imported(source / "significance.csv", series=[choice])
    for expected in rows_of(source / "significance.csv")[:2]:
        for name in ("t2", "adc"):
            ours = read_volume(export.folder / rows[expected["case_id"]][name])
            theirs = read_volume(source / expected[name])
            np.testing.assert_array_equal(ours.data, theirs.data)
            np.testing.assert_array_equal(ours.affine, theirs.affine)
