import os
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.transforms import Compose

from lesionkit.cohort.case import Case
from lesionkit.imaging import loading
from lesionkit.imaging.brain_crop import CropBrainLesiond
from lesionkit.imaging.dataset import CropDataset
from lesionkit.imaging.finishing import ZScored
from tests.helpers import BRAIN, save, saved, small_brain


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
