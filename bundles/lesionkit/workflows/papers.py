"""`lesionkit paper`: every comparison of one paper, on a user's cohort, down to its tables."""

import gc
import logging
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from lesionkit.bundle_folders import IDH, STAGE1, STAGE2, TUMOR_TYPE, bundle_folder
from lesionkit.errors import UserError, choice
from lesionkit.files import read_json, write_text
from lesionkit.workflows.assembly import Assembly
from lesionkit.workflows.catalogue import Catalogue
from lesionkit.workflows.compare import compare
from lesionkit.workflows.config import Config
from lesionkit.workflows.entry import TRAIN, load_config
from lesionkit.workflows.studies import cross_validation, domain_shift

logger = logging.getLogger(__name__)

OURS = "ours"
_NETWORKS = ("resnet50", "vit3d", "hybrid_vit")
_WITH_METHODS = tuple("+".join(pair) for pair in product(_NETWORKS, ("bigaug", "prostadv", "jigen")))

# For each table: its run id, and its rows, each the overlays of one run.
_BRAIN_TABLES = {
    "networks": ("cross_validation", (OURS, "cbs", "vanilla_vit", "resnet18", "pix2struct")),
    "positions": ("cross_validation", (OURS, "pos_independent", "pos_interpolated", "pos_learned", "pos_relative")),
}
_PROSTATE_TABLES = {
    "robustness": ("cross_validation", (OURS, "continuous", *_NETWORKS)),
    "generalisation": ("domain_shift", (OURS, "continuous", *_NETWORKS, *_WITH_METHODS)),
}
_WORKFLOWS = {"cross_validation": cross_validation, "domain_shift": domain_shift}


def run_paper(
    bundle: str, folder: Path, overlays: Sequence[str], only: Sequence[str], settings: Mapping[str, Any]
) -> str:
    """Returns the tables as text. Finished models are skipped, so the same call resumes."""
    prostate = choice("The bundle", bundle, (IDH, TUMOR_TYPE, STAGE2)) == STAGE2
    tables = _PROSTATE_TABLES if prostate else _BRAIN_TABLES
    for name in only:
        choice("A comparison", name, sorted({row for _, rows in tables.values() for row in rows} - {OURS}))
    if own := {"model_dir", "output_dir", "stage1_dir"} & settings.keys():
        raise UserError(f"Each run gets its own {own.pop()} inside {folder}, so it cannot be set here.")
    domains = {
        case.domain for case in Assembly(_config(bundle, folder, overlays, settings)).read_cases() if case.domain
    }
    texts = []
    for title, (run, rows) in tables.items():
        if run == "domain_shift" and len(domains) < 2:
            texts.append("The manifest has fewer than two domains, so the next table is a cross-validation.")
            run = "cross_validation"
        rows = tuple(row for row in rows if row == OURS or not only or row in only)
        if len(rows) < 2:
            continue
        more: dict[str, Any] = {}
        if prostate:
            known = read_json(bundle_folder(STAGE1) / "configs" / TRAIN).keys() | {"manifest"}
            _study(
                run,
                _config(STAGE1, folder / run / "stage1", overlays, {k: v for k, v in settings.items() if k in known}),
            )
            more = {"stage1_dir": folder / run / "stage1/models", "test_robustness": run == "cross_validation"}
        for row in rows:
            own_overlays = [] if row == OURS else row.split("+")
            _study(run, _config(bundle, folder / run / row, [*own_overlays, *overlays], {**more, **settings}))
        texts.append(f"== {title}\n{compare([folder / run / row for row in rows], folder / 'tables' / title)}")
    write_text(folder / "tables.txt", "\n\n".join(texts) + "\n")
    return "\n\n".join(texts)


def _config(bundle: str, place: Path, overlays: Sequence[str], settings: Mapping[str, Any]) -> Config:
    root = bundle_folder(bundle)
    offered = Catalogue(root)
    files = offered.overlay_files([name for name in overlays if name in offered.overlays or bundle != STAGE1])
    return load_config(root, TRAIN, files, model_dir=place / "models", output_dir=place / "eval", **settings)


def _study(run: str, config: Config) -> None:
    logger.info("\n== %s: %s", run, Path(config["model_dir"]).parent.name)
    _WORKFLOWS[run](config)
    gc.collect()
