import pytest
from lesionkit.errors import UserError

from tests.helpers import BUNDLES, IDH, STORED
from tools.monai_deploy.plan import plan_run
from tools.monai_deploy.request import Request


@pytest.mark.parametrize(
    ("bundle", "lesion", "message"),
    [(BUNDLES / IDH, {"mask": "mask.nii"}, "lesionkit pack"), (STORED / IDH, {}, "Say where the lesion is")],
)
def test_a_refusal_leaves_no_earlier_result(tmp_path, bundle, lesion, message):
    (tmp_path / "result.json").write_text("Stale")
    with pytest.raises(UserError, match=message):
        plan_run(Request(bundle, tmp_path, tmp_path, {}, lesion))
    assert not list(tmp_path.iterdir())
