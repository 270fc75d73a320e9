"""The buttons of 3D Slicer's plug-in, without Slicer: the same calls in the same order, through the same client."""

import hashlib
import importlib.util
import json
import warnings
from pathlib import Path

import nibabel as nib
import numpy as np


def client_module(label_venv):
    """The plug-in carries a copy of this file."""
    path = next(Path(label_venv).glob("lib/*/site-packages/monailabel/client/client.py"))
    spec = importlib.util.spec_from_file_location("label_client", path)
    with warnings.catch_warnings(action="ignore"):
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


class Plugin:
    def __init__(self, label_venv, server, folder):
        module = client_module(label_venv)
        self.client, self.Refusal = (
            module.MONAILabelClient(server.url, str(folder), "me"),
            module.MONAILabelClientException,
        )
        self.server, self.folder = server, folder
        assert not self.client.auth_enabled()
        self.info = self.client.info()
        self.listed = [name for name, one in self.info["models"].items() if one["type"] == "segmentation"]

    def options(self, section, name):
        config = self.info[section][name].get("config", {})
        return {key: value[0] if isinstance(value, list) else value for key, value in config.items()}

    def next_sample(self, strategy="every_case", remote=False, **options):
        self.sample = self.client.next_sample(strategy, self.options("strategies", strategy) | options)
        path = self.sample["path"]
        if remote:
            with self.server.send("GET", "/datastore/image", {"image": self.sample["id"]}) as response:
                (path := self.folder / self.sample["name"]).write_bytes(response.read())
            assert self.sample["checksum"] == f"SHA256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
        self.volume, self.markers = nib.load(path), []
        self.segments = {name: np.zeros(self.volume.shape[:3], bool) for name in self.info["labels"]}
        first = self.info["labels"][0]
        self.run(next(name for name, one in self.info["models"].items() if first in one["labels"]))

    def run(self, model):
        assert model in self.listed
        options = self.options("models", model) | {"result_extension": ".nrrd", "result_dtype": "uint8"}
        file, answer = self.client.infer(model, self.sample["id"], options)
        if file.endswith(".json"):
            self.markers += json.loads(Path(file).read_text())["markups"]
            return answer
        labels, image = answer.get("label_names") or self.info["models"][model]["labels"], nib.load(file)
        np.testing.assert_allclose(image.affine, self.volume.affine, atol=1e-3)
        names = [name for name in sorted(labels, key=labels.get) if name != "background"]
        for value, name in enumerate(names, start=1):
            if name in self.segments:  # Slicer passes over a segment that is not there yet.
                self.segments[name] = np.asanyarray(image.dataobj) == value
        return answer

    def submit(self):
        labels = np.zeros(self.volume.shape[:3], np.int16)
        for value, inside in enumerate(self.segments.values(), start=1):
            labels[inside] = value
        nib.save(nib.Nifti1Image(labels, self.volume.affine), path := self.folder / "label.nii.gz")
        listed = [{"name": name, "idx": value} for value, name in enumerate(self.segments, start=1)]
        self.client.save_label(self.sample["id"], str(path), params={"label_info": listed, "model": self.listed[0]})

    def shown(self):
        return [name for name, inside in self.segments.items() if inside.any()]
