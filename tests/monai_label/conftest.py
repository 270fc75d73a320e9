import shutil

import pytest
from lesionkit.bundle_folders import NAMES

from tests.helpers import IDH, edited, finished, run, table
from tests.monai_label.cases import rows
from tests.monai_label.models import packed_bundle
from tests.monai_label.server import APP, serving
from tests.segmenter import segmenter_folder


@pytest.fixture(scope="session")
def label_venv():
    return finished([APP / "install"]).stdout.strip()


@pytest.fixture(scope="session")
def packed(once, trained):
    return {name: packed_bundle(once, trained, name) for name in NAMES}


@pytest.fixture(scope="session")
def studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("label") / "my studies"
    folder.mkdir()
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def server(label_venv, packed, studies, once):
    command = [APP / "start", "--studies", studies, "--device", "cpu", "--segmenter", segmenter_folder(once)]
    command += ["--bundles", *packed.values()]
    with serving(command, studies.parent) as client:
        yield client


@pytest.fixture(scope="session")
def case(phantoms):
    """`case(bundle)` is a row of a manifest that no model was trained on."""
    return lambda bundle=IDH, index=0: rows(phantoms(bundle, seed=1))[index]


@pytest.fixture(scope="session")
def by_runner(once, trained, phantoms):
    """`by_runner(bundle)` is the prediction and the probabilities that the run id `inference` gives that row."""

    def answer(bundle=IDH, index=0):
        def predict(folder):
            manifest = edited(phantoms(bundle, seed=1), folder / "manifest.csv", lambda cases: cases[:2])
            run(bundle, "inference", folder, manifest=manifest, model_dir=trained(bundle) / "models")

        row = table(once(f"label-inference-{bundle}", predict) / "eval/predictions.csv").iloc[index]
        return row["prediction"], {name[2:]: value for name, value in row.items() if name.startswith("p_")}

    return answer
