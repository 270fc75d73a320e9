"""The settings that the workflows themselves read. The others go straight from the config to its components."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import torch


@dataclass(frozen=True)
class Settings:
    """Each has the name of its entry in the config. A config that lacks one leaves it at the value here."""

    bundle_name: str
    manifest: tuple[Path, ...]
    model_dir: Path
    output_dir: Path
    cache_dir: Path
    device: torch.device
    batch_size: int
    report: bool
    columns: Mapping[str, str] = field(default_factory=dict)
    groups: tuple[str, ...] = ()
    target_specificity: float = 0.9
    seed: int = 0
    folds: int = 5
    fold: int | str = 0
    overwrite: bool = False
    skip_bad_cases: bool = False
    save_crops: bool = False
    flip_averaging: bool = False
    test_robustness: bool = False
    data_parallel: bool = False
    voxel_mm: float = 1.0
    prepare: str = "auto"
