import pytest
from lesionkit.errors import UserError

from tests.monai_deploy.test_choice import series
from tools.monai_deploy.request import Request
from tools.monai_deploy.results import remove_results


def request(output, study=None, named=None, **lesion):
    return Request(output / "bundle", study, output, named or {}, lesion)


@pytest.mark.parametrize("kept", [None, 140])
def test_a_slice_with_the_results_name_is_kept(tmp_path, kept):
    path = series(tmp_path, "t2_tse_tra")[0].rename(tmp_path / "result.dcm")
    path.write_bytes(content := path.read_bytes()[:kept])
    (tmp_path / "result.json").write_text("Stale")
    with pytest.raises(UserError, match="Choose another --output"):
        remove_results(request(tmp_path, tmp_path))
    assert path.read_bytes() == content
    assert not (tmp_path / "result.json").exists()


def test_a_named_input_is_kept_under_any_of_its_names(tmp_path):
    (path := tmp_path / "result.json").write_text("Mine")
    (link := tmp_path / "mask.nii").symlink_to(path)
    for given in ({"mask": str(link)}, {"named": {"t2": str(path)}}, {"study": link}):
        with pytest.raises(UserError, match="Choose another --output"):
            remove_results(request(tmp_path, **given))
    assert path.read_text() == "Mine"


def test_an_earlier_report_in_the_studys_folder_goes(tmp_path):
    slices = series(tmp_path, "t2_tse_tra", Modality="SR")
    slices.pop().rename(tmp_path / "result.dcm")
    remove_results(request(tmp_path, tmp_path))
    assert set(tmp_path.iterdir()) == set(slices)
