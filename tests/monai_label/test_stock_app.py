"""The steps that docs/monai-label.md gives for Label's own `monaibundle` app."""

import pytest

from tests.helpers import BRAIN, STAGE2, finished
from tests.monai_label.cases import CLASSIFIERS, LIVE, same, stacked
from tests.monai_label.server import serving

pytestmark = LIVE


@pytest.fixture(scope="module")
def stock(label_venv, packed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock app")
    label = [f"{label_venv}/bin/python", "-m", "monailabel.main"]
    finished([*label, "apps", "--download", "--name", "monaibundle", "--output", folder], cwd=folder)
    models = folder / "monaibundle" / "model"
    models.mkdir()
    for bundle in CLASSIFIERS:
        (models / f"{bundle}_classification").symlink_to(packed[bundle])
    names = ",".join(f"{bundle}_classification" for bundle in CLASSIFIERS)
    conf = ["--conf", "models", names, "--conf", "zoo_source", "local", "--conf", "sam2", "false"]
    places = ["--app", "monaibundle", "--studies", "studies", "--host", "127.0.0.1"]
    with serving([*label, "start_server", *places, *conf], folder) as client:
        yield client


@pytest.mark.parametrize("bundle", CLASSIFIERS)
def test_a_packed_classifier_gives_the_runners_probabilities(stock, case, by_runner, tmp_path, bundle):
    row, model = case(bundle), f"{bundle}_classification"
    if bundle == STAGE2:
        answer = stock.infer(model, [row["t2"], row["adc"]], {"label": row["mask"]})
    else:
        answer = stock.infer(model, uploads={"file": stacked(tmp_path / "scan.nii", row, BRAIN), "label": row["mask"]})
    assert {one["label"]: one["score"] for one in answer["prediction"]} == same(by_runner(bundle)[1])
