"""From what earlier releases wrote to today's format. Files are migrated as they are read, and never rewritten."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any, TypeVar

from lesionkit.files import digest
from lesionkit.spec.names import with_stable_names

Value = TypeVar("Value")

_MOVED = {
    r"lesionkit\.training\.(devices|evaluator|loader|store)\.": r"lesionkit.compute.\1.",
    r"lesionkit\.training\.": "lesionkit.learners.gradient.",
    r"lesionkit\.networks\.ensemble\.Ensemble$": "lesionkit.networks.ensemble.ensemble_of",
    r"scripts\.paired_vqvae\.WithCodes$": "scripts.reconstruction.WithCodes",
}
SETTINGS_AFTER_0_2 = ("prepare", "target_specificity")
"""A plan of `auto` holds a hash of its settings. These count only if changed, so that the hash of 0.2 still fits."""
_STREAMS = {"t2": 0, "adc": 1}
_REWIRED = ("train", "validate", "optimizer", "dataset", "task")
"""Entries that were wired in another way, and that a pack must not put in today's config."""


def with_todays_paths(content: Any) -> Any:
    """For a record, and for the overlays that users wrote for 0.1."""
    if isinstance(content, list):
        return [with_todays_paths(item) for item in content]
    if not isinstance(content, dict):
        return content
    result = {key: with_todays_paths(value) for key, value in content.items()}
    for old, new in _MOVED.items() if isinstance(result.get("_target_"), str) else ():
        result["_target_"] = re.sub(f"^{old}", new, result["_target_"])
    return result


def record_from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """It held its patients' hashes itself, and a pack held no list at all."""
    record = with_todays_paths(record)
    seen, training, settings = record.get("seen"), record["training"], record["settings"]
    complete = training["sources_checked_for_leaks"] and seen is not None
    return record | {
        "declaration": {"sequences": settings["sequences"], "classes": record["classes"]},
        "learner": "gradient",
        **{kind: with_stable_names(record[kind], record["bundle"]) for kind in ("network", "preprocessing")},
        "components": {k: v for k, v in record["components"].items() if k not in _REWIRED},
        "training": training | {"epochs": len(training.get("history", ())) or settings["epochs"]},
        "scans": {"seen": seen["scans"] if seen else [], "complete": complete},
        "patients": seen and {"seen": seen["patients"], "complete": complete, **record["split"]},
    }


def weights_from_format_1(weights: Mapping[str, Value]) -> Mapping[str, Value]:
    """Stage 2 named its two streams, which are now numbered. `layout`, a checksum of the names, is dropped."""
    if not any(".t2_block." in name for name in weights):
        return weights
    lists = {"": "tokenizers", "_block": "blocks", "_cross": "crosses", "_norm": "norms"}

    def renamed(name: str) -> str:
        return re.sub(r"\b(t2|adc)(_block|_cross|_norm|)\.", lambda m: f"{lists[m[2]]}.{_STREAMS[m[1]]}.", name)

    return {renamed(name): value for name, value in weights.items() if not name.endswith("layout")}


def patient_hash_of_format_1(patient_id: str) -> str:
    """It saw through letter case alone. A hash cannot be migrated, so a patient is looked up under this one too."""
    return digest(unicodedata.normalize("NFKC", patient_id).casefold())


def run_from_format_1(run: dict[str, Any]) -> dict[str, Any]:
    """It knew a case by its crop alone, and a replaced component by a hash of import paths that have since moved."""
    identity = run["identity"]
    components = {name: hashed if name == "source model" else "" for name, hashed in identity["component"].items()}
    cases = {case_id: [hashed] for case_id, hashed in identity["case"].items()}
    return run | {"identity": {"settings": identity["setting"], "components": components, "cases": cases}}
