"""A small segmentation bundle of the shape of the Model Zoo's brats_mri_segmentation, trained on phantoms."""

import json

import nibabel as nib
import numpy as np
import torch
from lesionkit.phantoms.brain import write_brain
from monai.transforms import NormalizeIntensity

CHANNELS = ("T1c", "T1", "T2", "FLAIR")
NETWORK = {"_target_": "scripts.voxelwise.Voxelwise", "width": 12}
SCRIPT = """
import torch


class Voxelwise(torch.nn.Sequential):
    def __init__(self, width):
        super().__init__(torch.nn.Conv3d(4, width, 1), torch.nn.ReLU(), torch.nn.Conv3d(width, 3, 1))
"""


def step(name, keys="pred", **arguments):
    return {"_target_": name, "keys": keys, **arguments}


def numbered(names):
    return {"num_channels": len(names), "channel_def": dict(enumerate(names))}


def write_configs(folder, inputs=CHANNELS, outputs=("Tumor core", "Whole tumor", "Enhancing tumor"), mm=2, **changes):
    """Three sigmoids that overlap, which the postprocessing turns into the labels 1, 2 and 4."""
    relabel = "$lambda x: torch.maximum(4 * x[2:], torch.maximum(x[:1], 2 * x[1:2] * (1 - x[:1])))"
    before = [step("LoadImaged", "image"), step("NormalizeIntensityd", "image", nonzero=True, channel_wise=True)]
    after = [
        step("Activationsd", sigmoid=True),
        step("Invertd", transform="@preprocessing", orig_keys="image"),
        step("AsDiscreted", threshold=0.5),
        step("Lambdad", func=relabel),
        step("SaveImaged", output_dir="$@bundle_root + '/eval'"),
    ]
    config = {
        "bundle_root": ".",
        "network_def": NETWORK,
        "preprocessing": {"_target_": "Compose", "transforms": before},
        "inferer": {"_target_": "SlidingWindowInferer", "roi_size": [80, 96, 80]},
        "postprocessing": {"_target_": "Compose", "transforms": after},
    }
    metadata = {
        "image_classes": f"Four sequences at {mm}x{mm}x{mm} mm",
        "network_data_format": {"inputs": {"image": numbered(inputs)}, "outputs": {"pred": numbered(outputs)}},
    }
    (folder / "configs").mkdir(parents=True, exist_ok=True)
    (folder / "configs/inference.json").write_text(json.dumps(config | changes))
    (folder / "configs/metadata.json").write_text(json.dumps(metadata))
    return folder


def write_segmenter(folder):
    write_configs(folder)
    (folder / "scripts").mkdir()
    (folder / "scripts/__init__.py").touch()
    (folder / "scripts/voxelwise.py").write_text(SCRIPT)
    rng, voxels, targets = np.random.default_rng(5), [], []
    for number, label in enumerate(("wildtype", "mutant") * 2):
        paths = write_brain(folder.parent / f"phantom{number}", label, number % 3, rng)
        read = {name: nib.load(path).get_fdata(dtype=np.float32) for name, path in paths.items()}
        image = NormalizeIntensity(nonzero=True, channel_wise=True)(np.stack([read[c.lower()] for c in CHANNELS]))
        whole, chosen = torch.from_numpy(read["mask"] > 0), rng.choice(read["mask"].size, 5000)
        regions = torch.stack([whole & (image[0].abs() > 1), whole, whole & (image[0] > 2)])
        voxels.append(image.as_tensor().flatten(1)[:, chosen])
        targets.append(regions.flatten(1)[:, chosen].float())
    code = {}
    exec(SCRIPT, code)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = code["Voxelwise"](NETWORK["width"])
    voxels, targets = (torch.cat(parts, 1)[None, ..., None, None] for parts in (voxels, targets))
    optimizer = torch.optim.Adam(network.parameters(), 0.05)
    for _ in range(150):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(network(voxels), targets).backward()
        optimizer.step()
    (folder / "models").mkdir()
    torch.save({"model": network.state_dict()}, folder / "models/model.pt")


def segmenter_folder(once):
    return once("segmenter", lambda folder: write_segmenter(folder / "my segmenter")) / "my segmenter"
