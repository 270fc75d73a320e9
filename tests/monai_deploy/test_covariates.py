import pytest
from lesionkit.errors import UserError
from lesionkit.spec.covariates import Covariate
from lesionkit.spec.declaration import Declaration

from tools.monai_deploy.covariates import require_covariates

TAKES = Declaration(("t2",), covariates=(Covariate("age", "number"), Covariate("sex", "category", ("F", "M"), (0, 1))))


@pytest.mark.parametrize(
    ("takes", "given", "message"),
    [
        (TAKES, {"age": ""}, "needs --covariates sex=VALUE"),
        (TAKES, {"age": "57", "sex": "X"}, "knows: F, M"),
        (TAKES, {"age": "old", "sex": ""}, "not a number"),
        (TAKES, {"ages": "57", "sex": "M"}, "Did you mean age"),
        (Declaration(("t2",)), {"age": "57"}, "takes no covariates"),
    ],
)
def test_bad_covariates_are_refused(takes, given, message):
    with pytest.raises(UserError, match=message):
        require_covariates(takes, given)
