import importlib
import os
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from lesionkit.cohort.case import Case
from lesionkit.imaging import loading
from lesionkit.imaging.brain_crop import CropBrainLesiond
from lesionkit.imaging.dataset import CropDataset
from lesionkit.imaging.finishing import ZScored
from monai.transforms import Compose, Lambdad

from tests.helpers import BRAIN, save, saved, small_brain
from tests.imaging.volumes import write_with_itk


def preprocessing(size=16):
    return Compose([loading.LoadImagesd(BRAIN), CropBrainLesiond(BRAIN, [size], []), ZScored()])


def prepared(case, folder, size=16):
    dataset = CropDataset([case], preprocessing(size), folder / "cache")
    assert dataset.prepare() == {}
    return dataset


@pytest.fixture
def case(tmp_path):
    inputs = saved(tmp_path, small_brain())
    return Case("one", "one", inputs | {"mask": save(tmp_path / "mask.nii", small_brain()["mask"])})


def test_a_cached_crop_equals_the_plain_transforms_and_reads_no_scan(tmp_path, case, monkeypatch):
    expected = preprocessing()(dict(case.inputs))["image"].as_tensor()
    prepared(case, tmp_path)
    monkeypatch.delattr(loading, "read_volume")
    assert torch.equal(prepared(case, tmp_path)[0]["image"], expected)
    assert (expected.mean().item(), expected.std().item()) == pytest.approx((0, 1), abs=1e-3)


def test_an_overwritten_mask_is_noticed_even_with_its_old_size_and_date(tmp_path, case):
    before = prepared(case, tmp_path).facts["one"]["center"]
    stat = Path(case.inputs["mask"]).stat()
    save(case.inputs["mask"], np.roll(small_brain()["mask"], 3, axis=0))
    os.utime(case.inputs["mask"], ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert prepared(case, tmp_path).facts["one"]["center"][0] == pytest.approx(before[0] + 3)


def test_a_changed_setting_is_noticed(tmp_path, case):
    assert [prepared(case, tmp_path, size)[0]["image"].shape[1] for size in (16, 24)] == [16, 24]


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-2] + b"xx", lambda b: b.replace(b"21.", b"91.", 1)]
)
def test_a_damaged_entry_is_rebuilt(tmp_path, case, damage):
    sound = prepared(case, tmp_path)
    image, entry = sound[0]["image"], sound.entries["one"]
    entry.write_bytes(damage(entry.read_bytes()))
    again = prepared(case, tmp_path)
    assert again.facts == sound.facts
    assert torch.equal(again[0]["image"], image)


@pytest.mark.parametrize("name", ["m.mhd", "m.nhdr", "m.hdr"])
def test_a_rewritten_data_file_is_noticed_whatever_it_is_called(tmp_path, case, name):
    header, mask = tmp_path / name, small_brain()["mask"]
    if name == "m.hdr":
        nib.Nifti1Pair(mask, np.eye(4)).to_filename(header)
        voxels = tmp_path / "m.img"
    else:
        write_with_itk(header, mask, np.eye(4))
        header.write_text(header.read_text().replace("m.raw", "other name.bin"))
        voxels = (tmp_path / "m.raw").rename(tmp_path / "other name.bin")
    case = Case("one", "one", {**case.inputs, "mask": str(header)})
    before = prepared(case, tmp_path).facts["one"]["center"]
    voxels.write_bytes(np.roll(mask, 3, axis=0).tobytes("F"))
    assert prepared(case, tmp_path).facts["one"]["center"][0] == pytest.approx(before[0] + 3)


def peak_after(step, case, folder, copies=1):
    cases = [Case(str(number), "one", case.inputs) for number in range(copies)]
    dataset = CropDataset(cases, Compose([*preprocessing().transforms[:2], step]), folder / "cache", workers=2)
    assert dataset.prepare() == {}
    return dataset.stored(cases[0]).max().item(), dataset.entries["0"]


@pytest.mark.parametrize("step", ["Scaled()", "Lambdad('image', scaled)", "Lambdad('image', lambda x: scaled(x))"])
@pytest.mark.parametrize("changed", ["my_steps", "my_helper"])
def test_a_change_to_a_users_code_is_noticed(tmp_path, case, monkeypatch, step, changed):
    sources = {
        "my_helper": "def gain():\n    return 1.0\n",
        "my_steps": "import my_helper\nfrom monai.transforms import Lambdad\n"
        "def scaled(image):\n    return image * my_helper.gain() * 1.0\n"
        "class Scaled:\n    def __call__(self, data):\n        return data | {'image': scaled(data['image'])}\n"
        f"def step():\n    return {step}\n",
    }
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    results = []
    for gain in ("1.0", "1.0", "3.0"):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(source.replace("1.0", gain) if name == changed else source)
        importlib.invalidate_caches()
        results.append(peak_after(importlib.import_module("my_steps").step(), case, tmp_path))
        for name in sources:
            del sys.modules[name]
    assert [peak for peak, _ in results] == [1, 1, 3]
    assert results[0][1] == results[1][1]


def test_a_lambda_with_no_file_is_told_by_its_code_and_serves_a_large_cohort(tmp_path, case):
    for gain in (2, 3):
        step = Lambdad("image", eval(f"lambda image: image * {gain}", {}))
        assert peak_after(step, case, tmp_path, copies=24)[0] == gain
