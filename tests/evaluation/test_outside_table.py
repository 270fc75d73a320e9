import pandas as pd
import pytest
from lesionkit.errors import UserError
from lesionkit.evaluation.outside_table import Reading, read_answers

CLASSES, IDS = ["wildtype", "mutant"], ["001", "002", "003"]


def read(tmp_path, text, classes=CLASSES, encoding="utf-8", **reading):
    (tmp_path / "theirs.csv").write_text(text.replace("|", "\n"), encoding)
    return read_answers(tmp_path / "theirs.csv", classes, IDS, Reading(**reading))


@pytest.mark.parametrize(
    "text",
    [
        "case_id,p_wildtype,p_mutant|001,0.8,0.2|002,0.1,0.9|003,0.5,0.5",
        "Our tool||Case ID;P(Mutant);label|1;0,2;x|2;0,9;y|3;0,5;z|4;;",
        "case_id\tProbability of wildtype|001\t0.8|002\t0.1|003\t.5|003\t0.5",
        "case,mutant (%)|001,20|002,90|003,50",
        "case_id,mutant|001,20%|002,90 %|003,50%|004,n/a",
        "case_id,Mutant,Wildtype,seen|001,20,80,|002,90,10,False|003,50,50,False|004,1,99,True",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_probabilities_are_read_as_people_save_them(tmp_path, text, encoding):
    (found,) = read(tmp_path, text, encoding=encoding)
    assert (found.name, found.probabilistic) == ("theirs", True)
    assert found.table.set_index("case_id")["p_mutant"].to_dict() == pytest.approx({"001": 0.2, "002": 0.9, "003": 0.5})


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("case_id,p_mutant|001,1|002,5|003,3", {}),
        ("case_id,wildtype score|001,0.9|002,0.1|003,0.3", {}),
        ("case_id,logit_wildtype,logit_mutant|001,9,5|002,-3,1|003,2,2", {}),
        ("case_id,rating|001,5|002,1|003,3", {"higher": "Wildtype"}),
        ("MRN,age,Ann|001,70,-1|002,20,2|003,50,0", {"higher": "mutant", "scores": ["ann"], "case_id": "MRN"}),
    ],
)
def test_scores_only_rank(tmp_path, text, reading):
    (found,) = read(tmp_path, text, **reading)
    assert (found.probabilistic, found.table["p_mutant"].rank().tolist()) == (False, [1, 3, 2])


def test_each_reader_of_a_sheet_is_a_comparator(tmp_path):
    pd.DataFrame({"Case": [1, 2, 3], "Ann": [1, 5, None], "Bo": [4, 2, 3]}).to_excel(tmp_path / "r.xlsx", index=False)
    found = read_answers(tmp_path / "r.xlsx", CLASSES, IDS, Reading(scores=["Ann", "Bo"], higher="mutant"))
    assert {one.name: list(one.table["case_id"]) for one in found} == {"Ann": IDS[:2], "Bo": IDS}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("case_id,probability|001,0.2", "does not say which class"),
        ("case_id,p_0,p_1|001,0.2,0.8", "does not say which class"),
        ("case_id,p_not_mutant|001,0.2", "does not say which class"),
        ("case_id,p_mutant,mutant score|001,0.2,3", "both mean mutant"),
        ("case_id,p_mutant|001,0.2|001,0.3", "different scores for the same case"),
        ("case_id,p_mutant|001,high", "line 2, column p_mutant: 'high' is not a number"),
        ("case_id,p_mutant|A1,0.2", "none of the run's test cases"),
        ("case_id,p_mutant|1,0.2|01,0.3", "none of the run's test cases"),
        ("case_id,p_mutant|001,20%|002,0.9", "Write them all alike"),
        ("case_id,p_mutant|001,", "no case to compare"),
        ("name,p_mutant|001,0.2", "no header row with the column case_id"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, said):
    with pytest.raises(UserError, match=said):
        read(tmp_path, text)


def test_a_header_that_names_one_class_cannot_be_given_to_the_other(tmp_path):
    with pytest.raises(UserError, match="--higher says wildtype"):
        read(tmp_path, "case_id,p_mutant|001,0.2", higher="wildtype")


def test_three_classes_need_three_columns(tmp_path):
    classes = ["low", "medium", "high"]
    (found,) = read(tmp_path, "case_id,high,low,medium|001,.2,.7,.1", classes)
    assert found.table.iloc[0].tolist() == [0.7, 0.1, 0.2, "001"]
    with pytest.raises(UserError, match="p_low, p_medium, p_high"):
        read(tmp_path, "case_id,PI-RADS|001,4", classes, higher="high")
