"""Writing masks as viewers export them. SEG is written by highdicom, which shares no code with our reader."""

import gzip
import json

import numpy as np
from pydicom import dcmread
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, RTStructureSetStorage, generate_uid

FLIP = np.array([-1, -1, 1])


def write_seg(path, files, segments, kind="BINARY", **options):
    """`files` are those of `write_series`. `segments` has an (x, y, slices) array on their grid for each name."""
    import highdicom
    from pydicom.sr.codedict import codes

    sources = [dcmread(file) for file in files]
    for source in sources:
        for keyword in ("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "ReferringPhysicianName"):
            source.setdefault(keyword, "")
        source.PatientName = "^".join([*str(source.PatientName).split("^"), ""][:2])
    category, manual = codes.SCT.MorphologicallyAbnormalStructure, "MANUAL"
    described = [
        highdicom.seg.SegmentDescription(number, name, category, codes.SCT.Neoplasm, manual)
        for number, name in enumerate(segments, start=1)
    ]
    pixels = np.stack([np.transpose(data) for data in segments.values()], axis=-1)
    pixels = pixels.astype(np.float32) if kind == "FRACTIONAL" else (pixels > 0).astype(np.uint8)
    numbers, maker = (generate_uid(), 300, generate_uid(), 1), ("lesionkit", "tests", "1", "1")
    path.parent.mkdir(parents=True, exist_ok=True)
    highdicom.seg.Segmentation(sources, pixels, kind, described, *numbers, *maker, **options).save_as(path)
    return str(path)


def item(**values):
    one = Dataset()
    one.update(values)
    return one


def write_rtstruct(path, source, rois, kind="CLOSED_PLANAR"):
    """`source` is a slice's file. `rois` has a list of contours for each name, as (points, 3) in RAS."""
    scan = dcmread(source)
    frame, studies = (
        scan.FrameOfReferenceUID,
        [item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=scan.SeriesInstanceUID)])],
    )

    def contour(points):
        return item(ContourGeometricType=kind, ContourData=[f"{mm:.3f}" for mm in (points * FLIP).ravel()])

    file = item(
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=generate_uid(),
        Modality="RTSTRUCT",
        StudyInstanceUID=scan.StudyInstanceUID,
        SeriesInstanceUID=generate_uid(),
        ReferencedFrameOfReferenceSequence=[item(FrameOfReferenceUID=frame, RTReferencedStudySequence=studies)],
        StructureSetROISequence=[
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
            for number, name in enumerate(rois, start=1)
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=number, ContourSequence=list(map(contour, contours)))
            for number, contours in enumerate(rois.values(), start=1)
        ][::-1],
    )
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.save_as(path, enforce_file_format=True)
    return str(path)


def write_slicer_segments(path, segments, affine, layered=True):
    """Cut to the box of all segments, as Slicer saves them. Unless `layered`, they are the labels 1, 2 and so on."""
    stack = np.stack(list(segments.values()), axis=-1).astype(np.uint8)
    voxels = np.argwhere(stack.any(axis=3))
    start = voxels.min(axis=0)
    stack = stack[tuple(map(slice, start, voxels.max(axis=0) + 1))]
    data = np.moveaxis(stack, 3, 0) if layered else (stack * np.arange(1, len(segments) + 1, dtype=np.uint8)).max(3)
    *steps, origin = ("({},{},{})".format(*one[:3] * FLIP) for one in (*affine.T[:3], affine @ [*start, 1]))
    lines = [
        *("NRRD0004", "type: unsigned char", f"dimension: {data.ndim}", "space: left-posterior-superior"),
        f"sizes: {' '.join(map(str, data.shape))}",
        f"space directions: {'none ' * layered}{' '.join(steps)}",
        f"kinds: {'list ' * layered}domain domain domain",
        *("encoding: gzip", f"space origin: {origin}"),
        "Segmentation_ReferenceImageExtentOffset:={} {} {}".format(*start),
    ]
    for place, name in enumerate(segments):
        fields = {"Name": name, "Layer": place * layered, "LabelValue": 1 if layered else place + 1}
        lines += [f"Segment{place}_{key}:={value}" for key, value in fields.items()]
    path.write_bytes("\n".join([*lines, "", ""]).encode() + gzip.compress(data.tobytes("F")))
    return str(path)


def write_markups(path, points, system="LPS"):
    """`points` has a position in RAS for each label. The name's ending chooses the format."""
    stored = {
        label: (np.array(point) * (FLIP if system in ("LPS", "1") else 1)).tolist() for label, point in points.items()
    }
    if path.suffix == ".fcsv":
        columns = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
        rows = [f'{n},{x},{y},{z},0,0,0,1,1,1,0,"{label}",,' for n, (label, (x, y, z)) in enumerate(stored.items())]
        path.write_text("\r\n".join([f"# CoordinateSystem = {system}", f"# columns = {columns}", *rows]))
    else:
        placed = [{"label": label, "position": point} for label, point in stored.items()]
        unplaced = {"label": "next", "position": [0, 0, 0], "positionStatus": "undefined"}
        markup = {"type": "Fiducial", "coordinateSystem": system, "controlPoints": [*placed, unplaced]}
        path.write_text(json.dumps({"markups": [markup]}))
    return str(path)
