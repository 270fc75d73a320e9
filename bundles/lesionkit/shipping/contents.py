"""What a pack may hold. It is listed, so that nothing that a user left in a bundle's folder can slip in."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from lesionkit.errors import UserError, listing
from lesionkit.files import FOLDERS_IN_TEXT, read_json
from lesionkit.spec.storage import ONNX, RECORD, TORCHSCRIPT, WEIGHTS
from lesionkit.workflows.config import needed_by
from lesionkit.workflows.entry import INFERENCE, TRAIN
from lesionkit.workflows.overrides import PATHS, TRACKING, WITHOUT_EFFECT_ON_RESULTS
from monai.bundle import ConfigParser

OVERLAYS = (
    *("tiny", "features", "paper", "subtypes", "significance", "cbs", "vanilla_vit", "resnet18", "pix2struct"),
    *("pos_independent", "pos_interpolated", "pos_learned", "pos_relative"),
    *("continuous", "resnet50", "vit3d", "hybrid_vit", "bigaug", "prostadv", "jigen"),
)
CONFIGS = (f"configs/{TRAIN}", f"configs/{INFERENCE}")
_PLAIN_FILES = (
    "LICENSE",
    "docs/README.md",
    "configs/metadata.json",
    "configs/logging.conf",
    "configs/evaluate.json",
    "configs/multi_gpu_train.json",
)
_MODEL_FILES = ("large_files.yml", *(f"models/{name}" for name in (WEIGHTS, RECORD, TORCHSCRIPT, ONNX)))
_LIBRARY_FILES = ("**/*.py", "report/templates/*.html")

_RUN_IDS = (
    "run",
    "training",
    "check",
    "auto",
    "cross_validation",
    "domain_shift",
    "inference",
    "evaluation",
    "robustness",
    "explain",
)
_READ_BY_WORKFLOWS = (
    "bundle_name",
    "sequences",
    "task",
    "sources",
    "pretraining",
    "report_page",
    "train",
    "validate",
    "evaluator",
    "learner",
    "encoder",
    "minutes",
    "prepare",
    "covariates",
    "optional_sequences",
    "fixed_ranges",
    "preprocessing",
    "dataset",
    "inferer",
    "postprocessing",
)
_UNSET: dict[str, Any] = {
    "dataset_dir": "$str(@bundle_root) + '/data'",
    "manifest": "$str(@dataset_dir) + '/manifest.csv'",
    "model_dir": "$str(@bundle_root) + '/models'",
    "output_dir": "$str(@bundle_root) + '/eval'",
    "stage1_dir": "$str(@bundle_root) + '/../vqvit_prostate_stage1/models'",
    "cache_dir": {"_target_": "lesionkit.imaging.cache.default_cache_dir"},
    "device": {"_target_": "lesionkit.compute.devices.choose_device"},
    "columns": {},
    "initial_model": "",
    "segmenter": "",
    "members": "auto",
    "overwrite": False,
}


def names_a_path(text: str) -> bool:
    """A path that starts from a setting, as in `$@output_dir + '/logs/'`, tells nothing of the user's disk."""
    return FOLDERS_IN_TEXT.search(re.sub(r"\+ *\\?['\"]/", "", text)) is not None


def overlays(bundle: Path) -> list[Path]:
    """The stock ones, unless the user has put their own places in them."""
    files = (file for name in OVERLAYS if (file := bundle / f"configs/variants/{name}.yaml").is_file())
    return [
        file
        for file in files
        if not names_a_path(file.read_text("utf-8")) and not ConfigParser.load_config_file(file).keys() & {*PATHS}
    ]


def impersonal(config: Mapping[str, Any], bundle: Path) -> dict[str, Any]:
    """`config` with the default places, and without any entry that is text and that nothing needs."""
    unset = _UNSET | {"bundle_root": {"_target_": "lesionkit.workflows.entry.bundle_root", "name": "@bundle_name"}}
    result = {name: unset.get(name, _without_rows(value)) for name, value in config.items() if name not in TRACKING}
    roots = {*_RUN_IDS, *_READ_BY_WORKFLOWS, *WITHOUT_EFFECT_ON_RESULTS, "members", "fold"}
    roots |= {name for name, value in result.items() if isinstance(value, bool | float) or value in range(1000)}
    needed = needed_by(result, roots)
    for overlay in map(ConfigParser.load_config_file, overlays(bundle)):
        needed |= needed_by(result | overlay, roots) | overlay.keys()
    return {name: value for name, value in result.items() if name in needed}


def _without_rows(content: Any) -> Any:
    """A dataset's `data` may list cases."""
    if not isinstance(content, dict):
        return content
    return {
        key: "$@assembly.cases()" if key == "data" and isinstance(value, list) else _without_rows(value)
        for key, value in content.items()
    }


def library_files(library: Path) -> Iterator[Path]:
    for file in (file for pattern in _LIBRARY_FILES for file in library.glob(pattern)):
        if file.relative_to(library).parts[0] != "bundles":  # A wheel keeps the four bundles inside the library.
            yield file


def plain_files(bundle: Path) -> list[Path]:
    return [*(bundle / name for name in _PLAIN_FILES), *overlays(bundle)]


def scripts_named_in(files: Iterable[Path], bundle: Path) -> set[Path]:
    """The modules of `bundle`'s scripts that `files` name, and those that these import in turn."""
    found = set(bundle.glob("scripts/*_bundle.py"))  # It gives the stable names' modules.
    pending = [*found, *filter(Path.is_file, files)]
    while pending:
        text = pending.pop().read_text("utf-8")
        names = re.findall(r"(?:\bscripts\.|\bfrom \.)(\w+)", text)
        names += re.findall(r"\w+", " ".join(re.findall(r"from (?:scripts|\.) import (\([^)]*|.*)", text)))
        new = {file for name in names if (file := bundle / "scripts" / f"{name}.py").is_file()} - found
        found |= new
        pending += new
    return found


def configuration(bundle: Path) -> list[Path]:
    """The files that say which scripts are needed."""
    return [*(bundle / name for name in (*CONFIGS, f"models/{RECORD}")), *overlays(bundle)]


def require_publishable(bundle: Path) -> None:
    scripts = scripts_named_in(configuration(bundle), bundle)
    own = {*plain_files(bundle), *configuration(bundle), *scripts}
    allowed = {*own, *(bundle / name for name in _MODEL_FILES), *library_files(bundle / "lesionkit")}
    strays = sorted(file for file in bundle.rglob("*") if file.is_symlink() or (file.is_file() and file not in allowed))
    problems = [f"{file.relative_to(bundle)} is no part of a pack" for file in strays]
    for file in sorted(file for file in own if file.is_file()):
        lines = enumerate(file.read_text("utf-8").splitlines(), start=1)
        problems += [
            f"{file.relative_to(bundle)}, line {n}, names a path: {text.strip()}"
            for n, text in lines
            if names_a_path(text)
        ]
    for name in CONFIGS:
        config = read_json(bundle / name)
        plain = impersonal(config, bundle)
        problems += [
            f"{name} sets {key} to {json.dumps(config[key])}"
            for key in config
            if config[key] != plain.get(key) and (key in PATHS or key not in plain)
        ]
    if (record := bundle / "models" / RECORD).is_file() and read_json(record).keys() & {"seen", "split"}:
        problems.append(f"models/{RECORD} holds hashes of patient ids")
    if problems:
        raise UserError(f"the bundle holds what should not be published:{listing(problems)}")
