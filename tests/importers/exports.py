"""Small PACS exports: every series in one folder, under names that say nothing."""

import itertools

import numpy as np
from lesionkit.importers.build import build_manifest
from pydicom import dcmread
from pydicom.uid import RTStructureSetStorage, SegmentationStorage, generate_uid

from tests.dicom import edit, write_series
from tests.importers.trees import rows_of
from tests.outlines import item

AFFINE = np.diag([0.5, 0.5, 3, 1])


class FlatExport:
    def __init__(self, folder):
        self.folder, self.count, self.voxels = folder, itertools.count(), {}

    def series(self, patient, description, number, date="20240131", part="", **tags):
        data = np.random.default_rng(len(self.voxels)).integers(1, 999, (5, 4, 3))
        self.voxels[patient, f"{number}{part}"] = data
        study = generate_uid(entropy_srcs=[patient, date])
        files = write_series(self.folder, data, AFFINE, self.names(3), description=description, study=study)
        uid = generate_uid(entropy_srcs=[study, str(number)])
        edit(files, PatientID=patient, StudyDate=date, SeriesNumber=number, SeriesInstanceUID=uid, **tags)
        return files

    def names(self, count):
        return [f"IM{next(self.count):04d}" for _ in range(count)]

    def prostate(self, patient, **tags):
        return self.series(patient, "t2_tse_tra", 1, **tags) + self.series(patient, "ep2d_ADC", 2, **tags)

    def outline(self, scan, *segments, modality="SEG", number=300, **tags):
        """Only as much of one as the importer reads."""
        file, header = self.folder / self.names(1)[0], dcmread(scan)
        drawn_on = [item(SeriesInstanceUID=header.SeriesInstanceUID)]
        if modality == "SEG":
            header.SOPClassUID, header.ReferencedSeriesSequence = SegmentationStorage, drawn_on
            header.SegmentSequence = [item(SegmentLabel=name) for name in segments]
        else:
            studies = [item(RTReferencedSeriesSequence=drawn_on)]
            header.SOPClassUID = RTStructureSetStorage
            header.ReferencedFrameOfReferenceSequence = [item(RTReferencedStudySequence=studies)]
            header.StructureSetROISequence = [item(ROIName=name) for name in segments]
        header.update({"SOPInstanceUID": generate_uid(), "SeriesInstanceUID": generate_uid()})
        header.update({"Modality": modality, "SeriesNumber": number, **tags})
        header.save_as(file)
        return file

    def imported(self, *tables, **options):
        """The manifest's rows, by case."""
        self.printed = build_manifest("dicom", self.folder, tables, "significance", overwrite=True, **options)
        return {row["case_id"]: row for row in rows_of(self.folder / "manifest.csv")}

    def left_out(self):
        return {row["case_id"]: row["reason"] for row in rows_of(self.folder / "manifest_excluded.csv")}

    def doubts(self, name="manifest_doubts.csv"):
        return [(row["patient_id"], row["sequence"], row["series"]) for row in rows_of(self.folder / name)]
