from pathlib import Path

import pytest
from lesionkit.importers.series_names import by_column, sequence_named

from tests.helpers import BRAIN
from tests.importers.series_names import PAIRS
from tests.importers.trees import imported, tree


def columns(names, sequences=BRAIN, case=""):
    return by_column({name: name for name in names}, sequences, case)


@pytest.mark.parametrize(("name", "sequence"), PAIRS)
def test_a_name_tells_the_sequence(name, sequence):
    assert sequence_named(name) == sequence
    taken_as = [column for column, found in columns([name], [*BRAIN, "adc"]).items() if found]
    assert taken_as == ([sequence] if sequence else [])


@pytest.mark.parametrize("stem", ["P1_T1", "post", "KM", "Patient_C", "seg_study_3", "brain"])
def test_what_all_files_start_with_is_the_cases_name(stem):
    endings = {"flair": "FLAIR", "t2": "t2w", "t1": "T1", "t1c": "T1_c", "mask": "seg"}
    found = columns([*(f"{stem}_{ending}" for ending in endings.values()), "dwi"])
    assert found == {column: [f"{stem}_{ending}"] for column, ending in endings.items()}


def test_a_models_own_sequences_go_by_the_end_of_the_name():
    assert columns(["p_t2_tse", "p_DWI", "dwi_ADC"], ["t2", "dwi"]) == {
        "t2": ["p_t2_tse"],
        "dwi": ["p_DWI"],
        "mask": [],
    }


def test_a_folder_of_vendors_names(tmp_path):
    wanted = {"flair": "t2_spc_da-fl", "t2": "t2_tse_tra", "t1": "AX_T1_SE", "t1c": "AX_T1_SE_+C", "mask": "seg"}
    tree(tmp_path, ["a"], "{case}/{word}.nii.gz", " ".join([*wanted.values(), "t2_fl2d_tra", "t1_mask"]))
    tree(tmp_path, ["b"], "{case}/{word}.nii.gz", "flair t2_me2d t1 T1_AX_POST_GAD seg")
    cases, printed = imported("folder", tmp_path)
    assert {column: Path(path).name.removesuffix(".nii.gz") for column, path in cases["a"].inputs.items()} == wanted
    assert "no t2:\n  b (not recognised: t2_me2d.nii.gz)" in printed
