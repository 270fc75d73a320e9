import pytest
from lesionkit.cohort.grades import ProstateLabels
from lesionkit.errors import UserError

RISK, SIGNIFICANCE = ProstateLabels(["low", "medium", "high"]), ProstateLabels(["insignificant", "significant"])


def test_grade_groups_and_gleason_scores_give_the_risk():
    expected = ["low", "medium", "medium", "high", "high"]
    assert [RISK({"grade_group": group}) for group in ("1", "2.0", "3", "4", "5")] == expected
    assert [RISK({"gleason": score}) for score in ("3+3", "3 + 4", "4+3=7", "3+5", "4+5")] == expected
    assert [SIGNIFICANCE(row) for row in ({"grade_group": "1"}, {"label": "TRUE"}, {"label": "1"}, {})] == [
        "insignificant",
        "significant",
        "significant",
        None,
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"label": "2"}, "ambiguous"),
        ({"gleason": "7"}, "both patterns"),
        ({"grade_group": "0"}, "Valid: 1 to 5"),
        ({"label": "low", "grade_group": "4"}, "label says low but grade_group says high"),
    ],
)
def test_unclear_grades_are_refused(row, message):
    with pytest.raises(UserError, match=message):
        RISK(row)
