"""Stable names for what a stored model is built from, so that its code can move."""

import importlib
from collections.abc import Mapping
from typing import Any

from lesionkit.bundle_folders import bundle_script
from lesionkit.errors import UserError

Spec = dict[str, Any]
"""A component's arguments, with its stable `_name_` or, for one that is not ours, its `_target_`."""

NAMES = {
    "compose": "monai.transforms.compose.Compose",
    "load_images": "lesionkit.imaging.loading.LoadImagesd",
    "crop_brain": "lesionkit.imaging.brain_crop.CropBrainLesiond",
    "crop_prostate": "lesionkit.imaging.prostate_crop.CropProstateLesiond",
    "crop_features": "lesionkit.imaging.features.crop.CropForFeaturesd",
    "both_crops": "lesionkit.imaging.features.both.BothCropsd",
    "z_score": "lesionkit.imaging.finishing.ZScored",
    "keep_middle": "lesionkit.imaging.finishing.KeepMiddled",
    "ensemble": "lesionkit.networks.ensemble.ensemble_of",
    "with_covariates": "lesionkit.networks.fusion.WithCovariates",
    "features": "lesionkit.networks.feature_network.FeatureNetwork",
    "combined": "lesionkit.networks.combined.CombinedNetwork",
    "varivit": "lesionkit.networks.varivit.VariViT",
    "largest_side": "lesionkit.networks.varivit.largest_side",
    "independent_positions": "lesionkit.comparisons.positions.Independent",
    "interpolated_positions": "lesionkit.comparisons.positions.Interpolated",
    "relative_vit": "lesionkit.comparisons.positions.RelativeViT",
    "pix2struct": "lesionkit.comparisons.pix2struct.Pix2Struct",
    "resnet18": "lesionkit.comparisons.monai_networks.resnet18",
    "resnet50": "lesionkit.comparisons.monai_networks.resnet50",
    "vit3d": "lesionkit.comparisons.monai_networks.Vit3d",
    "hybrid_vit": "lesionkit.comparisons.monai_networks.HybridVit",
}


def names_of(bundle: str) -> Mapping[str, str]:
    """A bundle adds the names of its own networks."""
    return NAMES | importlib.import_module(bundle_script(bundle)).NAMES


def with_stable_names(spec: Any, bundle: str) -> Any:
    names = {target: name for name, target in names_of(bundle).items()}

    def renamed(content: Any) -> Any:
        if isinstance(content, list | tuple):
            return [renamed(item) for item in content]
        if not isinstance(content, dict):
            return content
        own = {key: renamed(value) for key, value in content.items()}
        return {"_name_": names[own.pop("_target_")], **own} if own.get("_target_") in names else own

    return renamed(spec)


def build(spec: Any, bundle: str) -> Any:
    from monai.utils import instantiate  # Reading a table must not wait for MONAI.

    if isinstance(spec, list):
        return [build(item, bundle) for item in spec]
    if not isinstance(spec, dict):
        return spec
    arguments = {name: build(value, bundle) for name, value in spec.items() if not name.startswith("_")}
    if "_name_" in spec and spec["_name_"] not in names_of(bundle):
        raise UserError(f"This model needs {spec['_name_']}, which this lesionkit lacks. Upgrade to use it.")
    target = names_of(bundle)[spec["_name_"]] if "_name_" in spec else spec.get("_target_")
    return instantiate(target, spec.get("_mode_", "default"), **arguments) if target else arguments


def network_name(spec: Spec) -> str:
    """That of the network that reads the image."""
    inner = spec.get("members", [spec])[0]
    return network_name(inner["network"]) if "network" in inner else inner.get("_name_") or inner["_target_"]
