"""What a request can reach. `outside` is a folder beside the studies."""

import shutil
import subprocess

import pytest

from tests.helpers import BRAIN, IDH
from tests.monai_label.cases import LIVE, case_folder, same, stacked
from tests.monai_label.server import APP

pytestmark = LIVE


@pytest.fixture
def outside(tmp_path, case):
    folder = tmp_path / "outside"
    case_folder(folder, {name: case()[name] for name in [*BRAIN, "mask"]})
    stacked(tmp_path / "stack.nii.gz", case(), BRAIN)
    return folder


def contents(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*.nii.gz")}


def refused(server, method, path, query, form=()):
    return server.json(method, path, query, form, status=400)["detail"]


def test_no_request_names_a_file_outside(server, studies, outside, case):
    inside = case_folder(studies / "no mask", {name: case()[name] for name in BRAIN})
    (studies / "door").symlink_to(outside)
    scans, mask = {name: outside / f"{name}.nii.gz" for name in BRAIN}, outside / "mask.nii.gz"
    here = {name: studies / inside / f"{name}.nii.gz" for name in BRAIN}
    for image in (
        *map(str, (outside, outside.parent / "stack.nii.gz", outside / "absent", studies / "..")),
        str(studies / "door/../stack.nii.gz"),
        scans,
        list(scans.values()),
        here | {"mask": mask},
    ):
        assert "names only those" in server.refusal(IDH, image)
    assert "names only those" in server.refusal(IDH, inside, label=mask)
    assert "no mask" in server.refusal(IDH, inside, mask=mask)
    server.set_info(inside, path=outside, mask=mask, name=mask)
    assert "no mask" in server.refusal(IDH, inside)
    assert "no slash" in server.refusal(IDH, session_id=str(outside))
    assert "whole-slide" in refused(server, "POST", f"/infer/wsi_v2/{IDH}", {"image": mask})


def test_an_upload_cannot_point_outside(server, studies, outside, case, tmp_path):
    image = case_folder(studies / "for headers", {name: case()[name] for name in BRAIN})
    headers = {
        "a.mha": f"NDims = 3\nDimSize = 2 2 2\nElementType = MET_UCHAR\nElementDataFile = {outside}/t2.nii.gz\n",
        "a.nrrd": "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: raw\ndata file: ../t2.nii.gz\n",
    }
    for name, text in headers.items():
        (header := tmp_path / name).write_text(text)
        assert "in another file" in server.refusal(IDH, image, {"label": header})
        assert "in another file" in refused(server, "PUT", "/datastore/image", {"image": "new"}, [("file", header)])
    tar = tmp_path / shutil.make_archive(tmp_path / "scans", "tar", outside)
    assert ".zip" in refused(server, "PUT", "/session/", {"uncompress": True}, [("files", tar)])


def test_links_in_the_studies_and_zipped_uploads_work(server, studies, outside, by_runner, tmp_path):
    (studies / "linked").symlink_to(outside)
    shutil.copytree(
        outside, studies / "of links", copy_function=lambda file, link: tmp_path.joinpath(link).symlink_to(file)
    )
    listed = [studies / "linked" / path.name for path in outside.iterdir()]
    for image in ("linked", "of links", listed):
        assert server.infer(IDH, image)["probabilities"] == same(by_runner()[1])
    archive = tmp_path / shutil.make_archive(tmp_path / "scans", "zip", outside)
    session = server.json("PUT", "/session/", {"uncompress": True}, [("files", archive)])["session_id"]
    assert server.infer(IDH, session_id=session)["probabilities"] == same(by_runner()[1])


def test_the_users_files_are_never_deleted_or_replaced(server, studies, outside, case):
    upload = case(index=1)["mask"]
    case_folder(studies / "own folder", {name: case()[name] for name in [*BRAIN, "mask"]})
    shutil.copy(outside.parent / "stack.nii.gz", studies / "own file.nii.gz")
    shutil.copy(case()["mask"], studies / "labels/final/own file.nii.gz")
    (studies / "own link").symlink_to(outside)
    (studies / "own linked file.nii.gz").symlink_to(outside / "t2.nii.gz")
    server.json("PUT", "/datastore/image", {"image": "edited"}, [("file", upload)])
    shutil.copy(case()["t2"], studies / "edited.nii.gz")
    before = contents(studies, outside.parent)

    for image in ("own folder", "own file", "own link", "own linked file", "edited"):
        assert "did not write" in refused(server, "DELETE", "/datastore/image", {"id": image})
        assert "did not write" in refused(server, "PUT", "/datastore/image", {"image": image}, [("file", upload)])
    assert "did not write" in refused(server, "DELETE", "/datastore/label", {"id": "own file", "tag": "final"})
    assert "did not write" in refused(server, "PUT", "/datastore/label", {"image": "own file"}, [("label", upload)])
    for name in ("../up", "own folder/t2", str(outside / "t2"), ".."):
        assert "no slash" in refused(server, "PUT", "/datastore/image", {"image": name}, [("file", upload)])
        query = {"image": "own file", "tag": name}
        assert "no slash" in refused(server, "PUT", "/datastore/label", query, [("label", upload)])
    assert contents(studies, outside.parent) == before


def test_labels_own_files_are_replaced_and_deleted(server, studies, case):
    before = contents(studies)
    for index in (0, 1):
        server.json("PUT", "/datastore/image", {"image": "sent"}, [("file", case(index=index)["t2"])])
        server.json("PUT", "/datastore/label", {"image": "sent"}, [("label", case(index=index)["mask"])])
    assert (studies / "labels/final/sent.nii.gz").read_bytes() == case(index=1)["mask"].read_bytes()
    server.json("DELETE", "/datastore/image", {"id": "sent"})
    assert contents(studies) == before
    assert "sent" not in server.json("GET", "/datastore/", {"output": "all"})["objects"]


def test_a_main_py_in_the_work_dir_is_kept(label_venv, tmp_path):
    (tmp_path / "main.py").write_text("mine")
    options = ["--studies", tmp_path, "--work_dir", tmp_path, "--bundles", IDH]
    process = subprocess.run([APP / "start", *options], capture_output=True, text=True, timeout=300)
    assert "Choose another --work_dir" in process.stderr
    assert (tmp_path / "main.py").read_text() == "mine"
