"""The run id `explain`: attention maps in the scan's own space."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from lesionkit.cohort.case import Case
from lesionkit.evaluation.attention import attention_maps
from lesionkit.evaluation.drivers import drivers
from lesionkit.files import file_name, write_csv
from lesionkit.imaging.crop import unpack_outline
from lesionkit.imaging.dataset import CropDataset
from lesionkit.imaging.finishing import middle
from lesionkit.imaging.loading import read_volume
from lesionkit.imaging.nifti import write_nifti
from lesionkit.imaging.overlay import onto_scan
from lesionkit.imaging.volume import Grid
from lesionkit.networks.ensemble import members_of
from lesionkit.parallel import in_threads
from lesionkit.result_sets import ResultSet
from lesionkit.spec.names import network_name
from lesionkit.workflows.assembly import Assembly
from lesionkit.workflows.entry import run_id
from lesionkit.workflows.inference import Session
from lesionkit.workflows.inputs import input_files
from lesionkit.workflows.job import PredictionJob
from scipy import ndimage

logger = logging.getLogger(__name__)


_MAPS = "attention"


def _map_files(job: PredictionJob, cases: Sequence[Case]) -> ResultSet:
    return ResultSet(job.settings.output_dir, "explain", [_MAPS], input_files(job, cases))


@run_id(Assembly.prediction_job)
def explain(job: PredictionJob) -> None:
    session = Session.start(job, scoring=False, files=_map_files)
    with session.files.writing("explain") as draft:
        _write_maps(session, draft / _MAPS)
        write_csv(draft / _MAPS / "cases.csv", session.table(None))
        if network_name(job.model.record.network) == "features" and session.cohort.cases:
            write_csv(draft / _MAPS / "measurements.csv", _drivers(session))
    logger.info(
        "Wrote the attention maps of %d case(s) to %s.", len(session.cohort.cases), session.files.folder / _MAPS
    )
    session.require_no_bad_cases()


def _drivers(session: Session) -> pd.DataFrame:
    members, declaration = members_of(session.job.network), session.job.declaration
    return pd.concat(
        drivers(members, declaration, [case.case_id for case in batch.cases], batch.images[0], batch.covariates)
        for batch in session.job.evaluator(session.cohort.dataset, None).data_loader
    )


def _write_maps(session: Session, folder: Path) -> None:
    from lesionkit.report.pictures import Tile, save_sheet

    dataset, sequences = session.cohort.dataset, session.job.declaration.sequences

    def maps() -> Iterator[tuple[Case, np.ndarray]]:
        for batch in session.job.evaluator(dataset, None).data_loader:
            yield from zip(
                batch.cases,
                attention_maps(session.job.network, batch.images[0], batch.covariates).cpu().numpy(),
                strict=True,
            )

    for case, values in in_threads(
        lambda job: _write_volumes(folder, dataset, sequences, *job), maps(), dataset.workers
    ):
        facts = dataset.facts[case.case_id]
        level = facts["shape"][2] // 2
        planes = middle(dataset.stored(case), facts["shape"])[..., level].float().numpy()
        shown = np.stack([_plane(one, (level + 0.5) / facts["shape"][2]) for one in values])
        heat = list((shown - shown.min()) / max(np.ptp(shown), 1e-9)) * (len(planes) // len(values))
        outline = unpack_outline(facts)
        plain = [
            Tile(plane, name.upper(), outline, cross=outline is None)
            for plane, name in zip(planes, sequences, strict=True)
        ]
        overlaid = [Tile(plane, "attention", heat=own) for plane, own in zip(planes, heat, strict=True)]
        save_sheet(folder / f"{file_name(case.case_id)}.png", [plain, overlaid], case.case_id)


def _plane(values: np.ndarray, height: float) -> np.ndarray:
    """The map at `height`, from 0 to 1, through the crop."""
    offset, shape = [0, 0, height * values.shape[2] - 0.5], (*values.shape[:2], 1)
    return ndimage.affine_transform(values, np.eye(3), offset, shape, order=1, mode="nearest")[..., 0]


def _write_volumes(
    folder: Path, dataset: CropDataset, sequences: Sequence[str], case: Case, maps: np.ndarray
) -> tuple[Case, np.ndarray]:
    """CASE_ID.nii.gz is the larger of the maps, on the first sequence's grid. Each of several also goes on its own."""
    facts, name = dataset.facts[case.case_id], file_name(case.case_id)
    crop = Grid(np.array(facts["affine"]), tuple(facts["shape"]))
    present = [sequence for sequence in sequences if sequence in case.inputs]
    targets = [(f"{name}.nii.gz", present[0], maps.max(axis=0))]
    if len(maps) > 1:
        targets += [
            (f"{sequence}/{name}.nii.gz", sequence, own)
            for sequence, own in zip(sequences, maps, strict=True)
            if sequence in present
        ]
    scans = {sequence: read_volume(case.inputs[sequence]).grid for sequence in {target[1] for target in targets}}
    for file, sequence, values in targets:
        scan, movement = scans[sequence], np.array(facts.get("movements", {}).get(sequence, np.eye(4)))
        write_nifti(folder / file, onto_scan(values, crop, Grid(movement @ scan.affine, scan.shape), 1), scan.affine)
    return case, maps
